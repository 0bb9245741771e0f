// What operators see of the store: how full it is, and the keys whose outcome nobody knows.
import { Gauge, type Registry } from 'prom-client';
import { commit } from '../contracts/commit.ts';
import type { Author } from '../contracts/service.ts';
import type { PolicySource } from '../policy/model.ts';
import type { UnknownKey } from '../protocol/operator.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import { tenantTag } from '../redis/ids.ts';
import { keys, PUBLIC_TAG } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import { allTenants } from '../redis/tenants.ts';
import type { EventSink } from '../telemetry/event.ts';
import { type EntryName, entryKeys } from './entries.ts';

const FORGET = loadScript('./forget.lua', import.meta.url);
const USAGE = loadScript('./usage.lua', import.meta.url);

/** How many pools, or entries of one, are read at a time. */
const STEP = 128;
const HANDLE = /^([0-9a-z]{1,32})-([0-9a-f]{32})$/;
const NOT_FOUND = refuse('not_found', 'No key has this id. It may have expired, or been released.');
const notUnknown = (state: string): Refusal =>
  refuse('state_conflict', `The key is ${state}, so its outcome is not unknown.`);

/** The first line of an entry. See entries.lua. */
interface Entry {
  readonly done?: true;
  readonly abandoned?: true;
  readonly about: string;
  readonly claimedAt: number;
  readonly leaseEnd: number;
  readonly expiresAt: number;
}

const readEntry = (text: string): Entry => JSON.parse(text.slice(0, text.indexOf('\n')));

function describe({ tag, id }: EntryName, { about, claimedAt, expiresAt }: Entry): UnknownKey {
  const times = { started_at: new Date(claimedAt).toISOString(), expires_at: new Date(expiresAt).toISOString() };
  return { id: `${tag}-${id}`, ...JSON.parse(about), ...times };
}

export class Custody {
  readonly #store: Store;
  readonly #events: Pick<EventSink, 'change'>;

  constructor(store: Store, events: Pick<EventSink, 'change'>) {
    this.#store = store;
    this.#events = events;
  }

  /** Newest first. Without a tenant: of every tenant and the public pool. */
  async listUnknown(limit: number, tenant?: string): Promise<UnknownKey[]> {
    const tags = tenant === undefined ? [PUBLIC_TAG, ...(await allTenants(this.#store))] : [tenantTag(tenant)];
    const found = (await inSteps(tags, (tag) => this.#unknownIn(tag, limit))).flat();
    return found.sort((left, right) => right.started_at.localeCompare(left.started_at)).slice(0, limit);
  }

  /** Lets the key's next use run. */
  async release(handle: string, author: Author): Promise<UnknownKey | Refusal> {
    const [, tag, id] = HANDLE.exec(handle) ?? [];
    const seen = tag && id && (await this.#store.client.get(keys.entry(tag, id)));
    if (!seen) return NOT_FOUND;
    const entry = readEntry(seen);
    if (entry.done) return notUnknown('done');
    const released = describe({ tag, id }, entry);
    const { key, ...facts } = released;
    const terms = { id: handle, key, request_id: facts.request_id };
    const change = { event: 'idempotency_released', ...author, contract: facts.contract, name: facts.workload, terms };
    return commit(this.#store, {
      script: FORGET,
      tag,
      keys: entryKeys({ tag, id }),
      input: { id, change: JSON.stringify(change) },
      stream: keys.audit(tag),
      read: (reply) => (reply === 'released' ? released : reply === 'missing' ? NOT_FOUND : notUnknown(reply)),
      tell: () => this.#events.change({ event: change.event, ...author, ...facts }),
    });
  }

  /** Every replica reports the same figures, which are Redis's. While Redis is away it reports none. */
  report(policy: PolicySource, registry: Registry): void {
    let reading: Promise<{ public: number[]; tenants: number[] } | undefined> | undefined;
    const read = async (): Promise<{ public: number[]; tenants: number[] }> => {
      const bytes = await inSteps([PUBLIC_TAG, ...(await allTenants(this.#store))], (tag) => this.storedBytes(tag));
      return { public: bytes.slice(0, 1), tenants: bytes.slice(1) };
    };
    const gauge = (name: string, help: string, value: (bytes: number[], capBytes: number) => number): Gauge =>
      new Gauge({
        name,
        help,
        labelNames: ['pool'],
        registers: [registry],
        async collect(): Promise<void> {
          reading ??= read()
            .catch(() => undefined)
            .finally(() => {
              reading = undefined;
            });
          const pools = await reading;
          const { limits } = policy.current;
          this.reset();
          if (!pools) return;
          this.set({ pool: 'public' }, value(pools.public, limits.public.storedBytes));
          this.set({ pool: 'tenants' }, value(pools.tenants, limits.tenant.storedBytes));
        },
      });
    gauge('admitd_idempotency_stored_bytes', 'Bytes of idempotency keys and kept responses in Redis', (bytes) =>
      bytes.reduce((sum, each) => sum + each, 0),
    );
    gauge(
      'admitd_idempotency_stored_ratio',
      'Stored bytes over their cap, for the fullest tenant and the public pool',
      (bytes, cap) => bytes.reduce((most, each) => Math.max(most, each / Math.max(cap, 1)), 0),
    );
  }

  async storedBytes(tag: string): Promise<number> {
    return Number(await this.#store.run(USAGE, [keys.stored(tag)], []));
  }

  /** The index holds running keys too, because a claim whose replica dies becomes unknown without a write. */
  async #unknownIn(tag: string, limit: number): Promise<UnknownKey[]> {
    const { client } = this.#store;
    const found = new Map<string, UnknownKey>();
    for (let from = 0; found.size < limit; from += STEP) {
      const ids = await client.zrange(keys.unsettled(tag), String(from), String(from + STEP - 1), 'REV');
      const texts = ids.length > 0 ? await client.mget(ids.map((id) => keys.entry(tag, id))) : [];
      const now = this.#store.now(tag);
      for (const [index, id] of ids.entries()) {
        const entry = texts[index] && readEntry(texts[index]);
        if (entry && !entry.done && (entry.abandoned || entry.leaseEnd <= now))
          found.set(id, describe({ tag, id }, entry));
      }
      if (ids.length < STEP) break;
    }
    return [...found.values()];
  }
}

async function inSteps<T>(tags: readonly string[], read: (tag: string) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let from = 0; from < tags.length; from += STEP) {
    results.push(...(await Promise.all(tags.slice(from, from + STEP).map(read))));
  }
  return results;
}
