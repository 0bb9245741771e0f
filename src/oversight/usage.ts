import { LRUCache } from 'lru-cache';
import type { Oversight } from '../contracts/service.ts';
import type { ContractUsage, UsageDocument } from '../protocol/operator.ts';
import type { UsageWindow } from '../protocol/oversight.ts';
import { COMMAND_TIMEOUT_MS } from '../redis/connection.ts';
import { keys } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { FLUSH_MS, LEADERS, MINUTES, type Scale, SECONDS } from './meter.ts';
import { merge, type Report, type Row } from './tally.ts';

interface Span {
  readonly scale: Scale;
  readonly steps: number;
}

const SPANS: Record<UsageWindow, Span> = {
  '1m': { scale: SECONDS, steps: 30 },
  '15m': { scale: MINUTES, steps: 15 },
  '1h': { scale: MINUTES, steps: 60 },
};

/** This long after a step's end, no replica reports on it any more. */
const SETTLE_MS = FLUSH_MS + 2 * COMMAND_TIMEOUT_MS;

/** A storm is judged by the last few seconds, or a new one would hide behind a minute of others' traffic. */
const LATELY: Span = { scale: SECONDS, steps: 3 };
const LEAST_STORM = 10;

const firstStep = ({ scale, steps }: Span, now: number): number => Math.floor(now / scale.stepMs) - steps + 1;

const stormOf = ([, allowed, refused]: Row): number => (refused >= LEAST_STORM && refused > allowed ? refused : 0);

const refusedIn = ({ reasons }: Report): number => Object.values(reasons).reduce((sum, count) => sum + count, 0);

function rank(rows: readonly Row[], scoreOf: (row: Row) => number, limit: number): Row[] {
  const scoring = rows.filter((row) => scoreOf(row) > 0);
  return scoring.sort((a, b) => scoreOf(b) - scoreOf(a) || (a[0] < b[0] ? -1 : 1)).slice(0, limit);
}

/** Adds up what the meters of all replicas have reported. */
export class Usage {
  readonly #store: Store;
  readonly #oversight: Pick<Oversight, 'read'>;
  readonly #settled = new LRUCache<string, Report>({ max: 2 * (SECONDS.keptSteps + MINUTES.keptSteps) });

  constructor(store: Store, oversight: Pick<Oversight, 'read'>) {
    this.#store = store;
    this.#oversight = oversight;
  }

  async over(window: UsageWindow, limit: number): Promise<UsageDocument> {
    const span = SPANS[window];
    const now = this.#store.now();
    const [reports, latest] = await Promise.all([this.#steps(span, now), this.#steps(LATELY, now)]);
    const sum = merge(reports, LEADERS);

    const sums = new Map(sum.contracts.map((row) => [row[0], row]));
    const storms = rank(merge(latest, LEADERS).contracts, stormOf, limit).map((row) => sums.get(row[0]) ?? row);
    const spenders = rank(sum.contracts, ([, allowed]) => allowed, limit);
    const offenders = rank(sum.contracts, ([, , refused]) => refused, limit);
    const ids = new Set([...spenders, ...offenders, ...storms].map(([id]) => id));
    const contracts = new Map((await this.#oversight.read([...ids])).map((contract) => [contract.id, contract]));
    const withContract = ([id, allowed, refused]: Row): ContractUsage[] => {
      const contract = contracts.get(id);
      return contract ? [{ allowed, refused, contract }] : [];
    };

    return {
      window,
      step_ms: span.scale.stepMs,
      allowed: sum.allowed,
      refused: refusedIn(sum),
      series: reports.map((report, i) => ({
        time: new Date((firstStep(span, now) + i) * span.scale.stepMs).toISOString(),
        allowed: report.allowed,
        refused: refusedIn(report),
      })),
      reasons: sum.reasons,
      spenders: spenders.flatMap(withContract),
      offenders: offenders.flatMap(withContract),
      storms: storms.flatMap(withContract),
      workloads: rank(sum.workloads, ([, allowed, refused]) => allowed + refused, limit).map(
        ([workload, allowed, refused]) => ({ workload, allowed, refused }),
      ),
    };
  }

  #steps(span: Span, now: number): Promise<Report[]> {
    const first = firstStep(span, now);
    return Promise.all(Array.from({ length: span.steps }, (_, i) => this.#step(span.scale, first + i, now)));
  }

  async #step({ stepMs }: Scale, step: number, now: number): Promise<Report> {
    const key = keys.usage(stepMs, step);
    const settled = this.#settled.get(key);
    if (settled) return settled;
    const byReplica = (await this.#store.client.hvals(key)).map((json) => JSON.parse(json) as Report);
    const report = merge(byReplica, 2 * LEADERS);
    if (now > (step + 1) * stepMs + SETTLE_MS) this.#settled.set(key, report);
    return report;
  }
}
