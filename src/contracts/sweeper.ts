import { setTimeout as sleep } from 'node:timers/promises';
import type { Counter } from 'prom-client';
import type { PolicySource } from '../policy/model.ts';
import { DAY_MS } from '../policy/units.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import type { Book } from './book.ts';
import { type ContractRecord, eventNames } from './records.ts';

const SWEEP = loadScript('./sweep.lua', import.meta.url);
const UNLIST = loadScript('./unlist.lua', import.meta.url);

const INTERVAL_MS = 1000;
const TENANTS_A_ROUND = 64;
/** So that one tenant's backlog does not keep the sweep from the others. */
const STEPS_A_ROUND = 128;
/** How long a contract that is over stays on record. A tenant keeps no more of them than it may have live ones. */
const RETENTION_MS = DAY_MS;
const UNLIST_AFTER_MS = 60_000;

interface Swept {
  readonly lapsed: number;
  readonly expired: readonly ContractRecord[];
  readonly more: boolean;
  readonly empty: boolean;
}

export interface SweeperParts {
  readonly book: Book;
  readonly store: Store;
  readonly policy: PolicySource;
  readonly recorder: Recorder;
  readonly lapsed: Counter;
}

/** One bounded step for one tenant. Resolves to whether there is more to do. */
export async function sweepTenant(
  { book, store, policy, recorder, lapsed }: SweeperParts,
  tag: string,
  retentionMs = RETENTION_MS,
): Promise<boolean> {
  const swept = await book.run<Swept>(SWEEP, tag, { retentionMs, keep: policy.current.limits.tenant.contracts });
  lapsed.inc(swept.lapsed);
  for (const record of swept.expired) {
    recorder.change({
      event: 'contract_expired',
      reason: record.ttlMs ? 'unanswered' : 'expired',
      ...eventNames(record),
    });
  }
  // Idempotency keys can outlive every contract, and are found through the same list.
  const isUnused = swept.empty && !(await store.client.exists(keys.stored(tag)));
  if (isUnused) await store.run(UNLIST, [keys.tenants], [tag, UNLIST_AFTER_MS]);
  return swept.more;
}

/** Goes round the tenants until `signal` aborts. Every replica does so: each step is atomic, so they share the work. */
export async function sweepForever(parts: SweeperParts, signal: AbortSignal): Promise<void> {
  const sweepAll = async (tag: string): Promise<void> => {
    for (let step = 0; step < STEPS_A_ROUND && (await sweepTenant(parts, tag)); step++);
  };
  let cursor = '0';
  while (await sleep(INTERVAL_MS, true, { signal }).catch(() => false)) {
    await parts.book.relist();
    // The store logs an outage, and the next round makes up for this one.
    const [next, listed] = await parts.store.client
      .zscan(keys.tenants, cursor, 'COUNT', TENANTS_A_ROUND)
      .catch(() => [cursor, [] as string[]] as const);
    cursor = next;
    await Promise.allSettled(listed.filter((_, index) => index % 2 === 0).map(sweepAll));
  }
}
