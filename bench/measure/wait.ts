import { setTimeout as sleep } from 'node:timers/promises';

const LIMIT_MS = 30_000;

/** Fails, and does not hang, if `what` never happens. */
export function within<T>(what: string, promise: Promise<T>): Promise<T> {
  const late = sleep(LIMIT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`waited ${LIMIT_MS / 1000} s for ${what}`);
  });
  return Promise.race([promise, late]);
}

export async function until(what: string, isSo: () => boolean): Promise<void> {
  const deadline = performance.now() + LIMIT_MS;
  while (!isSo()) {
    if (performance.now() > deadline) throw new Error(`waited ${LIMIT_MS / 1000} s for ${what}`);
    await sleep(5);
  }
}
