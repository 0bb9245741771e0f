import type { Logger } from 'pino';
import { randomId } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import type { RequestFacts, Verdict } from '../telemetry/event.ts';
import { Chore } from './chore.ts';
import { merge, type Report, Tally } from './tally.ts';

const REPORT_USAGE = loadScript('./report-usage.lua', import.meta.url);

export const FLUSH_MS = 500;
/** How many spenders, and how many offenders, a replica reports for a step. */
export const LEADERS = 50;

export interface Scale {
  readonly stepMs: number;
  readonly keptSteps: number;
}
export const SECONDS: Scale = { stepMs: 2000, keptSteps: 30 };
export const MINUTES: Scale = { stepMs: 60_000, keptSteps: 60 };

const blank = () => ({
  allowed: 0,
  reasons: {} as Record<string, number>,
  contracts: new Tally(),
  workloads: new Tally(),
});

/**
 * Counts this replica's decisions in memory, and reports totals and leaders to Redis. What Redis does and stores is
 * the same for a hundred busy contracts as for a hundred thousand.
 */
export class Meter {
  readonly #store: Store;
  readonly #flush: Chore;
  readonly #replica = randomId();
  readonly #open = new Map<Scale, { readonly step: number; readonly report: Report }>();
  #fresh = blank();
  #freshSince = 0;

  constructor(store: Store, log: Logger) {
    this.#store = store;
    this.#flush = new Chore('report usage', log, () => this.#report());
  }

  count(verdict: Verdict, reason: string, { contract, workload, shadow }: RequestFacts): void {
    const fresh = this.#fresh;
    // In shadow the origin gets the request whatever the verdict.
    const allowed = verdict === 'allow' || shadow ? 1 : 0;
    if (allowed) fresh.allowed++;
    else fresh.reasons[reason] = (fresh.reasons[reason] ?? 0) + 1;
    if (contract !== undefined) fresh.contracts.add(contract, allowed, 1 - allowed);
    if (workload !== undefined) fresh.workloads.add(workload, allowed, 1 - allowed);

    if (this.#flush.isScheduled) return;
    // Flushes keep time with the steps, or a steady rate would be drawn as a wavy one.
    this.#freshSince = this.#store.now();
    this.#flush.schedule(FLUSH_MS - (this.#freshSince % FLUSH_MS) + 2);
  }

  close(): Promise<void> {
    return this.#flush.finish();
  }

  async #report(): Promise<void> {
    const { contracts, workloads, ...totals } = this.#fresh;
    this.#fresh = blank();
    const fresh = { ...totals, contracts: contracts.leaders(LEADERS), workloads: workloads.leaders(LEADERS) };

    const steps = [SECONDS, MINUTES].map((scale) => {
      const step = Math.floor(this.#freshSince / scale.stepMs);
      const open = this.#open.get(scale);
      const report = open?.step === step ? merge([open.report, fresh], LEADERS) : fresh;
      this.#open.set(scale, { step, report });
      const expiresAt = (step + 1 + scale.keptSteps) * scale.stepMs;
      return { key: keys.usage(scale.stepMs, step), args: [JSON.stringify(report), expiresAt] };
    });
    await this.#store.run(
      REPORT_USAGE,
      steps.map(({ key }) => key),
      [this.#replica, ...steps.flatMap(({ args }) => args)],
    );
  }
}
