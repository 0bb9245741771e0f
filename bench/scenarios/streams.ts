import { setTimeout as sleep } from 'node:timers/promises';
import { admit } from '../clients/agent.ts';
import { EventStreams } from '../clients/held.ts';
import { bearer } from '../clients/http.ts';
import { revoke } from '../clients/operator.ts';
import { type Context, type Scenario, scoped } from '../context.ts';
import { warmUp } from '../measure/compare.ts';
import { interleave, medianOf, type Sample } from '../measure/figures.ts';
import { makeMany } from '../measure/load.ts';
import { usedBytes } from '../measure/redis.ts';
import { meterCpu, type Processes, residentKiB } from '../measure/usage.ts';
import { until, within } from '../measure/wait.ts';
import { atMost, formatNumber } from '../report.ts';
import { readingPage } from '../rigs/page.ts';
import { type Site, startSite } from '../rigs/site.ts';

const RESIDENT = 'admitd resident KiB each';
const IDLE = 'admitd idle % of a core';
const CUT = 'all cut ms';

async function memoryOf(site: Site): Promise<Sample> {
  await site.inspector.send('HeapProfiler.collectGarbage');
  const { usedSize } = await site.inspector.send('Runtime.getHeapUsage');
  return {
    [RESIDENT]: residentKiB(site.stack.replicas[0]!.pid),
    'admitd heap KiB each': usedSize / 1024,
    'Redis KiB each': (await usedBytes(site.redis)) / 1024,
    'Envoy KiB each': residentKiB(site.stack.envoy.pid),
  };
}

/** Each process's share of a core, in percent, with no request arriving. */
async function idleOf(processes: Processes, durationMs: number): Promise<Record<string, number>> {
  // The garbage collection just before goes on in other threads for a while.
  await sleep(durationMs / 6);
  const usedUs = meterCpu(processes);
  await sleep(durationMs);
  return Object.fromEntries(Object.entries(usedUs()).map(([name, us]) => [name, us / durationMs / 10]));
}

async function holdAndCut(context: Context): Promise<Sample> {
  const { settings } = context;
  const site = await startSite(context);
  const { id, token } = await admit(site);
  const ordinary = site.throughEnvoy(readingPage(site.edge, bearer(token)));
  await warmUp(ordinary, settings);

  const before = await memoryOf(site);
  const { processes, profiler } = ordinary;
  const empty = await idleOf(processes, settings.runMs);
  const streams = context.own(new EventStreams(site.stack.edge));
  const held = await makeMany(settings.streams, settings.concurrency, () => streams.open(token));
  const after = await memoryOf(site);
  const memory = Object.keys(after).map((column) => [column, (after[column]! - before[column]!) / settings.streams]);

  const idle = await idleOf(processes, 4 * settings.runMs);
  await profiler?.record('idle', () => sleep(4 * settings.runMs));
  if (site.origin.open() !== settings.streams) throw new Error(`only ${site.origin.open()} streams stayed open`);

  const cutUs = meterCpu(processes);
  let cutMs = 0;
  const cutAll = async (): Promise<void> => {
    const start = performance.now();
    await revoke(site, id);
    const ends = await within('every stream to be cut', Promise.all(held.map(({ ended }) => ended)));
    cutMs = Math.max(...ends) - start;
  };
  // The streams can be cut only once, so here a profile adds to the figures.
  await (profiler ? profiler.record('cut', cutAll) : cutAll());
  await until("the origin's streams to close", () => site.origin.open() === 0);
  const cut = cutUs();
  return {
    ...Object.fromEntries(memory),
    [IDLE]: idle.service!,
    'the same with none open': empty.service!,
    'Redis idle % of a core': idle.Redis!,
    [CUT]: cutMs,
    'admitd CPU to cut ms': cut.service! / 1000,
    'Envoy CPU to cut ms': cut.Envoy! / 1000,
  };
}

export const streams: Scenario = {
  name: 'streams',
  summary: 'many open event streams: memory, idle CPU, and the time to cut them all',
  async run(context) {
    const row = `${formatNumber(context.settings.streams)} open streams`;
    // A process does not hand back all its memory, so each run has a new one.
    const rows = await interleave(Math.min(3, context.settings.runs), { [row]: () => scoped(context, holdAndCut) });
    return {
      tables: [{ title: 'Open streams', rows }],
      targets: [
        atMost(20, `${row}: admitd's memory for each, KiB`, medianOf(rows, row, RESIDENT)),
        atMost(2, `${row}: admitd when idle, % of a core`, medianOf(rows, row, IDLE)),
        atMost(1000, `${row}: time to cut all, ms`, medianOf(rows, row, CUT)),
      ],
    };
  },
};
