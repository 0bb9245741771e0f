import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../settings.ts';
import { inRow, interleave, percentile, type Rows, type Sample } from './figures.ts';
import { type Call, type Flood, offer, saturate } from './load.ts';
import type { Profiler } from './profiler.ts';
import { meterCpu, type Processes, residentKiB } from './usage.ts';

/** A count kept at the far end, such as the origin's, which each call must raise by `perCall`. */
export interface Witness {
  readonly name: string;
  readonly perCall: number;
  count(): number | Promise<number>;
}

/** One row of a comparison: a kind of request, and the processes that serve it. */
export interface Subject {
  readonly call: Call;
  /** `service` is admitd, or whatever stands in its place; several are named `service: NAME`. */
  readonly processes: Processes;
  /** A cheaper way to make the same call many times. */
  readonly flood?: Flood;
  readonly witness?: Witness;
  readonly concurrency?: number;
  readonly profiler?: Profiler;
}

export const SERVICE_US = 'service µs';
export const REDIS_US = 'Redis µs';
/** Services and Redis, but not Envoy. */
export const TOTAL_US = 'service + Redis µs';
export const P99_MS = 'p99 ms';

/** Releases and events trail the last answer, and their cost belongs to the run. */
const SETTLE_MS = 30;

const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

function load({ call, flood, concurrency }: Subject, settings: Settings, durationMs: number): Promise<number> {
  const open = concurrency ?? settings.concurrency;
  return flood ? flood(open, durationMs) : saturate(call, open, durationMs);
}

/** Reads the witness's count now. The result rejects unless it has since risen as it should for so many calls. */
async function readWitness({ witness }: Subject): Promise<(calls: number) => Promise<void>> {
  const before = await witness?.count();
  return async (calls) => {
    if (!witness) return;
    const counted = (await witness.count()) - before!;
    if (counted !== calls * witness.perCall) throw new Error(`${witness.name} counted ${counted} for ${calls} calls`);
  };
}

async function measureCost(subject: Subject, settings: Settings): Promise<Sample> {
  const confirm = await readWitness(subject);
  const usedUs = meterCpu(subject.processes);
  const start = performance.now();
  const calls = await load(subject, settings, settings.runMs);
  const elapsedS = (performance.now() - start) / 1000;
  await sleep(SETTLE_MS);
  const used = Object.entries(usedUs()).map(([process, us]) => ({ process, us: us / calls }));
  await confirm(calls);

  const of = (prefix: string): number => sum(used.filter((u) => u.process.startsWith(prefix)).map((u) => u.us));
  const sample: Sample = of('service') > 0 ? { [SERVICE_US]: of('service') } : {};
  for (const { process, us } of used) sample[`${process.replace('service: ', 'of which ')} µs`] = us;
  if ('Redis' in subject.processes) sample[TOTAL_US] = of('service') + of('Redis');
  if ('Envoy' in subject.processes) sample['all µs'] = of('');
  sample['requests/s'] = calls / elapsedS;
  return sample;
}

async function measureLatency(subject: Subject, settings: Settings): Promise<Sample> {
  const confirm = await readWitness(subject);
  const timesMs = await offer(subject.call, settings.offeredPerS, settings.runMs);
  await confirm(timesMs.length);
  return { 'p50 ms': percentile(timesMs, 50), [P99_MS]: percentile(timesMs, 99) };
}

function measureMemory({ processes }: Subject): Sample {
  const services = Object.entries(processes).filter(([name]) => name.startsWith('service'));
  if (services.length === 0) return {};
  return { 'service MiB': sum(services.map(([, pid]) => residentKiB(pid))) / 1024 };
}

export async function warmUp(subject: Subject, settings: Settings): Promise<void> {
  // Cold code under full load would miss Envoy's time-outs, so the first calls go one at a time.
  await saturate(subject.call, 1, settings.warmMs * 0.1);
  // In several parts, since a flood learns its pace from the one before.
  for (let part = 0; part < 3; part++) await load(subject, settings, settings.warmMs * 0.3);
}

/** CPU per request, throughput and memory of each subject, and with `latency` its p50 and p99 at the offered load. */
export async function compare(
  subjects: Record<string, Subject>,
  settings: Settings,
  { latency = false } = {},
): Promise<Rows> {
  const samplers: Record<string, () => Promise<Sample>> = {};
  for (const [name, subject] of Object.entries(subjects)) {
    await inRow(name, () => warmUp(subject, settings));
    samplers[name] = async () => ({
      ...(await measureCost(subject, settings)),
      ...(latency ? await measureLatency(subject, settings) : {}),
      ...measureMemory(subject),
    });
  }
  const rows = await interleave(settings.runs, samplers);
  // Sampling costs CPU, so a profile has a run of its own, after the figures.
  for (const [name, subject] of Object.entries(subjects)) {
    await subject.profiler?.record(name, () => load(subject, settings, 2 * settings.runMs));
  }
  return rows;
}
