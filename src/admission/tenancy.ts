import { type Refusal, refuse } from '../protocol/reasons.ts';
import { type Extension, LEASE_MS, type Lease, type Ledger } from './ledger.ts';
import type { Rejection } from './verdicts.ts';

/** How often each tenancy is looked at. */
export const TICK_MS = 250;
/** A lease is extended at this age, which is also how soon a revocation is noticed if its announcement was lost. */
export const EXTEND_AFTER_MS = 2000;
/** A request is cut at this age, with time to spare before its lease lapses and the slot goes to another. */
const CUT_AFTER_MS = LEASE_MS - 1100 - TICK_MS;

const UNREACHABLE = refuse('unavailable', 'The slot could not be kept.');

/** A slot as the decision took it. Times are on Redis's clock. */
export interface Slot extends Lease {
  readonly heldAt: number;
  readonly expiresAt: number;
}

export interface SlotHolder {
  /** The request must end. It keeps its slot until that is released, and may be told again until then. */
  cut(refusal: Refusal): void;
}

/** One open request's hold on its slot. */
export class Tenancy implements Extension {
  readonly tag: string;
  readonly lease: string;
  /** Times here are on the local monotonic clock, which no failover can move. */
  extendedAt: number;
  #expiresAt: number;
  #askedAt = 0;
  /** What to add to a time on Redis's clock. */
  #offsetMs: number;
  /** `stale`: something changed while an extension was under way, so another must follow. */
  #state: 'idle' | 'extending' | 'stale' = 'idle';
  #confirmation: { resolve(refusal?: Refusal): void; reject(error: unknown): void } | undefined;
  readonly #holder: SlotHolder;
  readonly #ledger: Ledger;

  constructor({ tag, lease, heldAt, expiresAt }: Slot, offsetMs: number, holder: SlotHolder, ledger: Ledger) {
    this.tag = tag;
    this.lease = lease;
    this.extendedAt = heldAt + offsetMs;
    this.#expiresAt = expiresAt + offsetMs;
    this.#offsetMs = offsetMs;
    this.#holder = holder;
    this.#ledger = ledger;
  }

  tick(now: number, offsetMs: number): void {
    this.#offsetMs = offsetMs;
    const age = now - this.extendedAt;
    if (age >= CUT_AFTER_MS) this.#holder.cut(UNREACHABLE);
    if (age >= EXTEND_AFTER_MS && this.#state === 'idle') this.review(now);
    // Redis is asked at expiry, not assumed: the contract may have been renewed or extended.
    const leftMs = this.#expiresAt - now;
    if (leftMs < TICK_MS) setTimeout(() => this.review(performance.now()), Math.max(0, leftMs) + 2);
  }

  /** Extends the lease, and cuts the request if the answer is that it must end. */
  review(now: number): void {
    if (this.#state !== 'idle') {
      this.#state = 'stale';
      return;
    }
    this.#state = 'extending';
    this.#askedAt = now;
    this.#ledger.extend(this);
  }

  /** As `review`, but resolves to why the request must end, if it must; rejects if Redis cannot say. */
  confirm(): Promise<Refusal | undefined> {
    return new Promise((resolve, reject) => {
      this.#confirmation = { resolve, reject };
      this.review(performance.now());
    });
  }

  resolve(result: number | Rejection): void {
    const isStale = this.#state === 'stale';
    const refusal = typeof result === 'number' ? undefined : result;
    this.#state = 'idle';
    this.extendedAt = Math.max(this.extendedAt, this.#askedAt);
    this.#expiresAt = typeof result === 'number' ? result + this.#offsetMs : Number.POSITIVE_INFINITY;
    if (this.#confirmation) this.#confirmation.resolve(refusal);
    else if (refusal) this.#holder.cut(refusal);
    this.#confirmation = undefined;
    if (isStale && !refusal) this.review(performance.now());
  }

  /** The next tick tries again. */
  reject(error: unknown): void {
    this.#state = 'idle';
    this.#confirmation?.reject(error);
    this.#confirmation = undefined;
  }
}
