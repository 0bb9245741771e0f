import { setTimeout as sleep } from 'node:timers/promises';
import { Counter, type Registry } from 'prom-client';
import type { RequestFacts } from '../telemetry/event.ts';

const WINDOW_MS = 1000;
/** For one tenant on one replica, in one window. Callers with no token count as one tenant. */
const PROMPT_REFUSALS = 200;
/** Short, because a refusal that waits takes up one of the Checks that Envoy lets be open. */
const DELAY_MS = 250;
/** The share of its time that a replica must be working before a flood is worth slowing. */
const BUSY = 0.5;

type Name = string | undefined;

/**
 * A refusal costs its sender nothing, and a replica nearly as much as a pass, so clients that ask again the moment they
 * are refused can take up the whole replica. The brake slows them by answering late, if they are in somebody's way.
 */
export class Brake {
  readonly #refusals = new Map<Name, number>();
  readonly #delayed: Counter;
  readonly #ticker = setInterval(() => this.#turn(), WINDOW_MS).unref();
  #flooding = new Set<Name>();
  /** Two of the workloads served in this window, and in the last: enough to find one besides any given one. */
  #served: Name[] = [];
  #servedBefore: Name[] = [];
  #load = performance.eventLoopUtilization();

  constructor(registry: Registry) {
    this.#delayed = new Counter({
      name: 'admitd_refusals_delayed_total',
      help: 'Refusals answered late because their tenant was flooding the replica',
      registers: [registry],
    });
  }

  passed({ workload }: RequestFacts): void {
    const served = this.#served;
    if (served.length === 0 || (served.length === 1 && served[0] !== workload)) served.push(workload);
  }

  /** What the refusal must wait for, if anything. */
  refused({ tenant, workload }: RequestFacts): Promise<void> | undefined {
    const count = (this.#refusals.get(tenant) ?? 0) + 1;
    this.#refusals.set(tenant, count);
    if (count <= PROMPT_REFUSALS || !this.#flooding.has(tenant)) return undefined;
    const isAnother = (other: Name): boolean => other !== workload;
    if (!this.#served.some(isAnother) && !this.#servedBefore.some(isAnother)) return undefined;
    this.#delayed.inc();
    return sleep(DELAY_MS);
  }

  close(): void {
    clearInterval(this.#ticker);
  }

  #turn(): void {
    const isBusy = performance.eventLoopUtilization(this.#load).utilization >= BUSY;
    this.#load = performance.eventLoopUtilization();
    const flooding = new Set<Name>();
    for (const [tenant, count] of this.#refusals) {
      // A replica that is idle because the brake is on would be busy again without it.
      if (count > PROMPT_REFUSALS && (isBusy || this.#flooding.has(tenant))) flooding.add(tenant);
    }
    this.#flooding = flooding;
    this.#refusals.clear();
    this.#servedBefore = this.#served;
    this.#served = [];
  }
}
