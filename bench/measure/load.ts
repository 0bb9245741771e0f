import { setTimeout as sleep } from 'node:timers/promises';

/** Makes one request, and rejects unless the answer is the right one. */
export type Call = () => Promise<unknown>;

/** Keeps `concurrency` requests open for about a time, and gives the number made. */
export type Flood = (concurrency: number, durationMs: number) => Promise<number>;

async function repeatWhile(more: () => boolean, call: Call, concurrency: number): Promise<void> {
  let failed = false;
  const work = async (): Promise<void> => {
    while (!failed && more()) await call();
  };
  try {
    await Promise.all(Array.from({ length: concurrency }, work));
  } finally {
    failed = true;
  }
}

/** Keeps `concurrency` calls open for a time, and gives the number made. */
export async function saturate(call: Call, concurrency: number, durationMs: number): Promise<number> {
  const end = performance.now() + durationMs;
  let count = 0;
  await repeatWhile(() => performance.now() < end && ++count > 0, call, concurrency);
  return count;
}

/** Makes `count` things, `concurrency` at a time. */
export async function makeMany<T>(count: number, concurrency: number, make: (index: number) => Promise<T>) {
  const made = new Array<T>(count);
  let next = 0;
  const makeNext = async (): Promise<void> => {
    const index = next++;
    made[index] = await make(index);
  };
  await repeatWhile(() => next < count, makeNext, concurrency);
  return made;
}

export async function timeMs(call: Call): Promise<number> {
  const start = performance.now();
  await call();
  return performance.now() - start;
}

/** Starts calls on schedule, answered or not, so that a stall shows in every call it delays. Gives their times. */
export async function offer(call: Call, perS: number, durationMs: number): Promise<number[]> {
  const total = Math.ceil((perS * durationMs) / 1000);
  const start = performance.now();
  const times: Promise<number>[] = [];
  let failed = false;
  const fail = (): void => {
    failed = true;
  };
  while (times.length < total && !failed) {
    const due = Math.min(total, ((performance.now() - start) * perS) / 1000);
    while (times.length < due) {
      const time = timeMs(call);
      time.catch(fail);
      times.push(time);
    }
    await sleep(1);
  }
  return Promise.all(times);
}

/** Gives the items one after another, for ever. */
export function cycle<T>(items: readonly T[]): () => T {
  let next = 0;
  return () => items[next++ % items.length]!;
}
