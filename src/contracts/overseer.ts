import { accountIds, NEVER } from '../admission/chain.ts';
import { standingOffer, WITHDRAWN } from '../admission/permit.ts';
import { namesOf, nameWorkload, partsOf } from '../identity/workload.ts';
import type { Issuer, Offer, PolicySource, Rate } from '../policy/model.ts';
import { isWithin } from '../policy/scope.ts';
import { budgetDocument } from '../policy/terms.ts';
import { formatDuration, formatRate } from '../policy/units.ts';
import type { Contract, ContractState } from '../protocol/contract.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { accountOf, isContractId, tagOf, tenantTag } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript, type Script } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import { allTenants } from '../redis/tenants.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { type Book, offerInput } from './book.ts';
import { closeContract } from './close.ts';
import { budgetIn, type ContractRecord, eventNames, timestamp, toContract, type View } from './records.ts';
import type { Author, Ban, BanInForce, Change, Oversight, Terms } from './service.ts';

const APPROVE = loadScript('./approve.lua', import.meta.url);
const AMEND = loadScript('./amend.lua', import.meta.url);
const BAN = loadScript('./ban.lua', import.meta.url);
const LIFT = loadScript('./lift.lua', import.meta.url);

const NOT_FOUND = refuse('not_found', 'No contract has this id.');
const NO_SLOTS = refuse('request_invalid', 'in_flight cannot work with --wiring authz, in which no slots are taken.');

/** What `impose` in bans.lua stores. */
interface BanEntry {
  readonly ban: Ban & Author;
  readonly since: number;
  readonly until: number;
}

const endOf = (until: number): string | undefined => (until < NEVER ? timestamp(until) : undefined);

const toBan = ({ ban, since, until }: BanEntry): BanInForce => ({
  ...ban,
  since: timestamp(since),
  until: endOf(until),
});

const toChange = (at: string | undefined, json: string | undefined): Change => ({
  time: timestamp(Number.parseInt(at ?? '', 10)),
  ...JSON.parse(json ?? ''),
});

function describeTerms({ scope, budget = {}, ttlMs }: Terms): Record<string, unknown> {
  const { inFlight, requests, mutations, rate } = budget;
  return {
    scope,
    in_flight: inFlight,
    requests,
    mutations,
    rate: rate && formatRate(rate),
    ttl: ttlMs && formatDuration(ttlMs),
  };
}

/** The audit holds an approver's terms as they were typed, so none may be more than the contract would get. */
function widerTerm({ scope, budget = {}, ttlMs = 0 }: Terms, view: View, offer: Offer): string | undefined {
  if (scope && !isWithin(scope, view.record.scope)) return 'the scope that was asked for';
  if (ttlMs > offer.maxLifetimeMs) return `the ttl, which can be ${formatDuration(offer.maxLifetimeMs)} at most`;
  const asked = budgetIn(view);
  const perMs = (rate?: Rate): number | undefined => rate && rate.count / rate.periodMs;
  const isWider = {
    in_flight: (budget.inFlight ?? 0) > (asked.inFlight ?? NEVER),
    requests: (budget.requests ?? 0) > asked.requests,
    mutations: (budget.mutations ?? 0) > asked.mutations,
    rate: (perMs(budget.rate) ?? 0) > (perMs(asked.rate) ?? NEVER),
  };
  const wider = Object.entries(budgetDocument(asked)).find(([name]) => isWider[name as keyof typeof isWider]);
  return wider && `${wider[0]}, which can be ${wider[1]} at most`;
}

function accountUnder({ level, name, offer }: Ban): string {
  if (level === 'tenant') return accountIds.tenant;
  return offer === undefined ? accountIds[level](name) : accountIds.draw(name, offer);
}

/** The name of the chain that ends at the banned account. */
function chainDownTo(ban: Ban): string {
  if (ban.level === 'tenant') return '';
  const above = ban.level === 'workload' ? accountIds.subject(namesOf(ban.name).subject) : '';
  return above + (ban.offer === undefined ? '' : accountIds.workload(ban.name)) + accountUnder(ban);
}

