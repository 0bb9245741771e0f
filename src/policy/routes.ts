// The `routes` section, and the site-wide `idempotency` that routes start from.
import { z } from 'zod';
import { CLASSES } from '../protocol/contract.ts';
import type { Caller, McpRules, RouteMatch } from './model.ts';
import { keyed, list, mapping, matching, nameSchema, oneOf, type Report, section, shorthand, text } from './shapes.ts';
import { defined, matchShape, ONE_PATTERN, toolSchema } from './terms.ts';
import { countBetween, lifetime, sizeUpTo } from './units.ts';

/** A body is held in memory whole, and a kept one crosses Redis in one call. */
const MAX_BODY_MIB = 64;
const MAX_TOOLS = 1000;
const DEFAULT_MCP_REQUEST_BYTES = 4 * 2 ** 20;

const fieldName = (what: string) => matching(what, /^[\w!#$%&'*+.^`|~-]+$/);

const callerSchema = mapping({
  header: fieldName("a header's name").optional(),
  cookie: fieldName("a cookie's name").optional(),
  claim: text("a claim's name").optional().describe('A claim of the Bearer JWT in Authorization.'),
  issuer: nameSchema.optional().describe('With `claim`: the name of the issuer that verifies the JWT.'),
  audience: text('an audience').optional().describe("With `claim`: the JWT's audience. Default: the site."),
}).transform(({ header, cookie, claim, issuer, audience }, context): Caller => {
  const kinds = [header, cookie, claim].filter((name) => name !== undefined).length;
  if (kinds !== 1) context.addIssue('needs exactly one of `header`, `cookie` and `claim`');
  else if (claim && issuer) return defined({ claim, issuer, audience });
  else if (claim) context.addIssue('needs `issuer`, the name of the issuer that verifies the JWT');
  else if (issuer ?? audience) context.addIssue('has a use for `issuer` and `audience` only with `claim`');
  else return header ? { header: header.toLowerCase() } : { cookie: cookie ?? '' };
  return z.NEVER;
});

const keyShape = {
  retention: lifetime().optional().describe('How long a key lasts. Default 24h.'),
  key_format: oneOf(['any', 'uuid']).optional(),
  max_request: sizeUpTo(MAX_BODY_MIB).optional().describe('The largest body of a keyed write. Default 8MiB.'),
  max_response: sizeUpTo(MAX_BODY_MIB).optional().describe('The largest response that is kept. Default 1MiB.'),
  caller: callerSchema.optional().describe("What tells one of the origin's users from another."),
  on_unknown: oneOf(['refuse', 'forward']).optional().describe('Use forward only if the origin deduplicates.'),
  free_on: list(countBetween(400, 599), 200, 0)
    .optional()
    .describe('Statuses, beyond 401, 408 and 429, by which the origin says that it did not act.'),
};

export const KEY_SETTINGS = Object.keys(keyShape) as (keyof typeof keyShape)[];

const keyMode = oneOf(['required', 'optional', 'off'], { false: 'off', no: 'off', none: 'off', disabled: 'off' });

export const idempotencySchema = shorthand('mode', mapping({ mode: keyMode.optional(), ...keyShape }));

export const modeSchema = oneOf(['enforce', 'shadow']).describe(
  'In shadow, admitd decides and logs but refuses nothing.',
);

const onOrOff = oneOf(['on', 'off'], { true: 'on', yes: 'on', false: 'off', no: 'off' });

const mcpSchema = shorthand(
  'enabled',
  mapping({
    enabled: onOrOff.optional(),
    read_tools: section(list(toolSchema, MAX_TOOLS, 0), []).describe('Calls to any other tool are mutations.'),
    tool_costs: section(keyed(toolSchema, countBetween(0), MAX_TOOLS), {}).describe("In place of the route's cost."),
    max_request: sizeUpTo(MAX_BODY_MIB).optional().describe('The largest message. Default 4MiB.'),
  }),
).transform(({ enabled, read_tools, tool_costs, max_request = DEFAULT_MCP_REQUEST_BYTES }): McpRules | false =>
  enabled === 'off'
    ? false
    : { readTools: new Set(read_tools), toolCosts: new Map(Object.entries(tool_costs)), maxRequestBytes: max_request },
);

export const routeSchema = mapping({
  ...matchShape,
  access: oneOf(['contract', 'shared', 'public', 'bypass']).optional().describe('Who may pass. Default contract.'),
  mode: modeSchema.optional(),
  class: oneOf(CLASSES, { write: 'mutate' }).optional().describe('Default: read for GET, HEAD and OPTIONS.'),
  cost: countBetween(0).optional().describe('What one request takes from `requests`. Default 1.'),
  idempotency: idempotencySchema.optional().describe('Whether writes take an Idempotency-Key.'),
  ...keyShape,
  mcp: mcpSchema.optional().describe('Decides from the JSON-RPC body.'),
}).refine(...ONE_PATTERN);

export type RouteEntry = z.output<typeof routeSchema>;
type KeyEntry = z.output<typeof idempotencySchema>;

/** Flat, because each one is inherited by itself. */
export type Settings = Omit<RouteEntry, keyof RouteMatch | 'idempotency'> & { idempotency?: KeyEntry['mode'] };

export interface Route {
  /** Its place in the file's list. */
  readonly index: number;
  readonly match: RouteMatch;
  /** With HEAD wherever GET is, since origins answer both with one handler. */
  readonly methods?: readonly string[];
  readonly settings: Settings;
  /** The settings that were written under `idempotency`, not beside it. */
  readonly nested: readonly string[];
}

export function keySettings({ mode, ...rest }: KeyEntry = {}): Settings {
  return defined({ idempotency: mode, ...rest });
}

export function buildRoute(entry: RouteEntry, index: number, report: Report): Route {
  const { methods, host, prefix, path, idempotency, ...own } = entry;
  for (const key of KEY_SETTINGS) {
    if (own[key] !== undefined && idempotency?.[key] !== undefined) {
      report.error(['routes', index, key], 'is also given under `idempotency`: keep one');
    }
  }
  const settings = { ...own, ...keySettings(idempotency) };
  if (settings.mcp && speaksOfKeys(settings)) {
    report.error(['routes', index, 'mcp'], 'an MCP route takes no Idempotency-Key: remove its idempotency settings');
  }
  return {
    index,
    match: defined({ methods, host, prefix, path }),
    methods: methods?.includes('GET') ? [...new Set([...methods, 'HEAD'])] : methods,
    settings,
    nested: KEY_SETTINGS.filter((key) => idempotency?.[key] !== undefined),
  };
}

/** Where in the file one of a route's settings stands. */
export function placeOf({ index, nested }: Route, key: string): PropertyKey[] {
  return nested.includes(key) ? ['routes', index, 'idempotency', key] : ['routes', index, key];
}

/** Whether the settings turn keys on, by name or by saying how they work. */
export function speaksOfKeys(settings: Settings): boolean {
  if (settings.idempotency !== undefined) return settings.idempotency !== 'off';
  return KEY_SETTINGS.some((key) => settings[key] !== undefined);
}
