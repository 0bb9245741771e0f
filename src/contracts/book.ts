import { ceilingsOf, drawLimits, NEVER } from '../admission/chain.ts';
import type { Offer, PolicySource } from '../policy/model.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { accountOf, isContractId, tagOf } from '../redis/ids.ts';
import { channels, keys } from '../redis/keys.ts';
import { loadScript, type Script } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import { commit } from './commit.ts';
import type { View } from './records.ts';

const READ = loadScript('./read.lua', import.meta.url);
const LIST = loadScript('./list.lua', import.meta.url);

/** Few enough that a read does not hold up decisions. */
const READ_STEP = 25;

/** In the order in which records.lua takes them. */
const KEYS = [
  keys.accounts,
  keys.leases,
  keys.records,
  keys.created,
  keys.pending,
  keys.live,
  keys.due,
  keys.retired,
  keys.bans,
  keys.audit,
  keys.refusals,
  keys.notices,
  keys.ownAudit,
];

const keysOf = (tag: string): string[] => KEYS.map((key) => key(tag));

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
  not_banned: refuse('not_found', 'No ban is in force on this name.'),
  state_changed: refuse('state_conflict'),
};

function orRefusal<Result>(result: Result | Declined): Result | Refusal {
  if (!isRefusal(result)) return result as Result;
  const { refused, at } = result as Declined;
  return { ...DECLINED[refused], renewableAt: at && at < NEVER ? at : undefined };
}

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
  readonly #unlisted = new Set<string>();

  constructor(store: Store, policy: PolicySource) {
    this.#store = store;
    this.#policy = policy;
  }

  run<Result>(script: Script, tag: string, input: object): Promise<Result> {
    return this.#store.json<Result>(script, keysOf(tag), this.#withCommon(tag, input));
  }

  /** For a script that may decline. */
  async attempt<Result>(script: Script, tag: string, input: object): Promise<Result | Refusal> {
    return orRefusal(await this.run<Result | Declined>(script, tag, input));
  }

  /** For an operator's change, or with `bySelf` one of admitd's own. `tell` records its event. */
  commit<Result extends object>(
    script: Script,
    tag: string,
    input: Record<string, unknown>,
    tell: () => void,
  ): Promise<Result | Refusal> {
    return commit<Result>(this.#store, {
      script,
      tag,
      keys: keysOf(tag),
      input: this.#withCommon(tag, input),
      stream: input.bySelf ? keys.ownAudit(tag) : keys.audit(tag),
      read: (reply) => orRefusal<Result>(JSON.parse(reply)),
      tell,
    });
  }

  /**
   * Puts a tenant on the list that the sweep and the operator's views go by. Call it before the tenant's first write.
   * It never rejects: the list is on one shard of a cluster, whose loss must not stop the tenants of the others.
   */
  async list(tag: string): Promise<void> {
    await this.#store.run(LIST, [keys.tenants], [tag]).then(
      () => this.#unlisted.delete(tag),
      () => this.#unlisted.add(tag),
    );
  }

  /** Lists the tenants that could not be listed at the time. */
  async relist(): Promise<void> {
    for (const tag of this.#unlisted) {
      await this.list(tag);
      if (this.#unlisted.has(tag)) return;
    }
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

  #withCommon(tag: string, input: object): object {
    return { tag, channel: channels.changes, ceilings: ceilingsOf(this.#policy.current.limits), ...input };
  }
}
