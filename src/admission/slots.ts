import { LRUCache } from 'lru-cache';
import { Gauge, type Registry } from 'prom-client';
import { ID_LENGTH } from '../redis/ids.ts';
import { channels } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { accountIds } from './chain.ts';
import type { Ledger } from './ledger.ts';
import { EXTEND_AFTER_MS, type Slot, type SlotHolder, Tenancy, TICK_MS } from './tenancy.ts';

/** Covers the error in our idea of Redis's clock. */
const CLOCK_MARGIN_MS = 100;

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

  adopt(slot: Slot, holder: SlotHolder): Tenancy {
    const { tag } = slot;
    const tenancy = new Tenancy(slot, performance.now() - this.#store.now(tag), holder, this.#ledger);
    const tenancies = this.#byTag.get(tag);
    if (tenancies) tenancies.add(tenancy);
    else this.#byTag.set(tag, new Set([tenancy]));
    this.#count++;
    return tenancy;
  }

  /** Whether the request must wait for its tenancy's `confirm`, because its lease is old or its contract may just have ended. */
  isDoubtful({ tag, extendedAt }: Tenancy): boolean {
    const changedAt = this.#changedAt.get(tag);
    return (
      performance.now() - extendedAt >= EXTEND_AFTER_MS ||
      (changedAt !== undefined && changedAt + CLOCK_MARGIN_MS >= extendedAt)
    );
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
    const now = performance.now();
    this.#changedAt.set(tag, now);
    for (const tenancy of this.#byTag.get(tag) ?? []) {
      if (account === accountIds.tenant || tenancy.lease.includes(account)) tenancy.review(now);
    }
  }

  #tick(): void {
    for (const [tag, tenancies] of this.#byTag) {
      const now = performance.now();
      const offsetMs = now - this.#store.now(tag);
      for (const tenancy of tenancies) tenancy.tick(now, offsetMs);
    }
  }
}
