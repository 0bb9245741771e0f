import type { ServerResponse } from 'node:http';
import { type Refusal, refuse } from '../../protocol/reasons.ts';

export const MAX_WAIT_S = 60;
/** Each wait holds one of Envoy's connections to this replica, and tokens must still get through. */
const MAX_WAITS = 512;
export const MAX_WAITS_PER_TENANT = 128;

/** The long polls that are open on this replica. */
export class Waits {
  readonly #open = new Set<AbortController>();
  readonly #perTenant = new Map<string, number>();
  #closed = false;

  /** Runs `wait` with a signal that aborts when the time is up, the client has gone or the server is closing. */
  async hold<T>(
    tenant: string,
    waitS: number,
    response: ServerResponse,
    wait: (signal: AbortSignal) => Promise<T>,
  ): Promise<T | Refusal> {
    if (this.#open.size >= MAX_WAITS || (this.#perTenant.get(tenant) ?? 0) >= MAX_WAITS_PER_TENANT) {
      return refuse('in_flight_exceeded', 'Too many calls are waiting for an answer.');
    }
    const controller = new AbortController();
    const stop = (): void => controller.abort();
    const timer = setTimeout(stop, Math.min(waitS, MAX_WAIT_S) * 1000);
    response.once('close', stop);
    if (this.#closed || response.destroyed) stop();
    this.#open.add(controller);
    this.#count(tenant, 1);
    try {
      return await wait(controller.signal);
    } finally {
      clearTimeout(timer);
      this.#open.delete(controller);
      this.#count(tenant, -1);
    }
  }

  close(): void {
    this.#closed = true;
    for (const controller of this.#open) controller.abort();
  }

  #count(tenant: string, change: number): void {
    const count = (this.#perTenant.get(tenant) ?? 0) + change;
    if (count === 0) this.#perTenant.delete(tenant);
    else this.#perTenant.set(tenant, count);
  }
}
