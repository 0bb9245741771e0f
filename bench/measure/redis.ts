import type { Redis } from 'ioredis';
import type { Sample } from './figures.ts';
import { type Call, timeMs } from './load.ts';

export const ELAPSED_MS = 'elapsed ms';
export const LONGEST_CALL_MS = 'longest Redis call ms';

export async function usedBytes(redis: Redis): Promise<number> {
  return Number(/^used_memory:(\d+)/m.exec(await redis.info('memory'))![1]);
}

/** Times one call, and finds in SLOWLOG the longest time for which it kept decisions waiting. */
export async function timeWithSlowlog(redis: Redis, call: Call): Promise<Sample> {
  await redis.config('SET', 'slowlog-log-slower-than', 20, 'slowlog-max-len', 100_000);
  await redis.slowlog('RESET');
  const elapsedMs = await timeMs(call);
  const entries = (await redis.slowlog('GET', -1)) as [id: number, time: number, us: number, command: string[]][];
  await redis.config('SET', 'slowlog-log-slower-than', -1);
  const longestUs = entries.reduce((most, [, , us, [name]]) => (name === 'slowlog' ? most : Math.max(most, us)), 0);
  return { [ELAPSED_MS]: elapsedMs, [LONGEST_CALL_MS]: longestUs / 1000 };
}
