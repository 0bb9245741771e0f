import type { OperationClass } from '../protocol/contract.ts';
import { refuse } from '../protocol/reasons.ts';
import type { Rules, Target } from './model.ts';
import { kindOf, type Match, type RequestKind, type Resolution, resolve } from './resolve.ts';
import type { Route, Settings } from './routes.ts';
import { coversPath, encloses, patternOf } from './scope.ts';
import { RouteTrie, segmentsOf, type Visitor } from './trie.ts';

/** Spellings of a path can combine routes in many ways, so what is remembered of them has a bound. */
const MAX_COMBINATIONS = 100_000;

const UNKNOWN_HOST = refuse('out_of_scope', 'This site does not serve that host.');

/** The lower sorts first: more segments, `path`, a literal before a wildcard, a host, then fewer methods. */
export function specificity({ match, methods }: Route): string {
  const segments = segmentsOf(match);
  const shape = segments.map((segment) => Number(segment === null)).join('');
  const methodCount = 100 + (methods?.length ?? 99);
  return `${999 - segments.length}${Number(match.path === undefined)}${shape}${Number(!match.host)}${methodCount}`;
}

/** One sequence of matches. Requests that match alike arrive at the same one, and share its rules. */
interface Combination {
  readonly last?: Match;
  readonly before?: Combination;
  next?: Map<number, Combination>;
  rules?: Partial<Record<RequestKind, Rules>>;
}

export class RouteTable implements Visitor {
  // The request being looked up, kept here so that a look-up makes no object.
  host = '';
  path = '';
  #method = '';
  #found: Combination = {};

  readonly #trie: RouteTrie;
  readonly #ranks: ReadonlyMap<Route, string>;
  readonly #site: Settings;
  readonly #hosts: ReadonlySet<string>;
  readonly #offSite: Readonly<Record<OperationClass, Rules>>;
  #none: Combination = {};
  #combinations = 0;

  constructor(routes: readonly Route[], site: Settings, hosts: readonly string[]) {
    this.#trie = new RouteTrie(routes);
    this.#ranks = new Map(routes.map((route) => [route, specificity(route)]));
    this.#site = site;
    this.#hosts = new Set(hosts);
    const shadow = site.mode === 'shadow' && routes.every(({ settings }) => settings.mode !== 'enforce');
    const mutate = { ...resolve([], 'upgrade', site).rules, shadow, refusal: UNKNOWN_HOST };
    this.#offSite = { mutate, read: { ...mutate, class: 'read' } };
  }

  /** Whether no route enforces. */
  get shadow(): boolean {
    return this.#offSite.read.shadow;
  }

  rulesFor(target: Target): Rules {
    const kind = kindOf(target.method, target.upgrade);
    if (this.#hosts.size > 0 && !this.#hosts.has(target.host))
      return this.#offSite[kind === 'safe' ? 'read' : 'mutate'];
    const found = this.#find(target.method, target.host, target.path);
    found.rules ??= {};
    found.rules[kind] ??= resolve(this.#matches(found), kind, this.#site).rules;
    return found.rules[kind];
  }

  /** The rules of `rulesFor`, with the routes that they come from. */
  trace(target: Target): Resolution {
    const rules = this.rulesFor(target);
    const matches =
      rules.refusal === UNKNOWN_HOST ? [] : this.#matches(this.#find(target.method, target.host, target.path));
    return { rules, sources: resolve(matches, kindOf(target.method, target.upgrade), this.#site).sources };
  }

  /** What holds throughout a route, but where a more specific one applies. Its rules for keys are those of a write. */
  rulesOf({ match, methods }: Route): Rules {
    const withKind = (kind: RequestKind): string | undefined => methods?.find((name) => kindOf(name, false) === kind);
    const method = withKind('post') ?? withKind('write') ?? methods?.[0] ?? 'POST';
    const kind = kindOf(method, false);
    const found = this.#matches(this.#find(method, match.host ?? '', patternOf(match)));
    const around = found.filter(({ route }) => encloses(route.match, match));
    const always = around.filter(({ route }) =>
      (methods ?? ['']).every((name) => route.methods?.includes(name) ?? true),
    );
    const { rules } = resolve(always, kind, this.#site);
    if (always.length === around.length) return rules;
    return { ...rules, idempotency: resolve(around, kind, this.#site).rules.idempotency };
  }

  visit(route: Route): void {
    if (route.methods !== undefined && !route.methods.includes(this.#method)) return;
    const sure = coversPath(route.match, this.path);
    const before = this.#found;
    const step = 2 * route.index + Number(sure);
    before.next ??= new Map();
    let next = before.next.get(step);
    if (next === undefined) {
      next = { last: { route, sure }, before };
      before.next.set(step, next);
      this.#combinations++;
    }
    this.#found = next;
  }

  #find(method: string, host: string, path: string): Combination {
    if (this.#combinations > MAX_COMBINATIONS) [this.#none, this.#combinations] = [{}, 0];
    this.#method = method;
    this.host = host;
    this.path = path;
    this.#found = this.#none;
    this.#trie.find(this);
    return this.#found;
  }

  /** Among equals the unsure come first, so that a sure one does not hide them. */
  #matches(found: Combination): Match[] {
    const matches: Match[] = [];
    for (let link: Combination | undefined = found; link?.last; link = link.before) matches.push(link.last);
    const order = ({ route, sure }: Match): string => `${this.#ranks.get(route)}${Number(sure)}`;
    return matches.sort((a, b) =>
      order(a) === order(b) ? a.route.index - b.route.index : order(a) < order(b) ? -1 : 1,
    );
  }
}
