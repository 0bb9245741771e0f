import type { BudgetDocument } from '../protocol/contract.ts';
import { sleep, wait } from './waiting.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 };

const REMIND_EVERY_MS = 250;

export interface Slot {
  /** May be called more than once. */
  leave(): void;
  /** Called again and again while another request waits for a slot. */
  onWanted?: () => void;
}

/** Reads a rate as the site writes it: `50/s`, `600/min`, `100/1m30s`. */
function readRate(rate: string): { count: number; periodMs: number } {
  const [count, period = ''] = rate.split('/');
  const parts = [...period.matchAll(/(\d*)([a-z]+)/g)];
  const periodMs = parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount || 1) * (UNIT_MS[unit] ?? 0), 0);
  return { count: Number(count), periodMs };
}

/** Keeps requests inside a contract's `in_flight` and `rate`, in order of arrival. A child's also count in its parent's. */
export class Queue {
  readonly #parent?: Queue;
  readonly #waiting = new Map<Slot, { resolve(): void; reject(error: unknown): void }>();
  readonly #held = new Set<Slot>();
  #reminder?: ReturnType<typeof setInterval>;
  #limit = 1;
  #intervalMs = 0;
  #burstMs = 0;
  #nextAt = Number.NEGATIVE_INFINITY;

  constructor(parent?: Queue) {
    this.#parent = parent;
  }

  follow({ in_flight = Number.POSITIVE_INFINITY, rate = '1/0s' }: BudgetDocument): void {
    const { count, periodMs } = readRate(rate);
    this.#intervalMs = periodMs / count;
    // Half the burst that the site allows; the rest absorbs requests that bunch up on the way.
    this.#burstMs = Math.max(0, periodMs / 2 - this.#intervalMs);
    this.#limit = in_flight;
    this.#admit();
  }

  async enter(signal: AbortSignal): Promise<Slot> {
    let above: Slot | undefined;
    const slot: Slot = {
      leave: () => {
        above?.leave();
        this.#waiting.delete(slot);
        this.#held.delete(slot);
        this.#admit();
      },
    };
    try {
      await wait<void>(signal, (resolve, reject) => {
        this.#waiting.set(slot, { resolve, reject });
        this.#admit();
        return slot.leave;
      });
      above = await this.#parent?.enter(signal);
    } catch (error) {
      slot.leave();
      throw error;
    }
    if (above) above.onWanted = () => slot.onWanted?.();
    return slot;
  }

  /** Waits until the rate has room for one more request. */
  async pace(signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const turnAt = Math.max(this.#nextAt, now - this.#burstMs);
    this.#nextAt = turnAt + this.#intervalMs;
    if (turnAt > now) await sleep(turnAt - now, signal);
    await this.#parent?.pace(signal);
  }

  /** Fails every request that is waiting. */
  close(error: Error): void {
    for (const waiter of this.#waiting.values()) waiter.reject(error);
    this.#waiting.clear();
    this.#admit();
  }

  #admit(): void {
    for (const [slot, waiter] of this.#waiting) {
      if (this.#held.size >= this.#limit) {
        this.#reminder ??= setInterval(() => this.#remind(), REMIND_EVERY_MS);
        return;
      }
      this.#waiting.delete(slot);
      this.#held.add(slot);
      waiter.resolve();
    }
    clearInterval(this.#reminder);
    this.#reminder = undefined;
  }

  #remind(): void {
    for (const slot of [...this.#held]) slot.onWanted?.();
  }
}
