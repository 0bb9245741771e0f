import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { accountIds, CHAIN_LEVELS, chainOf } from '../admission/chain.ts';
import { standingOffer, WITHDRAWN } from '../admission/permit.ts';
import { throttle } from '../admission/throttle.ts';
import { ACTIVE, rejectionFor } from '../admission/verdicts.ts';
import { namesOf, type Workload } from '../identity/workload.ts';
import type { Offer, PolicySource } from '../policy/model.ts';
import { describeExcess, isWithin } from '../policy/scope.ts';
import { MAX_DEPTH } from '../protocol/contract.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { accountOf, randomId, tagOf, tenantTag } from '../redis/ids.ts';
import { channels } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { type Book, offerInput } from './book.ts';
import { closeContract } from './close.ts';
import { type ContractRecord, eventNames, toContract, toHeld, type View } from './records.ts';
import type { Child, Held, Holder, Negotiation, Terms } from './service.ts';

const NEGOTIATE = loadScript('./negotiate.lua', import.meta.url);
const DELEGATE = loadScript('./delegate.lua', import.meta.url);
const RENEW = loadScript('./renew.lua', import.meta.url);

/** An announcement ends a wait at once. This is for one that was lost, or that named an account above the contract. */
const RECHECK_MS = 5000;

const NOT_FOUND = refuse('not_found', 'You have no contract with this id.');
const NOT_OFFERED = refuse('offer_not_available');

const actorOf = (holder: Holder): string => ('child' in holder ? holder.child : holder.workload);

function reaches(holder: Holder, { contract, ancestors, workload }: ContractRecord): boolean {
  return 'child' in holder
    ? holder.child === contract || ancestors.includes(holder.child)
    : holder.workload === workload;
}

export class Negotiator implements Negotiation {
  readonly #book: Book;
  readonly #store: Store;
  readonly #policy: PolicySource;
  readonly #recorder: Recorder;
  readonly #announcements = new EventEmitter().setMaxListeners(0);

