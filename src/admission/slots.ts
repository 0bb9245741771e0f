import { LRUCache } from 'lru-cache';
import { Gauge, type Registry } from 'prom-client';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import { ID_LENGTH } from '../redis/ids.ts';
import { channels } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { accountIds } from './chain.ts';
import { LEASE_MS, type Lease, type Ledger } from './ledger.ts';

const TICK_MS = 100;
/** A lease is extended at this age, which is also how soon a revocation is noticed if its announcement was lost. */
const EXTEND_AFTER_MS = 2000;
/** A request is cut at this age, with time to spare before its lease lapses and the slot goes to another. */
const CUT_AFTER_MS = LEASE_MS - 1200;

/** A slot as the decision took it. Times are on Redis's clock. */
export interface Slot extends Lease {
  readonly heldAt: number;
  readonly expiresAt: number;
}

export interface SlotHolder {
  /** The request must end. It keeps its slot until that is released, and may be told again until then. */
  cut(refusal: Refusal): void;
}

export interface Tenancy extends Lease {
  readonly holder: SlotHolder;
  /** These two are on the local monotonic clock, which no failover can move. */
  extendedAt: number;
  expiresAt: number;
  extending: boolean;
  /** Whether something changed while an extension was under way. */
  stale: boolean;
}

const UNREACHABLE = refuse('unavailable', 'The slot could not be kept.');

/** The slots of this replica's open requests. It keeps their leases alive and tells them when to end. */
export class Slots {
  readonly #store: Store;
  readonly #ledger: Ledger;
  readonly #byTag = new Map<string, Set<Tenancy>>();
  /** When each tenant last had an announcement. A slot that was taken before then may have missed it. */
  readonly #changedAt = new LRUCache<string, number>({ max: 10_000 });
  readonly #ticker = setInterval(() => this.#tick(), TICK_MS).unref();
  #count = 0;

  constructor(store: Store, ledger: Ledger, registry: Registry) {
    this.#store = store;
    this.#ledger = ledger;
    store.subscribe(channels.changes, (message) =>
      this.#changed(message.slice(0, ID_LENGTH), message.slice(ID_LENGTH)),
    );
    const open: Gauge = new Gauge({
      name: 'admitd_open_slots',
      help: "Slots held by this replica's open requests",
      registers: [registry],
      collect: () => open.set(this.#count),
    });
  }

  adopt({ tag, lease, heldAt, expiresAt }: Slot, holder: SlotHolder): Tenancy {
    const offset = performance.now() - this.#store.now(tag);
    const tenancy = {
      tag,
      lease,
      holder,
      extendedAt: heldAt + offset,
      expiresAt: expiresAt + offset,
      extending: false,
      stale: false,
    };
    const tenancies = this.#byTag.get(tag);
    if (tenancies) tenancies.add(tenancy);
    else this.#byTag.set(tag, new Set([tenancy]));
    this.#count++;
    return tenancy;
  }

  /** Whether the request must wait for `confirm`, because its lease is old or its contract may just have ended. */
  isDoubtful({ tag, extendedAt }: Tenancy): boolean {
    const changedAt = this.#changedAt.get(tag);
    // The margin covers the error in our idea of Redis's clock.
    return (
      performance.now() - extendedAt >= EXTEND_AFTER_MS ||
      (changedAt !== undefined && changedAt + TICK_MS >= extendedAt)
    );
  }

  /** Extends the lease now. Resolves to why the request must end, if it must; rejects if Redis cannot say. */
  async confirm(tenancy: Tenancy): Promise<Refusal | undefined> {
    const askedAt = performance.now();
    const result = await this.#ledger.extend(tenancy);
    tenancy.extendedAt = Math.max(tenancy.extendedAt, askedAt);
    if (typeof result === 'number') {
      tenancy.expiresAt = result + performance.now() - this.#store.now(tenancy.tag);
      return undefined;
    }
    tenancy.expiresAt = Number.POSITIVE_INFINITY;
    return result;
  }

  release(tenancy: Tenancy): void {
    const tenancies = this.#byTag.get(tenancy.tag);
    if (!tenancies?.delete(tenancy)) return;
    if (tenancies.size === 0) this.#byTag.delete(tenancy.tag);
    this.#count--;
    // If Redis does not get this, the lease lapses.
    this.#ledger.release(tenancy).catch(() => {});
  }

  close(): void {
    clearInterval(this.#ticker);
  }

  #changed(tag: string, account: string): void {
    this.#changedAt.set(tag, performance.now());
    for (const tenancy of this.#byTag.get(tag) ?? []) {
      if (account === accountIds.tenant || tenancy.lease.includes(account)) this.#review(tenancy);
    }
  }

  #tick(): void {
    const now = performance.now();
    for (const tenancies of this.#byTag.values()) {
      for (const tenancy of tenancies) {
        const age = now - tenancy.extendedAt;
        if (age >= CUT_AFTER_MS) tenancy.holder.cut(UNREACHABLE);
        // Redis is asked at expiry, not assumed: the contract may have been renewed or extended.
        if (!tenancy.extending && (age >= EXTEND_AFTER_MS || now >= tenancy.expiresAt)) this.#review(tenancy);
      }
    }
  }

  #review(tenancy: Tenancy): void {
    tenancy.stale = tenancy.extending;
    if (tenancy.extending) return;
    tenancy.extending = true;
    this.confirm(tenancy).then(
      (refusal) => {
        tenancy.extending = false;
        if (refusal) tenancy.holder.cut(refusal);
        else if (tenancy.stale) this.#review(tenancy);
      },
      () => {
        tenancy.extending = false;
      },
    );
  }
}
