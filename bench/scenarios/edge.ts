import { WIRINGS } from '../../src/protocol/request.ts';
import { admit } from '../clients/agent.ts';
import { bearer } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, P99_MS, type Subject, TOTAL_US } from '../measure/compare.ts';
import { medianOf, type Rows } from '../measure/figures.ts';
import { startPeerEdge } from '../peers/edge.ts';
import { STACKS, startPeerStacks } from '../peers/stacks.ts';
import { atLeast, atMost, type Target } from '../report.ts';
import { startOrigin } from '../rigs/origin.ts';
import { readingPage } from '../rigs/page.ts';
import { startSite } from '../rigs/site.ts';

const FLOOR = 'Envoy with no filter';
const rowOf = (wiring: string): string => `admitd, wiring ${wiring}`;

function targetsOf(rows: Rows): Target[] {
  const cost = (row: string): number => medianOf(rows, row, TOTAL_US);
  const addedP99 = (row: string): number => medianOf(rows, row, P99_MS) - medianOf(rows, FLOOR, P99_MS);
  const targets = [
    atLeast(25, 'CPU that wiring proc saves against both, %', 100 * (1 - cost(rowOf('proc')) / cost(rowOf('both')))),
  ];
  for (const { name, peer } of STACKS.filter((stack) => stack.name in rows)) {
    // These two keep every promise.
    for (const row of [rowOf('both'), rowOf('proc')]) {
      targets.push(atLeast(peer === 'A' ? 4 : 1, `Requests per CPU-second, ${row} ÷ ${name}`, cost(name) / cost(row)));
      if (peer === 'A')
        targets.push(atMost(addedP99(name) / 2, `Added p99 of ${row}, ms (half of A's)`, addedP99(row)));
    }
  }
  return targets;
}

export const edge: Scenario = {
  name: 'edge',
  summary: 'whole requests through Envoy: each wiring, no filter, and the peers',
  async run(context) {
    const origin = context.own(await startOrigin());
    const bare = await startPeerEdge(context, { filters: [], originUrl: origin.url });
    const subjects: Record<string, Subject> = {};
    for (const wiring of WIRINGS) {
      const site = await startSite(context, { wiring });
      const headers = bearer((await admit(site)).token);
      subjects[FLOOR] ??= {
        call: readingPage(bare.client, headers),
        processes: { Envoy: bare.pid },
        witness: origin.witness(),
      };
      subjects[rowOf(wiring)] = site.throughEnvoy(readingPage(site.edge, headers));
    }
    Object.assign(subjects, await startPeerStacks(context, origin));

    // Requests come more slowly through Envoy, and the JIT needs as many of them.
    const settings = { ...context.settings, warmMs: 2 * context.settings.warmMs, runs: 2 * context.settings.runs - 1 };
    const rows = await compare(subjects, settings, { latency: true });
    return { tables: [{ title: 'A whole request through Envoy', rows }], targets: targetsOf(rows) };
  },
};
