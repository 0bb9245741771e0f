import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Oversight } from '../contracts/service.ts';
import type { Contract, ContractState } from '../protocol/contract.ts';
import type { ContractPage } from '../protocol/operator.ts';
import { tenantTag } from '../redis/ids.ts';
import type { Store } from '../redis/store.ts';
import { isLive, type Listing, Mirror } from './mirror.ts';
import { forEachTenant, TenantWatch } from './tenants.ts';

/** A page ends early, with a cursor, rather than keep Redis reading contracts that turn out not to match. */
const MAX_READS_PER_PAGE = 1000;
const READS_PER_CALL = 64;
/** A long scan lets this replica's decisions go on between stretches. */
const LISTINGS_PER_TURN = 8192;
const IDLE_MS = 30 * 60_000;
const LEAST_WORTH_REBUILDING = 10_000;

export interface Search {
  readonly q?: string;
  readonly workload?: string;
  readonly tenant?: string;
  readonly offer?: string;
  readonly state?: ContractState;
  readonly purpose?: string;
  readonly parent?: string;
  readonly limit: number;
  readonly cursor?: string;
}

type Place = Pick<Listing, 'score' | 'id'>;

const byAge = (a: Place, b: Place): number => a.score - b.score || (a.id < b.id ? -1 : Number(a.id > b.id));

function matcherFor({ q, workload, tenant, offer, state, purpose, parent }: Search): (listing: Listing) => boolean {
  const words = q?.toLowerCase().split(/\s+/) ?? [];
  const phrase = purpose?.toLowerCase();
  const tag = tenant && tenantTag(tenant);
  const tasks = `${workload}#`;
  return (listing) =>
    listing.seen !== 'forgotten' &&
    (!parent || listing.parent === parent) &&
    (!offer || listing.offer === offer) &&
    (!tag || listing.id.startsWith(tag)) &&
    (!workload || listing.workload === workload || listing.workload.startsWith(tasks)) &&
    (!phrase || listing.text.slice(0, listing.purposeLength).includes(phrase)) &&
    words.every((word) => listing.text.includes(word)) &&
    (!state || listing.mirror.mayBe(listing, state));
}

/** Every tenant's mirror, and their listings in one order. */
class Index {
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

  /** Contracts that Redis has forgotten stay here until the index is built anew. */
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

/** Lists and searches the contracts of all tenants. Its index is built at the first search, and dropped when idle. */
export class Directory {
  readonly #store: Store;
  readonly #oversight: Pick<Oversight, 'read'>;
  readonly #idle = setTimeout(() => this.#drop(), IDLE_MS).unref();
  #index?: Index;
  #catchingUp: Promise<unknown> = Promise.resolve();

  constructor(store: Store, oversight: Pick<Oversight, 'read'>) {
    this.#store = store;
    this.#oversight = oversight;
  }

  async search(search: Search): Promise<ContractPage> {
    const { state, limit, cursor } = search;
    const listings = await this.#catchUp(state !== undefined && !isLive(state));
    const candidates = this.#candidates(listings, matcherFor(search), cursor);
    const contracts: Contract[] = [];

    let next = await candidates.next();
    for (let reads = 0; !next.done; ) {
      const some: Listing[] = [];
      const wanted = Math.min(READS_PER_CALL, reads < limit ? limit - contracts.length : READS_PER_CALL);
      for (; !next.done && some.length < wanted; next = await candidates.next()) some.push(next.value);
      const found = new Map((await this.#oversight.read(some.map(({ id }) => id))).map((one) => [one.id, one]));

      for (const listing of some) {
        const contract = found.get(listing.id);
        listing.seen = contract?.state ?? 'forgotten';
        if (contract && (!state || contract.state === state)) contracts.push(contract);
        if (++reads < MAX_READS_PER_PAGE && contracts.length < limit) continue;
        const isLast = next.done && listing === some.at(-1);
        return { contracts, next: isLast ? undefined : `${listing.score}-${listing.id}` };
      }
    }
    return { contracts };
  }

  close(): void {
    clearTimeout(this.#idle);
  }

  #drop(): void {
    this.#index = undefined;
  }

  #catchUp(withEndings: boolean): Promise<readonly Listing[]> {
    this.#idle.refresh();
    const listings = this.#catchingUp.then(async () => {
      const index = this.#index && !this.#index.isBloated ? this.#index : new Index(this.#store);
      this.#index = index;
      await index.catchUp(withEndings);
      return index.listings;
    });
    this.#catchingUp = listings.catch(() => {});
    return listings;
  }

  async *#candidates(listings: readonly Listing[], matches: (listing: Listing) => boolean, cursor?: string) {
    const [score = Number.POSITIVE_INFINITY, id = ''] = cursor?.split('-') ?? [];
    const after = { score: Number(score), id };
    for (let index = listings.length - 1; index >= 0; index--) {
      const listing = listings[index] as Listing;
      if (byAge(listing, after) < 0 && matches(listing)) yield listing;
      if (index % LISTINGS_PER_TURN === 0) await nextTurn();
    }
  }
}
