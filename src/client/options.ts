import type { BudgetDocument, Contract, ScopeEntry } from '../protocol/contract.ts';

/** What is left out stays as wide as it may be. */
export interface Terms {
  readonly scope?: readonly ScopeEntry[];
  readonly budget?: Partial<BudgetDocument>;
  /** Such as `15m`, or a number of seconds. */
  readonly ttl?: string | number;
}

export interface ChildOptions extends Terms {
  readonly purpose: string;
  /** Stands for the child in the site's events. */
  readonly name?: string;
}

/** All that a sub-agent needs for `createClient`. It is plain JSON, and a secret. */
export interface Handoff {
  readonly site: string;
  readonly contract: string;
  readonly assertion: string;
}

export interface ClientOptions extends Terms {
  /** The site's URL. Relative URLs are resolved against it. */
  readonly site: string | URL;
  /** A workload JWT, or a function that is called for the current one each time it is needed. */
  readonly credential?: string | (() => string | Promise<string>);
  /** A child's assertion, in place of `credential`. */
  readonly assertion?: string;
  /** The offer under which to agree a contract. */
  readonly offer?: string;
  readonly purpose?: string;
  /** The id of a contract to use, in place of `offer`. */
  readonly contract?: string;
  /** Whether to renew the contract before it expires. The default is true, unless `ttl` is given. */
  readonly renew?: boolean;
  /** Whether to bind tokens to a key that never leaves this process. The default is true. */
  readonly dpop?: boolean;
  /** Further origins of the same site, to which the token may be sent. */
  readonly origins?: readonly (string | URL)[];
  /** How long one request may spend waiting to be retried. The default is a minute. */
  readonly retryForMs?: number;
  /** How much of a response is read ahead of the caller, so that its slot comes free. The default is 32 MiB. */
  readonly readAheadBytes?: number;
  /** How long an unread response may hold a slot that another request waits for. The default is 30 s. */
  readonly abandonAfterMs?: number;
  /** Called once if the contract has to wait for approval. */
  readonly onPending?: (contract: Contract) => void;
  /** What sends the requests, such as a fetch that presents a client certificate. */
  readonly fetch?: typeof fetch;
}

const DEFAULTS = { dpop: true, retryForMs: 60_000, readAheadBytes: 32 * 2 ** 20, abandonAfterMs: 30_000 };

export type Settings = Omit<ClientOptions, 'origins'> &
  typeof DEFAULTS & { readonly site: URL; readonly origins: readonly URL[]; readonly fetch: typeof fetch };

const NAMES = Object.keys({
  ...DEFAULTS,
  site: 0,
  credential: 0,
  assertion: 0,
  offer: 0,
  purpose: 0,
  scope: 0,
  budget: 0,
  ttl: 0,
  contract: 0,
  renew: 0,
  origins: 0,
  onPending: 0,
  fetch: 0,
} satisfies Record<keyof ClientOptions, unknown>);

function urlOf(name: string, given: unknown): URL {
  const url = URL.parse(String(given));
  if (url?.username || url?.password) throw new TypeError(`${name} cannot hold a user name or password`);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new TypeError(`${name} must be a URL such as https://api.example.com, not "${given}"`);
}

export function settingsOf(options: ClientOptions): Settings {
  const given = Object.fromEntries(Object.entries(options ?? {}).filter(([, value]) => (value ?? '') !== ''));
  // A misspelt `budget` or `scope` would otherwise ask for the whole offer.
  const unknown = Object.keys(given).find((name) => !NAMES.includes(name));
  if (unknown) throw new TypeError(`There is no option "${unknown}"; choose from ${NAMES.toSorted().join(', ')}`);
  const site = urlOf('site', given.site);
  const origins = [given.origins ?? []].flat().map((origin) => urlOf('Each of origins', origin));
  if (!given.offer === !given.contract) {
    throw new TypeError('Give either offer, to agree a contract, or contract, to use one that exists');
  }
  for (const [name, usual] of Object.entries({ ...DEFAULTS, renew: true })) {
    const value = given[name] ?? usual;
    if (typeof value === typeof usual && value >= 0) continue;
    const kind = typeof usual === 'number' ? 'a number of 0 or more' : 'true or false';
    throw new TypeError(`${name} must be ${kind}, not ${typeof value === 'string' ? `"${value}"` : value}`);
  }
  // The global fetch is taken now, so that the client's own can be installed in its place.
  return { ...DEFAULTS, renew: given.ttl === undefined, fetch: globalThis.fetch, ...given, site, origins };
}
