// Turns the routes that a request matches into its rules. Each setting comes from the most specific route that has
// it. Where the request only possibly matches that route, the next one counts too, and the strictest of them wins.
import { refuse } from '../protocol/reasons.ts';
import { isSafeMethod } from '../protocol/request.ts';
import type { IdempotencyRules, Rules } from './model.ts';
import { KEY_SETTINGS, type Route, type Settings } from './routes.ts';
import { DAY_MS } from './units.ts';

/** All that the rules depend on, beyond the routes. Keys are on by default only for `post`: POST and PATCH. */
export type RequestKind = 'safe' | 'post' | 'write' | 'upgrade';

export function kindOf(method: string, upgrade: boolean): RequestKind {
  if (upgrade) return 'upgrade';
  if (isSafeMethod(method)) return 'safe';
  return method === 'POST' || method === 'PATCH' ? 'post' : 'write';
}

export interface Match {
  readonly route: Route;
  /** False where the path is the route's only at some origins, as in another letter case. */
  readonly sure: boolean;
}

export interface Resolution {
  readonly rules: Rules;
  /** The match that decided each setting. The others come from the site or the defaults. */
  readonly sources: Partial<Record<keyof Settings, Match>>;
}

const ALWAYS_FREE_ON = [401, 408, 429];
const MAYBE_MCP = refuse('request_ambiguous', "Spell the path exactly as the site's MCP route does.");

export function keyRules(settings: Settings, explicit: boolean): IdempotencyRules | undefined {
  if (settings.idempotency === 'off') return undefined;
  return {
    required: settings.idempotency === 'required',
    explicit,
    retentionMs: settings.retention ?? DAY_MS,
    keyFormat: settings.key_format ?? 'any',
    maxRequestBytes: settings.max_request ?? 8 * 2 ** 20,
    maxResponseBytes: settings.max_response ?? 2 ** 20,
    ...(settings.caller && { caller: settings.caller }),
    onUnknown: settings.on_unknown ?? 'refuse',
    freeOn: [...new Set([...ALWAYS_FREE_ON, ...(settings.free_on ?? [])])].sort(),
  };
}

/** `matches` are in order, the most specific first. */
export function resolve(matches: readonly Match[], kind: RequestKind, site: Settings): Resolution {
  const sources: Resolution['sources'] = {};

  /** Undefined stands for the site's own value, which is a candidate if no route that has the setting is sure. */
  function candidates(key: keyof Settings): (Match | undefined)[] {
    const having = matches.filter(({ route }) => route.settings[key] !== undefined);
    const sure = having.findIndex((match) => match.sure);
    return sure < 0 ? [...having, undefined] : having.slice(0, sure + 1);
  }

  function pick<Key extends keyof Settings>(
    key: Key,
    strictness: (value: Settings[Key]) => number = () => 0,
  ): Settings[Key] {
    const from = (match?: Match): Settings[Key] => (match?.route.settings ?? site)[key];
    const winner = candidates(key).reduce((best, next) =>
      strictness(from(next)) > strictness(from(best)) ? next : best,
    );
    if (winner) sources[key] = winner;
    return from(winner);
  }

  const usualClass = kind === 'safe' ? 'read' : 'mutate';
  const access =
    pick('access', (value = 'contract') => ['bypass', 'public', 'shared', 'contract'].indexOf(value)) ?? 'contract';
  const mcp = pick('mcp', (value) => Number(Boolean(value))) || undefined;
  const isOpen = access === 'public' || access === 'bypass';

  function idempotency(): IdempotencyRules | undefined {
    if (kind === 'safe' || kind === 'upgrade' || mcp || access === 'bypass') return undefined;
    const settings: Settings = {
      idempotency: pick('idempotency', (value) => ['off', undefined, 'optional', 'required'].indexOf(value)),
      retention: pick('retention', (value = DAY_MS) => value),
      key_format: pick('key_format', (value) => Number(value === 'uuid')),
      max_request: pick('max_request'),
      max_response: pick('max_response'),
      caller: pick('caller'),
      on_unknown: pick('on_unknown', (value) => Number(value !== 'forward')),
      free_on: pick('free_on', (value = []) => -value.length),
    };
    if (sources.idempotency) return keyRules(settings, true);
    // A route that says how keys work has asked for them.
    if (KEY_SETTINGS.some((key) => sources[key])) {
      return keyRules({ ...settings, idempotency: site.idempotency === 'required' ? 'required' : 'optional' }, true);
    }
    return kind === 'post' && !isOpen ? keyRules(settings, false) : undefined;
  }

  const rules: Rules = {
    access,
    shadow: pick('mode', (value) => Number(value !== 'shadow')) === 'shadow',
    class: pick('class', (value = usualClass) => Number(value === 'mutate')) ?? usualClass,
    cost: pick('cost', (value = 1) => value) ?? 1,
    idempotency: idempotency(),
    mcp,
    // Neither reading is the stricter: the body can make a POST a read, and only the body can name a forbidden tool.
    refusal: mcp && !isOpen && candidates('mcp').length > 1 ? MAYBE_MCP : undefined,
  };
  return { rules, sources };
}
