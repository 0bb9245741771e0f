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

export type Settings = ClientOptions & typeof DEFAULTS & { readonly site: URL; readonly fetch: typeof fetch };

export function settingsOf(options: ClientOptions): Settings {
  const site = URL.parse(String(options.site));
  if (!site || !/^https?:$/.test(site.protocol)) {
    throw new TypeError(`site must be a URL such as https://api.example.com, not "${options.site}"`);
  }
  if ((options.offer === undefined) === (options.contract === undefined)) {
    throw new TypeError('Give either offer, to agree a contract, or contract, to use one that exists');
  }
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  // The global fetch is taken now, so that the client's own can be installed in its place.
  return { ...DEFAULTS, renew: options.ttl === undefined, fetch: globalThis.fetch, ...given, site };
}
