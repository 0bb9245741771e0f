import type { BudgetDocument } from '../protocol/contract.ts';
import { sleep, wait } from './waiting.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 };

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
  readonly #waiting = new Set<{ resolve(): void; reject(error: unknown): void }>();
  #limit = 1;
  #open = 0;
  #intervalMs = 0;
  #burstMs = 0;
  #nextAt = Number.NEGATIVE_INFINITY;

  constructor(parent?: Queue) {
    this.#parent = parent;
  }

  get hasWaiters(): boolean {
    return this.#waiting.size > 0 || this.#parent?.hasWaiters === true;
  }

  follow({ in_flight = Number.POSITIVE_INFINITY, rate = '1/0s' }: BudgetDocument): void {
    const { count, periodMs } = readRate(rate);
    this.#intervalMs = periodMs / count;
    // Half the burst that the site allows; the rest absorbs requests that bunch up on the way.
    this.#burstMs = Math.max(0, periodMs / 2 - this.#intervalMs);
    this.#limit = in_flight;
    this.#admit();
  }

  /** Waits for a slot, and gives the function that frees it. That may be called more than once. */
  async enter(signal: AbortSignal): Promise<() => void> {
    let held = false;
    let leaveParent: (() => void) | undefined;
    const leave = (): void => {
      if (!held) return;
      held = false;
      leaveParent?.();
      this.#open--;
      this.#admit();
    };
    await wait<void>(signal, (resolve, reject) => {
      const waiter = {
        resolve: () => {
          held = true;
          resolve();
        },
        reject,
      };
      this.#waiting.add(waiter);
      this.#admit();
      return () => this.#waiting.delete(waiter);
    });
    try {
      leaveParent = await this.#parent?.enter(signal);
    } catch (error) {
      leave();
      throw error;
    }
    return leave;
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
    for (const waiter of this.#waiting) waiter.reject(error);
    this.#waiting.clear();
  }

  #admit(): void {
    for (const waiter of this.#waiting) {
      if (this.#open >= this.#limit) return;
      this.#waiting.delete(waiter);
      this.#open++;
      waiter.resolve();
    }
  }
}
