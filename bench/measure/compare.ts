import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../settings.ts';
import { inRow, interleave, percentile, type Rows, type Sample } from './figures.ts';
import { type Call, offer, saturate } from './load.ts';
import type { Profiler } from './profiler.ts';
import { meterCpu, type Processes, residentKiB } from './usage.ts';

/** One row of a comparison: a kind of request, and the processes that serve it. */
export interface Subject {
  readonly call: Call;
  /** `service` is admitd, or whatever stands in its place; several are named `service: NAME`. */
  readonly processes: Processes;
  /** The origin's count of requests, and by how much each call must raise it. */
  readonly origin?: { count(): number; readonly perCall: number };
  readonly concurrency?: number;
  readonly profiler?: Profiler;
}

export const SERVICE_US = 'service µs';
export const REDIS_US = 'Redis µs';
/** Services and Redis, but not Envoy. */
export const TOTAL_US = 'service + Redis µs';
export const ALL_US = 'all µs';
export const P99_MS = 'p99 ms';

/** Releases and events trail the last answer, and their cost belongs to the run. */
const SETTLE_MS = 30;

const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

function load({ call, concurrency }: Subject, settings: Settings, durationMs: number): Promise<number> {
  return saturate(call, concurrency ?? settings.concurrency, durationMs);
}

async function checkingOrigin(subject: Subject, send: () => Promise<number>): Promise<number> {
  const { origin } = subject;
  if (!origin) return send();
  const before = origin.count();
  const calls = await send();
  const served = origin.count() - before;
  if (served !== calls * origin.perCall) throw new Error(`the origin served ${served} requests for ${calls} calls`);
  return calls;
}

async function measureCost(subject: Subject, settings: Settings): Promise<Sample> {
  const usedUs = meterCpu(subject.processes);
  const start = performance.now();
  const calls = await checkingOrigin(subject, () => load(subject, settings, settings.runMs));
  const elapsedS = (performance.now() - start) / 1000;
  await sleep(SETTLE_MS);
  const used = Object.entries(usedUs()).map(([process, us]) => ({ process, us: us / calls }));

  const of = (prefix: string): number => sum(used.filter((u) => u.process.startsWith(prefix)).map((u) => u.us));
  const sample: Sample = of('service') > 0 ? { [SERVICE_US]: of('service') } : {};
  for (const { process, us } of used) sample[`${process.replace('service: ', 'of which ')} µs`] = us;
  if ('Redis' in subject.processes) sample[TOTAL_US] = of('service') + of('Redis');
  if ('Envoy' in subject.processes) sample[ALL_US] = of('');
  sample['requests/s'] = calls / elapsedS;
  return sample;
}

async function measureLatency(subject: Subject, settings: Settings): Promise<Sample> {
  let timesMs: number[] = [];
  await checkingOrigin(subject, async () => {
    timesMs = await offer(subject.call, settings.offeredPerS, settings.runMs);
    return timesMs.length;
  });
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
  await load(subject, settings, settings.warmMs * 0.9);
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
