import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Oversight } from '../contracts/service.ts';
import type { Contract, ContractState } from '../protocol/contract.ts';
import type { ContractPage } from '../protocol/operator.ts';
import { tenantTag } from '../redis/ids.ts';
import type { Store } from '../redis/store.ts';
import { byAge, Catalogue, glimpse } from './catalogue.ts';
import { isLive, type Listing } from './mirror.ts';

/** A page ends early, with a cursor, rather than keep Redis reading contracts that turn out not to match. */
const MAX_READS_PER_PAGE = 1000;
const READS_PER_CALL = 64;
/** A long scan lets this replica's decisions go on between stretches. */
const LISTINGS_PER_TURN = 8192;
const IDLE_MS = 30 * 60_000;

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

/** Lists and searches the contracts of all tenants. Its catalogue is built at the first search, and dropped when idle. */
export class Directory {
  readonly #store: Store;
  readonly #oversight: Pick<Oversight, 'read'>;
  readonly #idle = setTimeout(() => this.#drop(), IDLE_MS).unref();
  #catalogue?: Catalogue;
  #catchingUp: Promise<unknown> = Promise.resolve();

  constructor(store: Store, oversight: Pick<Oversight, 'read'>) {
    this.#store = store;
    this.#oversight = oversight;
  }

  async search(search: Search): Promise<ContractPage> {
    const withEndings = search.state !== undefined && !isLive(search.state);
    // A large catalogue takes a second or so to build, and a first page can often be had without it.
    if (!this.#catalogue?.isBuilt && !withEndings) {
      const page = await this.#page(await glimpse(this.#store, 2 * search.limit), search);
      if (page.next) {
        // If this fails, the next search tries again and reports the fault.
        this.#catchUp(false).catch(() => {});
        return page;
      }
    }
    return this.#page(await this.#catchUp(withEndings), search);
  }

  close(): void {
    clearTimeout(this.#idle);
  }

  async #page(listings: readonly Listing[], search: Search): Promise<ContractPage> {
    const { state, limit, cursor } = search;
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

  #drop(): void {
    this.#catalogue = undefined;
  }

  #catchUp(withEndings: boolean): Promise<readonly Listing[]> {
    this.#idle.refresh();
    const listings = this.#catchingUp.then(async () => {
      const catalogue = this.#catalogue && !this.#catalogue.isBloated ? this.#catalogue : new Catalogue(this.#store);
      this.#catalogue = catalogue;
      await catalogue.catchUp(withEndings);
      return catalogue.listings;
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
