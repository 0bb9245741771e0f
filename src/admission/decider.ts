import type { Proofs } from '../identity/dpop.ts';
import type { Seals } from '../identity/seal.ts';
import type { Policy, PolicySource, Rules, Target } from '../policy/model.ts';
import { originFor } from '../policy/origin.ts';
import { readTarget } from '../policy/target.ts';
import type { OperationClass } from '../protocol/contract.ts';
import { HEADERS } from '../protocol/names.ts';
import { type Audience, corsHeaders } from '../protocol/problem.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import type { Store } from '../redis/store.ts';
import type { RequestFacts } from '../telemetry/event.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { AnonymousAllowance } from './anonymous.ts';
import { answerFor } from './answers.ts';
import { type Bearer, type Bearers, credentialOf, tokenOf } from './bearers.ts';
import type { Brake } from './brake.ts';
import { answerPreflight } from './cors.ts';
import {
  type BodyStage,
  type Candidate,
  type Decision,
  type HeaderList,
  isAnswer,
  type Pass,
  type Ticket,
} from './decision.ts';
import { forgedHeaders, identityHeaders, privateHeaders, rateLimitHeaders } from './headers.ts';
import { chargeFor, type Ledger, NO_CHARGE, newLease } from './ledger.ts';
import { classOf, isListening, permit, standingOffer, WITHDRAWN } from './permit.ts';

export interface DeciderParts {
  readonly policy: PolicySource;
  readonly bearers: Bearers;
  readonly proofs: Proofs;
  readonly seals: Seals;
  readonly ledger: Ledger;
  readonly store: Store;
  readonly stages: readonly BodyStage[];
  readonly recorder: Recorder;
  readonly brake: Brake;
  /** False where no stream follows to hold a slot. */
  readonly takesSlots: boolean;
}

/** What is known of a request so far, for its event. */
type Facts = { -readonly [Name in keyof RequestFacts]: RequestFacts[Name] };

const NO_TOKEN = refuse('token_missing');
const EXPIRED = refuse('token_expired');
const UNAVAILABLE = refuse('unavailable');
const NONE: HeaderList = [];
const NO_CORS: Record<string, string> = {};
/** Longer than any that can be admitted, so only a refusal's event is ever cut short. */
const MAX_FACT_LENGTH = 8192;

/** Decides requests. Every way in, ext_authz or ext_proc, comes through `decide`. */
export class Decider {
  readonly #parts: DeciderParts;
  #anonymous: AnonymousAllowance;

  constructor(parts: DeciderParts) {
    this.#parts = parts;
    this.#anonymous = new AnonymousAllowance(parts.store, parts.policy.current.anonymous);
    parts.policy.onChange(({ anonymous }) => {
      this.#anonymous = new AnonymousAllowance(parts.store, anonymous);
    });
  }

  /** Never rejects: a fault is the refusal `unavailable`. */
  decide(request: EdgeRequest): Promise<Decision> {
    const seal = request.headers[HEADERS.relay];
    const isRelayed = seal !== undefined && request.headers[HEADERS.idempotencyKey] !== undefined;
    return isRelayed ? this.#decideRelayed(seal, request) : this.#decide(request);
  }

