import type { Rate } from '../policy/model.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';

const THROTTLE = loadScript('./throttle.lua', import.meta.url);

export interface Bucket {
  readonly id: string;
  readonly rate: Rate;
}

/** Counts one request in every bucket, or in none. Resolves to 0, or to the milliseconds until they all have room. */
export async function throttle(store: Store, tag: string, buckets: readonly Bucket[]): Promise<number> {
  const names = buckets.map(({ id }) => keys.bucket(tag, id));
  const rates = buckets.flatMap(({ rate }) => [rate.count, rate.periodMs]);
  return Number((await store.run(THROTTLE, names, rates)).toString());
}
