import { keys } from './keys.ts';
import type { Store } from './store.ts';

/** A tenant is listed just before it gets a contract, by a clock that may not yet have been set from Redis's. */
const LISTING_LAG_MS = 20_000;
const PAGE = 1000;
const TENANTS_AT_ONCE = 16;

/** Works on a few tenants at a time, so that decisions never queue behind a long run of commands. */
export async function forEachTenant<T>(tenants: readonly T[], work: (tenant: T) => Promise<unknown>): Promise<void> {
  const queue = tenants.values();
  const worker = async (): Promise<void> => {
    for (const tenant of queue) await work(tenant);
  };
  const outcomes = await Promise.allSettled(Array.from({ length: TENANTS_AT_ONCE }, worker));
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

/** The tags of the tenants that may have been written to since the time given. */
async function tenantsSince(store: Store, since: number): Promise<string[]> {
  const tags: string[] = [];
  // Pages go by score: a tenant that is written to meanwhile moves to the end, which would shift them by offset.
  for (let from = String(since - LISTING_LAG_MS), more = true; more; ) {
    const page = await store.client.zrangebyscore(keys.tenants, from, '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE);
    tags.push(...page.filter((_, index) => index % 2 === 0));
    more = page.length === 2 * PAGE;
    from = page.at(-1) === from ? `(${from}` : (page.at(-1) as string);
  }
  return [...new Set(tags)];
}

export const allTenants = (store: Store): Promise<string[]> => tenantsSince(store, 0);

/** Visits every tenant the first time, and after that only those that may have changed. */
export class TenantWatch {
  readonly #store: Store;
  #visitedAt = 0;

  constructor(store: Store) {
    this.#store = store;
  }

  async visitChanged(visit: (tag: string) => Promise<unknown>): Promise<void> {
    const startedAt = this.#store.now();
    await forEachTenant(await tenantsSince(this.#store, this.#visitedAt), visit);
    this.#visitedAt = startedAt;
  }
}
