import type { ContractRecord } from '../contracts/records.ts';
import type { Change } from '../contracts/service.ts';
import { namesOf } from '../identity/workload.ts';
import type { ContractState } from '../protocol/contract.ts';
import { accountOf } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { auditStreams } from './audit.ts';

/** Few enough members that no call keeps Redis for more than about a millisecond. */
const PAGE = 250;
const EVERYBODY = '*';

/** What never changes in a contract, and what has been learnt of its state. */
export interface Listing {
  readonly id: string;
  /** Its place in the order of creation. */
  readonly score: number;
  readonly mirror: Mirror;
  readonly workload: string;
  readonly offer: string;
  readonly parent?: string;
  /** In lower case: the purpose, and after it all else that a search looks at. */
  readonly text: string;
  readonly purposeLength: number;
  /** A state that the contract has been seen in, or `over` if all that is known is that it is no longer live. */
  seen: ContractState | 'over' | 'forgotten';
}

export const isLive = (state: Listing['seen']): boolean => state === 'active' || state === 'pending';

/**
 * One tenant's contracts in memory, so that searching takes no index in Redis and none of its time.
 *
 * A contract's state is always read afresh before it is shown. The mirror only says which are worth reading.
 */
export class Mirror {
  readonly #store: Store;
  readonly #tag: string;
  readonly #listings = new Map<string, Listing>();
  /** Revoked children by id, and the workloads, subjects and tenants that a revocation or a ban has hit, with when. */
  readonly #struckAt = new Map<string, number>();
  readonly #auditedUpTo = new Map<string, string>();
  #createdUpTo = 0;
  #retiredUpTo = 0;

  constructor(store: Store, tag: string) {
    this.#store = store;
    this.#tag = tag;
  }

  /** Has the next `catchUp` pass over all but the newest contracts. Gives the score of the newest that it will miss. */
  async skipAllBut(count: number): Promise<number> {
    const rank = String(-count - 1);
    const [, score = 0] = await this.#store.client.zrange(keys.created(this.#tag), rank, rank, 'WITHSCORES');
    this.#createdUpTo = Number(score);
    return this.#createdUpTo;
  }

  /** Adds the contracts that were made since the last call, and gives each to `onListing`. */
  async catchUp(onListing: (listing: Listing) => void): Promise<void> {
    const { client } = this.#store;
    const tag = this.#tag;
    for (let more = true; more; ) {
      const from = `(${this.#createdUpTo}`;
      const page = await client.zrangebyscore(keys.created(tag), from, '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE);
      const accounts = page.filter((_, index) => index % 2 === 0);
      if (accounts.length === 0) return;
      const [records, pending, retired] = await Promise.all([
        client.hmget(keys.records(tag), ...accounts),
        client.zmscore(keys.pending(tag), accounts),
        client.zmscore(keys.retired(tag), accounts),
      ]);
      for (const [index, stored] of records.entries()) {
        if (stored === null) continue;
        const record = JSON.parse(stored.slice(stored.indexOf('\n'))) as ContractRecord;
        const { contract: id, workload, offer, purpose, ancestors, name } = record;
        const lowered = purpose.toLowerCase();
        const listing: Listing = {
          id,
          score: Number(page[2 * index + 1]),
          mirror: this,
          workload,
          offer,
          parent: ancestors.at(-1),
          text: [lowered, id, workload, offer, name].join('\n').toLowerCase(),
          purposeLength: lowered.length,
          seen: retired[index] ? 'over' : pending[index] ? 'pending' : 'active',
        };
        this.#listings.set(accounts[index] as string, listing);
        onListing(listing);
      }
      this.#createdUpTo = Number(page.at(-1));
      more = accounts.length === PAGE;
    }
  }

  /** Learns which contracts have come to an end since the last call. Only a search for a final state needs that. */
  async catchUpOnEndings(): Promise<void> {
    await Promise.all([this.#readRetired(), ...auditStreams(this.#tag).map((key) => this.#readAudit(key))]);
  }

  /** False only if the contract cannot be in that state. */
  mayBe(listing: Listing, state: ContractState): boolean {
    const { seen } = listing;
    if (state === 'pending') return seen === 'pending';
    if (state === 'active') return isLive(seen);
    if (seen === state) return true;
    // Even a contract that has ended can still be revoked.
    if (state === 'revoked') return this.#isStruck(listing);
    return seen === 'over' || (isLive(seen) && this.#lineOf(listing).some((link) => !isLive(link.seen)));
  }

  #lineOf(listing: Listing): Listing[] {
    const parent = listing.parent && this.#listings.get(accountOf(listing.parent));
    return parent ? [listing, ...this.#lineOf(parent)] : [listing];
  }

  #strike(name: string, time: number): void {
    this.#struckAt.set(name, Math.max(time, this.#struckAt.get(name) ?? 0));
  }

  #isStruck(listing: Listing): boolean {
    if (this.#struckAt.size === 0) return false;
    const { workload, subject, tenant } = namesOf(listing.workload);
    const names = [EVERYBODY, workload, subject, tenant, ...this.#lineOf(listing).map(({ id }) => id)];
    return names.some((name) => (this.#struckAt.get(name) ?? 0) >= Math.floor(listing.score / 1000) - 1);
  }

  async #readRetired(): Promise<void> {
    const key = keys.retired(this.#tag);
    // Many can share one score, so pages overlap by it, and `skip` passes over those already read.
    for (let skip = 0, more = true; more; ) {
      const from = this.#retiredUpTo;
      const page = await this.#store.client.zrangebyscore(key, from, '+inf', 'WITHSCORES', 'LIMIT', skip, PAGE);
      for (let index = 0; index < page.length; index += 2) {
        const listing = this.#listings.get(page[index] as string);
        if (listing && isLive(listing.seen)) listing.seen = 'over';
      }
      this.#retiredUpTo = Number(page.at(-1) ?? from);
      skip = this.#retiredUpTo === from ? skip + PAGE : 0;
      more = page.length === 2 * PAGE;
    }
  }

  /** A ban, or a root's revocation, revokes contracts without touching them. Only the audit stream tells of it. */
  async #readAudit(key: string): Promise<void> {
    for (let more = true, isFirst = true; more; isFirst = false) {
      const entries = await this.#store.client.xrange(key, `(${this.#auditedUpTo.get(key) ?? 0}`, '+', 'COUNT', PAGE);
      more = entries.length === PAGE;
      // The stream is bounded, so a long run of news may have lost its beginning.
      if (isFirst && more) this.#strike(EVERYBODY, Number.parseInt(entries[0]?.[0] ?? '', 10));
      for (const [entryId, [, json = '']] of entries) {
        const { event, contract, name } = JSON.parse(json) as Change;
        const time = Number.parseInt(entryId, 10);
        if (event === 'contract_revoked' && contract) {
          const listing = this.#listings.get(accountOf(contract));
          this.#strike(listing?.parent ? contract : (listing?.workload ?? EVERYBODY), time);
        } else if (event === 'ban_imposed' && name) this.#strike(name, time);
        this.#auditedUpTo.set(key, entryId);
      }
    }
  }
}