  constructor(book: Book, store: Store, policy: PolicySource, recorder: Recorder) {
    this.#book = book;
    this.#store = store;
    this.#policy = policy;
    this.#recorder = recorder;
    store.subscribe(channels.changes, (id) => this.#announcements.emit(`contract ${id}`));
  }

  negotiate(workload: Workload, offer: string, purpose: string | undefined, terms: Terms): Promise<Held | Refusal> {
    return this.#noting('negotiate', workload, this.#negotiate(workload, offer, purpose, terms, false));
  }

  findOrNegotiate(workload: Workload, offer: string, purpose: string | undefined): Promise<Held | Refusal> {
    return this.#noting('negotiate', workload, this.#negotiate(workload, offer, purpose, {}, true));
  }

  delegate(holder: Holder, parent: string, child: Child, terms: Terms): Promise<Held | Refusal> {
    return this.#noting('delegate', holder, this.#delegate(holder, parent, child, terms), parent);
  }

  async status(holder: Holder, id: string): Promise<Held | Refusal> {
    const view = await this.#find(holder, id);
    return isRefusal(view) ? view : toHeld(view);
  }

  async awaitAnswer(holder: Holder, id: string, signal: AbortSignal): Promise<Held | Refusal> {
    for (;;) {
      const round = new AbortController();
      const options = { signal: AbortSignal.any([signal, round.signal]) };
      // Listening starts before the read, so an answer between the two is not missed.
      const announced = once(this.#announcements, `contract ${id}`, options).catch(() => {});
      try {
        const held = await this.status(holder, id);
        if (isRefusal(held) || held.contract.state !== 'pending' || signal.aborted) return held;
        const lapsesInMs = Date.parse(held.contract.expires_at) - this.#store.now();
        await Promise.race([
          announced,
          sleep(Math.min(RECHECK_MS, lapsesInMs + 1), undefined, options).catch(() => {}),
        ]);
      } finally {
        round.abort();
      }
    }
  }

  async authorizeToken(holder: Holder, id: string): Promise<Held | Refusal> {
    const used = await this.#noting('token', holder, this.#use(holder, id, 'tokens'), id);
    return isRefusal(used) ? used : toHeld(used.view);
  }

  renew(holder: Holder, id: string): Promise<Held | Refusal> {
    return this.#noting('renew', holder, this.#renew(holder, id), id);
  }

  async end(holder: Holder, id: string): Promise<Held | Refusal> {
    const found = await this.#find(holder, id);
    if (isRefusal(found)) return found;
    const author = { actor: actorOf(holder), reason: 'ended by its holder' };
    const view = await closeContract(this.#book, this.#recorder, found.record, 'ended', author);
    return isRefusal(view) ? view : toHeld(view);
  }

  async #negotiate(
    holder: Workload,
    name: string,
    purpose: string | undefined,
    terms: Terms,
    reuse: boolean,
  ): Promise<Held | Refusal> {
    const offer = this.#policy.current.offers.get(name);
    if (!offer?.isOpenTo(holder.issuer, holder.sub, holder.claims)) return NOT_OFFERED;
    if (terms.scope && !isWithin(terms.scope, offer.scope))
      return refuse('out_of_scope', `The scope is wider than the offer's: ${describeExcess(terms.scope, offer.scope)}`);
    const tag = tenantTag(holder.tenant);
    const [throttled] = await Promise.all([this.#throttle(holder.workload, 'negotiations'), this.#book.list(tag)]);
    if (throttled) return throttled;

    const ttlMs = Math.min(terms.ttlMs ?? offer.ttlMs, offer.ttlMs);
    const pendingMs = offer.approval === 'human' ? offer.approvalTimeoutMs : undefined;
    const record: ContractRecord = {
      contract: tag + randomId(),
      ancestors: [],
      workload: holder.workload,
      offer: name,
      scope: terms.scope ?? offer.scope,
      purpose: purpose ?? offer.purpose,
      createdAt: Math.floor(this.#store.now()),
      ttlMs: pendingMs && ttlMs,
    };
    const view = await this.#book.attempt<View>(NEGOTIATE, tag, {
      chain: chainOf(record).name,
      record: JSON.stringify(record),
      budget: terms.budget ?? {},
      offer: offerInput(offer),
      caps: this.#caps(),
      lifetimeMs: offer.maxLifetimeMs,
      ttlMs,
      pendingMs,
      reuse,
    });
    if (isRefusal(view)) return view;
    return view.record.contract === record.contract ? this.#announceNew(view) : toHeld(view);
  }

  async #delegate(holder: Holder, parentId: string, child: Child, terms: Terms): Promise<Held | Refusal> {
    const parent = await this.#use(holder, parentId, 'negotiations');
    if (isRefusal(parent)) return parent;
    const { ancestors, workload, offer, scope } = parent.view.record;
    if (ancestors.length >= MAX_DEPTH) return refuse('depth_exceeded');
    if (terms.scope && !isWithin(terms.scope, scope))
      return refuse('out_of_scope', `The scope is wider than the parent's: ${describeExcess(terms.scope, scope)}`);

    const id = randomId();
    const { tag, name: chain } = chainOf(parent.view.record);
    const record: ContractRecord = {
      contract: tag + id,
      ancestors: [...ancestors, parentId],
      workload,
      offer,
      scope: terms.scope ?? scope,
      purpose: child.purpose,
      name: child.name,
      createdAt: Math.floor(this.#store.now()),
    };
    const input = {
      chain,
      id,
      record: JSON.stringify(record),
      budget: terms.budget ?? {},
      ttlMs: terms.ttlMs,
      caps: this.#caps(),
    };
    await this.#book.list(tag);
    const view = await this.#book.attempt<View>(DELEGATE, tag, input);
    return isRefusal(view) ? view : this.#announceNew(view);
  }

  async #renew(holder: Holder, id: string): Promise<Held | Refusal> {
    const used = await this.#use(holder, id, 'negotiations');
    if (isRefusal(used)) return used;
    if (used.view.record.ancestors.length > 0) {
      return refuse('state_conflict', 'A child is not renewed by itself: it lasts while its root is renewed.');
    }
    const change = { event: 'contract_renewed', actor: actorOf(holder), reason: 'renewed by its holder' };
    const input = {
      id: accountOf(id),
      offer: offerInput(used.offer),
      oneAllowance: used.view.record.oneAllowance,
      change: JSON.stringify({ ...change, contract: id }),
    };
    const view = await this.#book.attempt<View>(RENEW, tagOf(id), input);
    if (isRefusal(view)) return view;
    const held = toHeld(view);
    if (view.standing.expiresAt > used.view.standing.expiresAt) {
      this.#recorder.change({ ...change, ...eventNames(view.record), expires_at: held.contract.expires_at });
    }
    return held;
  }

  /** Records a refusal. It names the contract only if that is the caller's own. */
  async #noting<T>(call: string, holder: Holder, outcome: Promise<T | Refusal>, id?: string): Promise<T | Refusal> {
    const result = await outcome;
    if (isRefusal(result)) {
      const names = 'child' in holder ? {} : { workload: holder.workload, tenant: holder.tenant };
      const contract = result === NOT_FOUND ? undefined : id;
      this.#recorder.change({
        event: 'call_refused',
        reason: result.refused,
        call,
        actor: actorOf(holder),
        ...names,
        contract,
      });
    }
    return result;
  }

  #announceNew(view: View): Held {
    const held = toHeld(view);
    const { state, purpose, budget, expires_at } = held.contract;
    this.#recorder.change({
      event: 'contract_created',
      reason: state,
      ...eventNames(view.record),
      purpose,
      budget,
      expires_at,
    });
    return held;
  }

  async #find(holder: Holder, id: string): Promise<View | Refusal> {
    const view = await this.#book.find(id);
    return view && reaches(holder, view.record) ? view : NOT_FOUND;
  }

  /** The holder's contract, if it is active, its offer still stands, and the call is within its rate. */
  async #use(
    holder: Holder,
    id: string,
    rate: 'negotiations' | 'tokens',
  ): Promise<{ view: View; offer: Offer } | Refusal> {
    const view = await this.#find(holder, id);
    if (isRefusal(view)) return view;
    const { record, standing } = view;
    if (standing.state !== ACTIVE) {
      return {
        ...rejectionFor(standing.state, standing.bannedUntil, standing.now),
        members: { state: toContract(view).state },
      };
    }
    const offer = standingOffer(this.#policy.current, record.offer, namesOf(record.workload).issuer);
    if (!offer) return WITHDRAWN;
    if (!('child' in holder) && !offer.isOpenTo(holder.issuer, holder.sub, holder.claims)) return NOT_OFFERED;
    return (await this.#throttle(record.workload, rate)) ?? { view, offer };
  }

  async #throttle(workload: string, rate: 'negotiations' | 'tokens'): Promise<Refusal | undefined> {
    const { limits } = this.#policy.current;
    const { tenant, subject } = namesOf(workload);
    const ids = {
      tenant: accountIds.tenant,
      subject: accountIds.subject(subject),
      workload: accountIds.workload(workload),
    };
    const buckets = CHAIN_LEVELS.map((level) => ({ id: `${rate}:${ids[level]}`, rate: limits[level][rate] }));
    const retryAfterMs = await throttle(this.#store, tenantTag(tenant), buckets);
    if (retryAfterMs === 0) return undefined;
    return {
      refused: 'rate_exceeded',
      detail: `The workload, its subject or its tenant is over its rate of ${rate}.`,
      retryAfterMs,
    };
  }

  #caps(): { contracts: number[]; pending: number[] } {
    const ceilings = CHAIN_LEVELS.map((level) => this.#policy.current.limits[level]);
    return { contracts: ceilings.map(({ contracts }) => contracts), pending: ceilings.map(({ pending }) => pending) };
  }
}