  /** Decides a write that comes from the relay as if it came from its client, and has the origin see it so. */
  async #decideRelayed(seal: string, request: EdgeRequest): Promise<Decision> {
    const unsealed = this.#parts.seals.open(seal, request);
    if (isRefusal(unsealed)) return this.#decide(request, unsealed);
    const decision = await this.#decide(unsealed.request);
    if (isAnswer(decision)) return decision;
    const setHeaders = [...decision.setHeaders, ...unsealed.setHeaders];
    return { ...decision, setHeaders, removeHeaders: [...decision.removeHeaders, ...unsealed.removeHeaders] };
  }

  async #decide(request: EdgeRequest, forgery?: Refusal): Promise<Decision> {
    const { recorder, brake } = this.#parts;
    const policy = this.#parts.policy.current;
    const startedAt = performance.now();
    const target = forgery ?? readTarget(request, policy);
    const rules = isRefusal(target) ? undefined : policy.rulesFor(target);
    const facts = factsOf(request, rules?.shadow ?? policy.shadow, rules && classOf(rules, target as Target));

    if (request.method === 'OPTIONS' && rules?.access === 'contract' && !rules.shadow) {
      const preflight = answerPreflight(request.method, audienceOf(policy, request));
      if (preflight) {
        recorder.count('preflight', facts);
        return preflight;
      }
    }

    let outcome: Pass | Refusal;
    try {
      outcome = isRefusal(target) ? target : await this.#admit(request, target, rules as Rules, facts);
    } catch (error) {
      recorder.fault(error);
      outcome = UNAVAILABLE;
    }
    recorder.took(performance.now() - startedAt);
    if (!isRefusal(outcome)) {
      brake.passed(facts);
      return outcome;
    }

    recorder.refused(outcome, facts);
    if (facts.shadow) return plainPass(request);
    // An outage is not the client's doing.
    const delay = outcome.refused === 'unavailable' ? undefined : brake.refused(facts);
    if (delay) await delay;
    return answerFor(outcome, audienceOf(policy, request));
  }

  /** The agent API does its own checking, but only the edge knows the client's certificate. */
  passToAgentApi({ headers, principal }: EdgeRequest): Pass {
    const setHeaders: HeaderList = principal?.startsWith('spiffe://') ? [[HEADERS.peer, principal]] : NONE;
    return { setHeaders, removeHeaders: forgedHeaders(headers, setHeaders), responseHeaders: NONE };
  }

  /** Undoes a pass that the edge never got, so that it costs nothing. */
  abandon({ ticket, charge = NO_CHARGE }: Pass): void {
    if (!ticket?.slot) return;
    // In shadow the edge lets a request through without an answer, so its charge stands.
    const refund = ticket.facts.shadow ? undefined : { ...charge, at: ticket.slot.heldAt };
    this.#parts.ledger.release(ticket.slot, refund).catch(() => {});
  }

  #admit(request: EdgeRequest, target: Target, rules: Rules, facts: Facts): Promise<Pass | Refusal> {
    const open = rules.access === 'public' || rules.access === 'bypass';
    const credential = open ? undefined : credentialOf(request.headers);
    if (credential !== undefined) return this.#admitBearer(request, target, rules, facts, credential);
    return this.#admitStranger({ request, target, rules }, facts);
  }

  async #admitBearer(
    request: EdgeRequest,
    target: Target,
    rules: Rules,
    facts: Facts,
    credential: string,
  ): Promise<Pass | Refusal> {
    const { bearers, proofs, ledger, recorder, takesSlots } = this.#parts;
    const policy = this.#parts.policy.current;

    const bearer = bearers.recall(credential) ?? (await bearers.verify(credential));
    if (isRefusal(bearer)) return bearer;
    const { grant } = bearer;
    if (Date.now() >= grant.expiresAt) {
      nameBearer(facts, bearer);
      return EXPIRED;
    }
    // A live token's request is the contract's, in events and in its count of refusals, only once its sender has proved the key.
    const unproven =
      grant.binding && (await proofs.checkBinding(grant.binding, request, tokenOf(credential), bearer.chain.tag));
    if (unproven) return unproven;
    nameBearer(facts, bearer);

    const offer = standingOffer(policy, grant.offer, bearer.issuer);
    const barred = bearer.over ?? (offer ? permit(offer, grant, target, rules) : WITHDRAWN);
    if (barred) return barred;

    const deferring = this.#defer({ request, target, rules, bearer });
    const deferred = deferring && (await deferring);
    if (isRefusal(deferred)) return deferred;

    const operation = classOf(rules, target);
    const listens = isListening(rules, target, request.headers);
    const lease = newLease(bearer.chain, takesSlots ? (listens ? 'listening' : 'working') : 'none');
    const charge = deferred ? NO_CHARGE : chargeFor(rules.cost, operation);
    let ruling = await ledger.admit(lease, charge);
    if (isRefusal(ruling) && ruling.refused === 'in_flight_exceeded')
      ruling = await ledger.awaitSlot(lease, charge, ruling);
    if (isRefusal(ruling)) {
      if (ruling.terminal) bearer.over = ruling;
      return ruling;
    }

    if (!deferred) recorder.allowed('within_contract', facts);
    const setHeaders = identityHeaders(bearer, operation);
    const slot = { tag: lease.tag, lease: lease.lease, heldAt: ruling.at, expiresAt: ruling.expiresAt };
    const { origin } = request.headers;
    const { vary, ...cors } = origin === undefined ? NO_CORS : corsHeaders(audienceOf(policy, request));
    const isReportedLater = deferred && this.#parts.stages.find(({ name }) => name === deferred.stage)?.setsRateLimit;
    const limits = isReportedLater ? NONE : rateLimitHeaders(ruling);
    return {
      setHeaders,
      removeHeaders: privateHeaders(request.headers, setHeaders, bearer),
      responseHeaders: vary ? [...limits, ['vary', vary]] : limits,
      responseDefaults: vary ? Object.entries(cors) : undefined,
      ticket: takesSlots ? { facts, origin, slot, deferred } : undefined,
      charge,
    };
  }

  async #admitStranger(candidate: Candidate, facts: Facts): Promise<Pass | Refusal> {
    const { recorder, policy } = this.#parts;
    const { request, rules } = candidate;
    if (rules.access === 'contract') return NO_TOKEN;

    const deferred = await this.#defer(candidate);
    if (isRefusal(deferred)) return deferred;
    const shared = rules.access === 'shared';
    const throttled = shared && (await this.#anonymous.take(request, audienceOf(policy.current, request).site));
    if (throttled) return throttled;

    if (deferred) return { ...plainPass(request), ticket: { facts, origin: request.headers.origin, deferred } };
    if (shared) recorder.allowed('anonymous', facts);
    else recorder.count('public', facts);
    return plainPass(request);
  }

  #defer(candidate: Candidate): Promise<Ticket['deferred'] | Refusal> | undefined {
    for (const stage of this.#parts.stages) {
      const pending = stage.defer(candidate);
      if (pending === undefined) continue;
      return Promise.resolve(pending).then((data) => (isRefusal(data) ? data : { stage: stage.name, data }));
    }
    return undefined;
  }
}

export function factsOf(
  { id, method, host, path, headers }: EdgeRequest,
  shadow: boolean,
  operation?: OperationClass,
): Facts {
  const query = path.indexOf('?');
  return {
    workload: undefined,
    tenant: undefined,
    contract: undefined,
    name: undefined,
    offer: undefined,
    class: operation,
    method,
    host,
    path: path.slice(0, Math.min(query < 0 ? path.length : query, MAX_FACT_LENGTH)),
    request_id: headers['x-request-id']?.slice(0, 128) ?? id,
    shadow: shadow || undefined,
  };
}

function nameBearer(facts: Facts, { grant, tenant }: Bearer): void {
  facts.workload = grant.workload;
  facts.tenant = tenant;
  facts.contract = grant.contract;
  facts.name = grant.name;
  facts.offer = grant.offer;
}

function audienceOf(policy: Policy, { host, headers }: EdgeRequest): Audience {
  return { site: originFor(policy, host, headers), cors: policy.cors, headers };
}

function plainPass({ headers }: EdgeRequest): Pass {
  return { setHeaders: NONE, removeHeaders: privateHeaders(headers, NONE, undefined), responseHeaders: NONE };
}
