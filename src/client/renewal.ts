import type { Contract } from '../protocol/contract.ts';

const LEAD_MS = 60_000;
const LAST_CHANCE_MS = 100;
/** A longer timer fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Renews by the clock rather than with the next request, because expiry also cuts the responses that are open. */
export class Renewal {
  readonly #renew: () => Promise<unknown>;
  readonly #now: () => number;
  #expiresAt = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(renew: () => Promise<unknown>, now: () => number) {
    this.#renew = renew;
    this.#now = now;
  }

  follow({ state, expires_at, renewable_until = expires_at }: Contract): void {
    const expiresAt = Date.parse(expires_at);
    if (state !== 'active' || Date.parse(renewable_until) <= expiresAt) this.stop();
    else if (expiresAt !== this.#expiresAt) {
      this.#expiresAt = expiresAt;
      this.#schedule();
    }
  }

  stop(): void {
    this.#expiresAt = 0;
    clearTimeout(this.#timer);
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    const leftMs = this.#expiresAt - this.#now();
    if (Number.isNaN(leftMs) || leftMs < LAST_CHANCE_MS) return;
    const attempt = async (): Promise<void> => {
      // A failure is tried again in half the time that is left. If none succeeds, requests report the expiry.
      await this.#renew().catch(() => {});
      this.#schedule();
    };
    this.#timer = setTimeout(attempt, Math.min(leftMs - Math.min(LEAD_MS, leftMs / 2), MAX_TIMER_MS));
    this.#timer.unref?.();
  }
}
