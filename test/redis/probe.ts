import { pino } from 'pino';
import { Registry } from 'prom-client';
import { openStore, type RedisFlags } from '../../src/cli/redis-options.ts';
import { loadScript } from '../../src/redis/script.ts';
import type { RunOptions } from '../../src/redis/store.ts';

const COUNT = loadScript('./count.lua', import.meta.url);
const GATE = loadScript('./gate.lua', import.meta.url);
const DRAIN = loadScript('./drain.lua', import.meta.url);

export const counterKey = (tag: string, name = 'count') => `admitd:test:{${tag}}:${name}`;

/** A store, with scripts that count their own runs. */
export async function openProbe(flags: RedisFlags, lines: string[] = []) {
  const registry = new Registry();
  const store = await openStore(flags, pino({}, { write: (line) => lines.push(line) }), registry);
  return {
    store,
    registry,
    logged: () => lines.join(''),
    count: async (tag: string, options?: RunOptions) => Number(await store.run(COUNT, [counterKey(tag)], [], options)),
    gate: async (tag: string) => `${await store.run(GATE, [counterKey(tag)], [])}`,
    drain: async (tag: string, options?: RunOptions) =>
      Number(await store.run(DRAIN, [counterKey(tag), counterKey(tag, 'drained')], [], options)),
  };
}

/** Whether the promise is rejected before the event loop turns, which is to say without waiting for anything. */
export const failsAtOnce = (promise: Promise<unknown>) =>
  Promise.race([
    promise.then(
      () => false,
      () => true,
    ),
    new Promise((resolve) => setImmediate(resolve, false)),
  ]);