function checkBan({ level, name, offer }: Ban): Refusal | undefined {
  const names = namesOf(name);
  const fits = /^[!-~]+$/.test(name) && names[level] === name && (level === 'tenant' || names.tenant !== name);
  if (!fits)
    return refuse(
      'request_invalid',
      `That is not a ${level}'s name. Names read issuer[:tenant]/sub[#task], as contracts show them.`,
    );
  if (offer !== undefined && level !== 'workload')
    return refuse('request_invalid', "Only a workload's ban can name an offer.");
  return undefined;
}

/** A ban on a name that nobody can have would seem to work and stop nothing. */
function checkName({ level, name }: Ban, issuer: Issuer): Refusal | undefined {
  const nameAs = (sub: string, tenant: string, task: string): string =>
    nameWorkload(issuer.name, sub, { tenant: issuer.tenantClaim && tenant, task: issuer.taskClaim && task })[level];
  const { sub, tenant, task } = partsOf(name);
  if (nameAs(sub || 'SUB', tenant || 'TENANT', task || 'TASK') === name) return undefined;
  const form = nameAs('SUB', 'TENANT', 'TASK');
  return refuse(
    'request_invalid',
    `No ${level} can have that name: this issuer's read ${form}. Copy it from a contract.`,
  );
}

export class Overseer implements Oversight {
  readonly #book: Book;
  readonly #store: Store;
  readonly #policy: PolicySource;
  readonly #recorder: Recorder;

  constructor(book: Book, store: Store, policy: PolicySource, recorder: Recorder) {
    this.#book = book;
    this.#store = store;
    this.#policy = policy;
    this.#recorder = recorder;
  }

  async read(ids: readonly string[]): Promise<Contract[]> {
    return (await this.#book.findAll(ids)).map(toContract);
  }

  async history(id: string): Promise<Change[]> {
    const text = isContractId(id) ? await this.#store.client.hget(keys.records(tagOf(id)), `h${accountOf(id)}`) : null;
    return (text?.split('\n').slice(0, -1) ?? []).map((line) => toChange(line, line.slice(line.indexOf(' '))));
  }

  async approve(id: string, author: Author, terms: Terms): Promise<Contract | Refusal> {
    const view = await this.#findIn('pending', id);
    if (isRefusal(view)) return view;
    const { ttlMs: askedMs = 0, ...record } = view.record;
    const offer = standingOffer(this.#policy.current, record.offer, namesOf(record.workload).issuer);
    if (!offer) return WITHDRAWN;
    const wider = widerTerm(terms, view, offer);
    if (wider) return refuse('request_invalid', `An approval can only narrow ${wider}.`);
    // Renewal must not undo the approver's limit.
    const lifetimeMs = terms.ttlMs ?? offer.maxLifetimeMs;
    const oneAllowance = lifetimeMs <= offer.ttlMs || undefined;
    return this.#setTerms(APPROVE, 'contract_approved', record, author, terms, {
      record: JSON.stringify({ ...record, scope: terms.scope ?? record.scope, oneAllowance }),
      offer: offerInput(offer),
      ttlMs: Math.min(terms.ttlMs ?? askedMs, askedMs),
      lifetimeMs,
    });
  }

  async amend(id: string, author: Author, terms: Omit<Terms, 'scope'>): Promise<Contract | Refusal> {
    const view = await this.#findIn('active', id);
    return isRefusal(view)
      ? view
      : this.#setTerms(AMEND, 'contract_amended', view.record, author, terms, { ttlMs: terms.ttlMs });
  }

