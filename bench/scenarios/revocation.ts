import { admit, delegate, negotiate, withToken } from '../clients/agent.ts';
import { openEventStream, openWebSocket } from '../clients/held.ts';
import { bearer } from '../clients/http.ts';
import { revoke } from '../clients/operator.ts';
import type { Scenario } from '../context.ts';
import { interleave, medianOf, percentile, type Sample } from '../measure/figures.ts';
import { makeMany } from '../measure/load.ts';
import { LONGEST_CALL_MS, timeWithSlowlog } from '../measure/redis.ts';
import { until, within } from '../measure/wait.ts';
import { atMost, formatNumber } from '../report.ts';
import { PAGE_PATH } from '../rigs/page.ts';
import { type Site, startSite } from '../rigs/site.ts';

const CUTS_PER_RUN = 20;
const FEW_CHILDREN = 10;
const MEDIAN_MS = 'p50 ms';

async function checkRefused(site: Site, token: string): Promise<void> {
  const { reason } = await site.edge.json({ path: PAGE_PATH, headers: bearer(token) }, 403);
  if (reason !== 'contract_revoked') throw new Error(`a revoked contract's request got ${reason}`);
}

/** From the start of the operator's call, since the cut can come before the answer. */
async function timeCuts(site: Site, open: typeof openEventStream): Promise<Sample> {
  const timesMs = await makeMany(CUTS_PER_RUN, 1, async () => {
    const { id, token } = await admit(site, {}, 'read mutate');
    const { ended } = await open(site.stack.edge, token);
    if (site.origin.open() !== 1) throw new Error('the origin does not have the stream open');
    const start = performance.now();
    await revoke(site, id);
    await checkRefused(site, token);
    const elapsedMs = (await within('the cut', ended)) - start;
    await until("the origin's stream to close", () => site.origin.open() === 0);
    return elapsedMs;
  });
  return { [MEDIAN_MS]: percentile(timesMs, 50), 'slowest ms': Math.max(...timesMs) };
}

async function timeParent(site: Site, children: number, concurrency: number): Promise<Sample> {
  const parent = await negotiate(site);
  const made = await makeMany(children, concurrency, () => delegate(site, parent));
  const { token } = await withToken(site, made.at(-1)!);
  await site.edge.send({ path: PAGE_PATH, headers: bearer(token) });
  const sample = await timeWithSlowlog(site.redis, () => revoke(site, parent.id));
  await checkRefused(site, token);
  return sample;
}

export const revocation: Scenario = {
  name: 'revocation',
  summary: 'from a revocation to the end of an event stream and a WebSocket; revoking a parent of many children',
  async run(context) {
    const { runs, children, concurrency } = context.settings;
    // Envoy shares the streams out, so the replica that is asked to revoke is often not the one that must cut.
    const site = await startSite(context, { replicas: 2 });
    const cuts = await interleave(runs, {
      'Event stream': () => timeCuts(site, openEventStream),
      WebSocket: () => timeCuts(site, openWebSocket),
    });

    const [few, many] = [`${FEW_CHILDREN} children`, `${formatNumber(children)} children`];
    const parents = await interleave(Math.min(3, runs), {
      [few]: () => timeParent(site, FEW_CHILDREN, concurrency),
      [many]: () => timeParent(site, children, concurrency),
    });
    const growth = medianOf(parents, many, LONGEST_CALL_MS) / medianOf(parents, few, LONGEST_CALL_MS);

    return {
      tables: [
        { title: 'From a revocation to the end of an open response', rows: cuts },
        { title: 'Revoking a parent', rows: parents },
      ],
      targets: [
        ...Object.keys(cuts).map((row) =>
          atMost(100, `${row}: median time to cut, ms`, medianOf(cuts, row, MEDIAN_MS)),
        ),
        atMost(2, `Redis's time to revoke a parent of ${many} ÷ ${few}`, growth),
      ],
    };
  },
};
