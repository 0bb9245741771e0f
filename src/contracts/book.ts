import { ceilingsOf, drawLimits, NEVER } from '../admission/chain.ts';
import type { Offer, PolicySource } from '../policy/model.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import { accountOf, isContractId, tagOf } from '../redis/ids.ts';
import { channels, keys } from '../redis/keys.ts';
import { loadScript, type Script } from '../redis/script.ts';
import type { RunOptions, Store } from '../redis/store.ts';
import type { View } from './records.ts';

const READ = loadScript('./read.lua', import.meta.url);

/** Few enough that a read does not hold up decisions. */
const READ_STEP = 25;

/** In the order in which records.lua takes them. */
const KEYS = [
  keys.accounts,
  keys.leases,
  keys.records,
  keys.created,
  keys.pending,
  keys.children,
  keys.due,
  keys.retired,
  keys.bans,
  keys.audit,
  keys.refusals,
];

/** What `refusal` in records.lua returns. */
interface Declined {
  readonly refused: keyof typeof DECLINED;
  readonly at?: number;
}

const DECLINED = {
  banned: refuse(
    'contract_revoked',
    'The site has banned this workload, or revoked its last contract under this offer.',
  ),
  live_contracts: refuse(
    'contracts_exceeded',
    'The workload, its subject or its tenant has all the live contracts it may.',
  ),
  pending_contracts: refuse(
    'contracts_exceeded',
    'The workload, its subject or its tenant has all the pending contracts it may.',
  ),
  lifetime: refuse('lifetime_exhausted'),
  state_changed: refuse('state_conflict'),
};

/** An offer as terms.lua takes it. */
export const offerInput = (offer: Offer): object => ({
  ttlMs: offer.ttlMs,
  budget: offer.budget,
  limits: drawLimits(offer),
});

/** Runs the contract scripts, each against one tenant's keys. */
export class Book {
  readonly #store: Store;
  readonly #policy: PolicySource;

  constructor(store: Store, policy: PolicySource) {
    this.#store = store;
    this.#policy = policy;
  }

  run<Result>(script: Script, tag: string, input: object, options?: RunOptions): Promise<Result> {
    const common = { tag, channel: channels.changes, ceilings: ceilingsOf(this.#policy.current.limits) };
    const names = KEYS.map((key) => key(tag));
    return this.#store.json<Result>(script, names, { ...common, ...input }, options);
  }

  /** For a script that may decline. */
  async attempt<Result extends object>(
    script: Script,
    tag: string,
    input: object,
    options?: RunOptions,
  ): Promise<Result | Refusal> {
    const result = await this.run<Result | Declined>(script, tag, input, options);
    if (!('refused' in result)) return result;
    return { ...DECLINED[result.refused], renewableAt: result.at && result.at < NEVER ? result.at : undefined };
  }

  /** Puts a tenant on the list that the sweep and the operator's views go by. Call it before the tenant's first write. */
  async list(tag: string): Promise<void> {
    await this.#store.client.zadd(keys.tenants, Math.floor(this.#store.now()), tag);
  }

  async find(id: string): Promise<View | undefined> {
    if (!isContractId(id)) return undefined;
    return (await this.run<View[]>(READ, tagOf(id), { ids: [accountOf(id)] }))[0];
  }

  /** In the order asked, leaving out ids that name no contract. */
  async findAll(ids: readonly string[]): Promise<View[]> {
    const byTag = new Map<string, string[]>();
    for (const id of ids.filter(isContractId)) {
      const accounts = byTag.get(tagOf(id)) ?? [];
      accounts.push(accountOf(id));
      byTag.set(tagOf(id), accounts);
    }
    const found = new Map<string, View>();
    const readTenant = async ([tag, accounts]: [string, string[]]): Promise<void> => {
      for (let from = 0; from < accounts.length; from += READ_STEP) {
        const views = await this.run<View[]>(READ, tag, { ids: accounts.slice(from, from + READ_STEP) });
        for (const view of views) found.set(view.record.contract, view);
      }
    };
    await Promise.all([...byTag].map(readTenant));
    return ids.flatMap((id) => found.get(id) ?? []);
  }
}