  async deny(id: string, author: Author): Promise<Contract | Refusal> {
    const found = await this.#findIn('pending', id);
    const view = isRefusal(found)
      ? found
      : await closeContract(this.#book, this.#recorder, found.record, 'denied', author);
    return isRefusal(view) ? view : toContract(view);
  }

  async revoke(id: string, author: Author): Promise<Contract | Refusal> {
    const found = await this.#book.find(id);
    if (!found) return NOT_FOUND;
    const { workload, offer } = found.record;
    const ban = JSON.stringify({ level: 'workload', name: workload, offer, ...author });
    const banMs = this.#policy.current.offers.get(offer)?.ttlMs ?? 0;
    const view = await closeContract(this.#book, this.#recorder, found.record, 'revoked', author, { ban, banMs });
    return isRefusal(view) ? view : toContract(view);
  }

  async ban(ban: Ban, author: Author, forMs?: number): Promise<BanInForce | Refusal> {
    const { issuer, tenant } = namesOf(ban.name);
    const { issuers, offers } = this.#policy.current;
    const known = issuers.get(issuer);
    const invalid = checkBan(ban) ?? (known && checkName(ban, known));
    if (invalid) return invalid;
    if (!known) return refuse('request_invalid', `The name starts with "${issuer}", which is no issuer in the policy.`);
    if (ban.offer !== undefined && !offers.has(ban.offer))
      return refuse('request_invalid', 'The policy has no such offer.');

    const tag = tenantTag(tenant);
    const change = { event: 'ban_imposed', ...author, ...ban };
    await this.#book.list(tag);
    const untilAt = forMs ? Math.floor(this.#store.now(tag)) + forMs : NEVER;
    const input = {
      id: accountUnder(ban),
      chain: chainDownTo(ban),
      ban: JSON.stringify({ ...ban, ...author }),
      change: JSON.stringify(change),
      untilAt,
    };
    const tell = (): void => this.#recorder.change({ ...change, tenant, until: endOf(untilAt) });
    const entry = await this.#book.commit<BanEntry>(BAN, tag, input, tell);
    return isRefusal(entry) ? entry : toBan(entry);
  }

  async lift(ban: Ban, author: Author): Promise<Ban | Refusal> {
    const invalid = checkBan(ban);
    if (invalid) return invalid;
    // A workload's bans include those that revocations left on its offers.
    const offers = ban.level === 'workload' && ban.offer === undefined ? [...this.#policy.current.offers.keys()] : [];
    const ids = [accountUnder(ban), ...offers.map((offer) => accountUnder({ ...ban, offer }))];
    const { tenant } = namesOf(ban.name);
    const change = { event: 'ban_lifted', ...author, ...ban };
    const tell = (): void => this.#recorder.change({ ...change, tenant });
    const lifted = await this.#book.commit(LIFT, tenantTag(tenant), { ids, change: JSON.stringify(change) }, tell);
    return isRefusal(lifted) ? lifted : ban;
  }

  async bans(): Promise<BanInForce[]> {
    const { client } = this.#store;
    const tags = await allTenants(this.#store);
    const stored = await Promise.all(tags.map((tag) => client.hvals(keys.bans(tag))));
    const entries = stored.flat().map((json) => JSON.parse(json) as BanEntry);
    return entries
      .filter(({ until }) => until > this.#store.now())
      .sort((a, b) => b.since - a.since)
      .map(toBan);
  }

  async #findIn(state: ContractState, id: string): Promise<View | Refusal> {
    const view = await this.#book.find(id);
    if (!view) return NOT_FOUND;
    const actual = toContract(view).state;
    return actual === state ? view : refuse('state_conflict', `The contract is ${actual}, not ${state}.`);
  }

  async #setTerms(
    script: Script,
    event: string,
    record: ContractRecord,
    author: Author,
    terms: Terms,
    more: object,
  ): Promise<Contract | Refusal> {
    if (terms.budget?.inFlight && this.#policy.current.limits.workload.inFlight === undefined) return NO_SLOTS;
    const id = record.contract;
    const change = { event, ...author, terms: describeTerms(terms) };
    const input = {
      id: accountOf(id),
      budget: terms.budget ?? {},
      change: JSON.stringify({ ...change, contract: id }),
      ...more,
    };
    const tell = (): void => this.#recorder.change({ ...change, ...eventNames(record) });
    const view = await this.#book.commit<View>(script, tagOf(id), input, tell);
    return isRefusal(view) ? view : toContract(view);
  }
}
