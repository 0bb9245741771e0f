import type { Store } from '../redis/store.ts';
import { allTenants, forEachTenant, TenantWatch } from '../redis/tenants.ts';
import { type Listing, Mirror } from './mirror.ts';

const LEAST_WORTH_REBUILDING = 10_000;

type Place = Pick<Listing, 'score' | 'id'>;

export const byAge = (a: Place, b: Place): number => a.score - b.score || (a.id < b.id ? -1 : Number(a.id > b.id));

/** The newest end of what a catalogue would hold, with no gap, from the last `depth` contracts of each tenant. */
export async function glimpse(store: Store, depth: number): Promise<Listing[]> {
  const listings: Listing[] = [];
  let newestMissed = 0;
  await forEachTenant(await allTenants(store), async (tag) => {
    const mirror = new Mirror(store, tag);
    const missed = await mirror.skipAllBut(depth);
    newestMissed = Math.max(newestMissed, missed);
    await mirror.catchUp((listing) => listings.push(listing));
  });
  return listings.filter(({ score }) => score > newestMissed).sort(byAge);
}

/** Every tenant's mirror, and their listings in one order. */
export class Catalogue {
  readonly #store: Store;
  readonly #tenants: TenantWatch;
  readonly #mirrors = new Map<string, Mirror>();
  #unsorted: Listing[] = [];
  #firstSize?: number;
  /** Oldest first. Replaced, never changed, since a search may be part of the way through it. */
  listings: readonly Listing[] = [];

  constructor(store: Store) {
    this.#store = store;
    this.#tenants = new TenantWatch(store);
  }

  get isBuilt(): boolean {
    return this.#firstSize !== undefined;
  }

  /** Contracts that Redis has forgotten stay here until the catalogue is built anew. */
  get isBloated(): boolean {
    return this.listings.length > 2 * (this.#firstSize ?? 0) + LEAST_WORTH_REBUILDING;
  }

  async catchUp(withEndings: boolean): Promise<void> {
    await this.#tenants.visitChanged((tag) => {
      const mirror = this.#mirrors.get(tag) ?? new Mirror(this.#store, tag);
      this.#mirrors.set(tag, mirror);
      return mirror.catchUp((listing) => this.#unsorted.push(listing));
    });
    if (this.#unsorted.length > 0) this.listings = this.listings.concat(this.#unsorted).sort(byAge);
    this.#unsorted = [];
    this.#firstSize ??= this.listings.length;
    if (withEndings) await forEachTenant([...this.#mirrors.values()], (mirror) => mirror.catchUpOnEndings());
  }
}
