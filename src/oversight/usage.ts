import { LRUCache } from 'lru-cache';
import type { Oversight } from '../contracts/service.ts';
import type { ContractUsage, UsageDocument } from '../protocol/operator.ts';
import type { UsageWindow } from '../protocol/oversight.ts';
import { COMMAND_TIMEOUT_MS } from '../redis/connection.ts';
import { keys } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { FLUSH_MS, LEADERS, MINUTES, type Scale, SECONDS } from './meter.ts';
import { merge, type Report, type Row } from './tally.ts';

const SPANS: Record<UsageWindow, { readonly scale: Scale; readonly steps: number }> = {
  '1m': { scale: SECONDS, steps: 30 },
  '15m': { scale: MINUTES, steps: 15 },
  '1h': { scale: MINUTES, steps: 60 },
};

/** This long after a step's end, no replica reports on it any more. */
const SETTLE_MS = FLUSH_MS + 2 * COMMAND_TIMEOUT_MS;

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
    const { scale, steps } = SPANS[window];
    const now = this.#store.now();
    const first = Math.floor(now / scale.stepMs) - steps + 1;
    const reports = await Promise.all(Array.from({ length: steps }, (_, i) => this.#step(scale, first + i, now)));
    const sum = merge(reports, LEADERS);

    const spenders = rank(sum.contracts, ([, allowed]) => allowed, limit);
    const offenders = rank(sum.contracts, ([, , refused]) => refused, limit);
    const ids = new Set([...spenders, ...offenders].map(([id]) => id));
    const contracts = new Map((await this.#oversight.read([...ids])).map((contract) => [contract.id, contract]));
    const withContract = ([id, allowed, refused]: Row): ContractUsage[] => {
      const contract = contracts.get(id);
      return contract ? [{ allowed, refused, contract }] : [];
    };

    return {
      window,
      step_ms: scale.stepMs,
      allowed: sum.allowed,
      refused: refusedIn(sum),
      series: reports.map((report, i) => ({
        time: new Date((first + i) * scale.stepMs).toISOString(),
        allowed: report.allowed,
        refused: refusedIn(report),
      })),
      reasons: sum.reasons,
      spenders: spenders.flatMap(withContract),
      offenders: offenders.flatMap(withContract),
      workloads: rank(sum.workloads, ([, allowed, refused]) => allowed + refused, limit).map(
        ([workload, allowed, refused]) => ({ workload, allowed, refused }),
      ),
    };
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
