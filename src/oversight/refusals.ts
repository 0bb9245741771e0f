import type { Logger } from 'pino';
import { type Oversight, SELF } from '../contracts/service.ts';
import type { Offer, PolicySource } from '../policy/model.ts';
import { formatDuration } from '../policy/units.ts';
import type { Reason } from '../protocol/reasons.ts';
import { accountOf, tagOf } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import type { RequestFacts } from '../telemetry/event.ts';
import { Chore } from './chore.ts';

const COUNT_REFUSALS = loadScript('./count-refusals.lua', import.meta.url);

const FLUSH_MS = 250;
const PER_CALL = 64;
/** Contracts that cannot be in a storm wait their turn, so that refusals spread thin cost Redis little. */
const CALM_PER_FLUSH = 64;
const MAX_WAITING = 100_000;

/** Refusals that never count toward a storm. */
const BLAMELESS: ReadonlySet<string> = new Set<Reason>([
  // The site's trouble.
  'unavailable',
  'storage_exceeded',
  // Whoever found a token that they cannot use could otherwise have its contract revoked.
  'token_invalid',
  'token_expired',
  'proof_invalid',
  // There is nothing left to revoke.
  'contract_revoked',
  'contract_expired',
  'contract_inactive',
]);

interface Entry {
  readonly id: string;
  readonly reasons: Record<string, number>;
  storm?: NonNullable<Offer['revokeAfter']> & { strikes: number };
}

/** Each contract's refusals by reason, over all replicas. It revokes a contract that reaches its offer's limit. */
export class Refusals {
  readonly #store: Store;
  readonly #oversight: Pick<Oversight, 'revoke'>;
  readonly #policy: PolicySource;
  readonly #flush: Chore;
  /** Oldest first. */
  readonly #waiting = new Map<string, Entry>();
  #urgent: Entry[] = [];

  constructor(store: Store, oversight: Pick<Oversight, 'revoke'>, policy: PolicySource, log: Logger) {
    this.#store = store;
    this.#oversight = oversight;
    this.#policy = policy;
    this.#flush = new Chore('count refusals', log, () => this.#write());
  }

  count(reason: string, { contract: id, offer, shadow }: RequestFacts): void {
    if (id === undefined || shadow) return;
    const limit = BLAMELESS.has(reason) ? undefined : this.#policy.current.offers.get(offer ?? '')?.revokeAfter;
    let entry = this.#waiting.get(id);
    if (!entry) {
      if (!limit && this.#waiting.size >= MAX_WAITING) return;
      entry = { id, reasons: {} };
      this.#waiting.set(id, entry);
    }
    entry.reasons[reason] = (entry.reasons[reason] ?? 0) + 1;
    if (limit && entry.storm) entry.storm.strikes++;
    else if (limit) {
      entry.storm = { ...limit, strikes: 1 };
      this.#urgent.push(entry);
    }
    this.#flush.schedule(FLUSH_MS);
  }

  async of(id: string): Promise<Record<string, number>> {
    const json = await this.#store.client.hget(keys.refusals(tagOf(id)), accountOf(id));
    return json ? (JSON.parse(json) as Pick<Entry, 'reasons'>).reasons : {};
  }

  close(): Promise<void> {
    return this.#flush.finish();
  }

  /** Counts that Redis does not take are dropped: sent later, they would fall into the wrong window. */
  async #write(): Promise<void> {
    const entries = this.#urgent;
    this.#urgent = [];
    const most = entries.length + CALM_PER_FLUSH;
    for (const entry of this.#waiting.values()) if (!entry.storm && entries.push(entry) === most) break;

    const byTenant = new Map<string, Entry[]>();
    for (const entry of entries) {
      this.#waiting.delete(entry.id);
      const tag = tagOf(entry.id);
      if (!byTenant.get(tag)?.push(entry)) byTenant.set(tag, [entry]);
    }
    if (this.#waiting.size > 0) this.#flush.schedule(FLUSH_MS);
    await Promise.all([...byTenant].map(([tag, own]) => this.#writeTenant(tag, own)));
  }

  async #writeTenant(tag: string, entries: Entry[]): Promise<void> {
    while (entries.length > 0) {
      const some = entries.splice(0, PER_CALL);
      const input = some.map(({ id, reasons, storm }) => ({ account: accountOf(id), reasons, storm }));
      const totals = await this.#store.json<number[]>(COUNT_REFUSALS, [keys.records(tag), keys.refusals(tag)], input);
      for (const [index, { id, storm }] of some.entries()) {
        if (!storm || !totals[index]) continue;
        const span = formatDuration(storm.withinMs);
        const reason = `Retry storm: ${totals[index]} refusals within ${span}; the offer's limit is ${storm.refusals}`;
        // If another replica got there first, this is refused, which is as good.
        await this.#oversight.revoke(id, { actor: SELF, reason });
      }
    }
  }
}
