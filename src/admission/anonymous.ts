import ipaddr from 'ipaddr.js';
import { LRUCache } from 'lru-cache';
import { RateLimiterMemory, type RateLimiterRes } from 'rate-limiter-flexible';
import type { Anonymous } from '../policy/model.ts';
import { PATHS } from '../protocol/names.ts';
import type { Refusal } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import { digestId } from '../redis/ids.ts';
import { PUBLIC_TAG } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { type Bucket, throttle } from './throttle.ts';

type Address = ipaddr.IPv4 | ipaddr.IPv6;

/** Some proxies write a port after the address. */
const WITH_PORT = /^\[(.*)\](?::\d+)?$|^([^:]*):\d+$/;

/**
 * The client's address. Envoy appends its own peer to X-Forwarded-For, and each trusted proxy before it did the same, so
 * entries are counted from the right: anything further left is the client's own invention.
 */
function clientAddress({ address, headers }: EdgeRequest, trustedProxies: number): Address | undefined {
  const hops = trustedProxies > 0 ? (headers['x-forwarded-for']?.split(',').map((hop) => hop.trim()) ?? []) : [];
  const text = (hops.at(-1 - trustedProxies) ?? address).replace(WITH_PORT, '$1$2');
  return ipaddr.isValid(text) ? ipaddr.process(text) : undefined;
}

/** One subscriber usually has a whole IPv6 /64. */
function networkOf(address: Address | undefined): string {
  return address instanceof ipaddr.IPv6 ? address.parts.slice(0, 4).join(':') : String(address);
}

/** What a request without a contract may have on a shared route. */
export class AnonymousAllowance {
  readonly #store: Store;
  readonly #rules: Anonymous;
  readonly #pools: readonly { bucket: Bucket; ranges: [Address, number][] }[];
  readonly #local = new LRUCache<string, RateLimiterMemory>({ max: 1024 });

  constructor(store: Store, rules: Anonymous) {
    this.#store = store;
    this.#rules = rules;
    this.#pools = rules.pools.map(({ name, rate, ranges }) => ({
      bucket: { id: digestId('pool', name), rate },
      ranges: ranges.map((range) => ipaddr.parseCIDR(range)),
    }));
  }

  async take(request: EdgeRequest, site: string): Promise<Refusal | undefined> {
    const buckets = this.#bucketsOf(clientAddress(request, this.#rules.trustedProxies));
    const retryAfterMs = await throttle(this.#store, PUBLIC_TAG, buckets).catch(() => this.#throttleLocally(buckets));
    if (retryAfterMs === 0) return undefined;
    const admission = site + PATHS.discovery;
    const detail = `Requests without a contract are limited. An agent can agree a larger budget at ${admission}.`;
    return { refused: 'rate_exceeded', detail, retryAfterMs, members: { admission } };
  }

  #bucketsOf(address: Address | undefined): Bucket[] {
    const pool = this.#pools.find(({ ranges }) =>
      ranges.some(([base, bits]) => base.kind() === address?.kind() && address.match(base, bits)),
    );
    if (pool) return [pool.bucket];
    return [
      { id: digestId('address', networkOf(address)), rate: this.#rules.perAddress },
      { id: 'total', rate: this.#rules.total },
    ];
  }

  /** People must not lose the site with Redis, so each replica then keeps the same rates by itself. */
  async #throttleLocally(buckets: readonly Bucket[]): Promise<number> {
    try {
      for (const { id, rate } of buckets) {
        const key = `${rate.count}/${rate.periodMs}`;
        const limiter =
          this.#local.get(key) ?? new RateLimiterMemory({ points: rate.count, duration: rate.periodMs / 1000 });
        this.#local.set(key, limiter);
        await limiter.consume(id);
      }
      return 0;
    } catch (over) {
      return Math.max(1, (over as RateLimiterRes).msBeforeNext);
    }
  }
}
