// One keyed write, from its body to its stored answer.
import type { Ticket } from '../admission/decision.ts';
import {
  type Exchange,
  type Forward,
  type Head,
  PARTIAL_BODY,
  type Provenance,
  type Replay,
  type Watch,
} from '../admission/exchange.ts';
import { rateLimitHeaders } from '../admission/headers.ts';
import { type Charge, chainOfLease } from '../admission/ledger.ts';
import type { Standing } from '../admission/verdicts.ts';
import type { IdempotencyRules, PolicySource } from '../policy/model.ts';
import { HEADERS } from '../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { uniqueId } from '../redis/ids.ts';
import { PUBLIC_TAG } from '../redis/keys.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { headerOf, mayKeepBody } from './answer.ts';
import type { Ownership } from './caller.ts';
import { deliveryOf } from './delivery.ts';
import type { Claim, Entries, Finding, Obstacle } from './entries.ts';
import { type Envelope, fingerprint } from './fingerprint.ts';
import type { Settler } from './settler.ts';

/** What the headers settled. It travels in the ticket. */
export interface KeyedRequest {
  readonly key: string;
  readonly ownership: Ownership;
  readonly envelope: Envelope;
  readonly charge: Charge;
  readonly isRelayed: boolean;
  readonly rules: Pick<
    IdempotencyRules,
    'retentionMs' | 'maxRequestBytes' | 'maxResponseBytes' | 'onUnknown' | 'freeOn'
  >;
}

export interface WriteParts {
  readonly entries: Entries;
  readonly settler: Settler;
  readonly policy: PolicySource;
  readonly recorder: Recorder;
}

/** How long a write may wait for the origin once its caller has gone or its contract has ended. */
export const FINISH_DEADLINE_MS = 5 * 60_000;
/** How long the body of its answer may then take. With the time to notice a revocation, this stays under five seconds. */
const BODY_GRACE_MS = 2500;
/** How long a key stays `running` after its replica has died. */
const CLAIM_LEASE_MS = 6000;
const RENEW_EVERY_MS = 1500;

const OBSTACLES: Readonly<Record<Obstacle, Refusal>> = {
  full: { refused: 'storage_exceeded', retryAfterMs: 5000 },
  reused: refuse('idempotency_key_reused'),
  foreign: refuse('idempotency_caller_changed'),
  running: refuse('idempotency_in_progress'),
  unknown: refuse('idempotency_outcome_unknown'),
};

export const tooLarge = (limit: number): Refusal =>
  refuse('body_too_large', `The limit for a write with an Idempotency-Key is ${limit} bytes.`);

function replayOf(answer: Replay | Head, standing: Standing | undefined, isRelayed: boolean): Replay | Refusal {
  if ('body' in answer) {
    const headers = [
      ...answer.headers,
      [HEADERS.replayed, 'true'] as const,
      ...(standing ? rateLimitHeaders(standing) : []),
    ];
    // Envoy gives a reply of its own a type exactly if it has a body. The relay undoes that.
    const type = headerOf(answer, 'content-type');
    if (isRelayed && (type === undefined) === answer.body.length > 0) headers.push([HEADERS.contentType, type ?? '']);
    return { ...answer, headers };
  }
  const location = headerOf(answer, 'location');
  return {
    refused: 'idempotency_response_not_kept',
    members: { first_status: answer.status, ...(location && { location }) },
  };
}

export class KeyedWrite implements Exchange {
  readonly #parts: WriteParts;
  readonly #ticket: Ticket;
  readonly #request: KeyedRequest;
  readonly #claim: Claim;
  /** `sent`: the origin may have the request. `keeping`: its answer is arriving. `kept`: all of it has. */
  #phase: 'waiting' | 'claiming' | 'sent' | 'keeping' | 'kept' | 'over' = 'waiting';
  #cutBy: Refusal | undefined;
  #standing: Standing | undefined;
  #renewal: NodeJS.Timeout | undefined;
  #head: Head | undefined;
  #headAt = 0;
  #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(parts: WriteParts, ticket: Ticket, request: KeyedRequest) {
    this.#parts = parts;
    this.#ticket = ticket;
    this.#request = request;
    const chain = ticket.slot && chainOfLease(ticket.slot);
    this.#claim = { tag: chain?.tag ?? PUBLIC_TAG, id: request.ownership.id, owner: uniqueId(), chain: chain?.name };
  }

  requestBody(body: Buffer, isWhole: boolean): Promise<Refusal | Replay | Forward> {
    this.#phase = 'claiming';
    return this.#parts.settler.track(this.#decide(body, isWhole));
  }

  async responseHead(head: Head, provenance: Provenance, isLast: boolean): Promise<Watch> {
    if (this.#phase !== 'sent') return { addHeaders: [], wantsBody: false };
    const { entries } = this.#parts;
    const { charge, rules } = this.#request;
    const delivery = deliveryOf(head.status, provenance, rules.freeOn);
    let standing = this.#standing;

    if (delivery === 'unknown') {
      await this.#abandon(provenance.details ?? `status_${head.status}`);
    } else if (delivery !== 'answered') {
      const refund = delivery === 'unsent' ? charge : { ...charge, cost: 0 };
      await this.#end('over', () => entries.free(this.#claim, refund));
      this.#note('idempotency_freed', delivery);
      standing &&= {
        ...standing,
        requestsLeft: standing.requestsLeft + refund.cost,
        mutationsLeft: standing.mutationsLeft + refund.mutations,
      };
    } else {
      [this.#phase, this.#head, this.#headAt] = ['keeping', head, performance.now()];
      const length = headerOf(head, 'content-length');
      if (isLast || length === '0' || head.status === 204) await this.#keep();
      else if (!mayKeepBody(headerOf(head, 'content-type'), length, rules.maxResponseBytes)) {
        await this.#keepHeadOnly(Number(length) > rules.maxResponseBytes ? 'too_large' : 'streamed');
      }
    }
    return { addHeaders: standing ? rateLimitHeaders(standing) : [], wantsBody: this.#isKeeping() };
  }

  responseBody(chunk: Buffer, isLast: boolean): Promise<unknown> | undefined {
    if (!this.#isKeeping()) return undefined;
    this.#bytes += chunk.length;
    if (this.#bytes > this.#request.rules.maxResponseBytes) return this.#keepHeadOnly('too_large');
    // A copy, because a small chunk would pin the whole buffer that it was read into.
    this.#chunks.push(isLast ? chunk : Buffer.from(chunk));
    // A client that knows the length needs no end of stream to take the answer as whole, and retry.
    return isLast || this.#bytes === Number(headerOf(this.#head as Head, 'content-length')) ? this.#keep() : undefined;
  }

  graceEndsAt(cutAt: number): number {
    if (this.#phase === 'sent') return cutAt + FINISH_DEADLINE_MS;
    return this.#isKeeping() || this.#phase === 'kept' ? Math.max(cutAt, this.#headAt) + BODY_GRACE_MS : cutAt;
  }

  closed(refusal?: Refusal): void {
    this.#cutBy ??= refusal;
    if (this.#phase === 'waiting' && refusal) this.#refused(refusal);
    else if (this.#phase === 'sent') void this.#abandon('interrupted');
    else if (this.#isKeeping()) void this.#keepHeadOnly('interrupted');
    this.#phase = 'over';
  }

  #isKeeping(): boolean {
    return this.#phase === 'keeping';
  }

  async #decide(body: Buffer, isWhole: boolean): Promise<Refusal | Replay | Forward> {
    const { entries, settler, recorder } = this.#parts;
    const { facts } = this.#ticket;
    const { maxRequestBytes } = this.#request.rules;
    if (body.length > maxRequestBytes) return this.#refused(tooLarge(maxRequestBytes));
    if (!isWhole) return this.#refused(PARTIAL_BODY);

    const finding = await this.#tryClaim(body).catch((error: unknown) => recorder.fault(error));
    if (!finding || (finding.outcome === 'claimed' && this.#phase === 'over')) {
      // Redis may hold the claim, but the origin will never see this request.
      const freeing = settler.settle(() => entries.free(this.#claim, this.#request.charge));
      if (finding) await freeing;
      return this.#refused(this.#cutBy ?? refuse('unavailable'));
    }
    if (this.#cutBy) return this.#refused(this.#cutBy);
    if (finding.outcome === 'refused') return this.#refused(finding.rejection);
    if (finding.outcome === 'done') {
      const replay = replayOf(finding.answer, finding.standing, this.#request.isRelayed);
      if (isRefusal(replay)) return this.#refused(replay);
      recorder.allowed('idempotent_replay', facts);
      return replay;
    }
    if (finding.outcome !== 'claimed') return this.#refused(OBSTACLES[finding.outcome]);

    this.#phase = 'sent';
    this.#standing = finding.standing;
    this.#renewal = setInterval(() => entries.renew(this.#claim, CLAIM_LEASE_MS).catch(() => {}), RENEW_EVERY_MS);
    recorder.allowed(this.#claim.chain ? 'within_contract' : 'anonymous', facts);
    return { setHeaders: [] };
  }

  async #tryClaim(body: Buffer): Promise<Finding> {
    const { key, ownership, envelope, charge, rules } = this.#request;
    const { tenant, workload, contract, method, host, path, request_id } = this.#ticket.facts;
    const { limits } = this.#parts.policy.current;
    return this.#parts.entries.claim(this.#claim, {
      ...charge,
      fingerprint: await fingerprint(envelope, body),
      credentials: ownership.credentials,
      about: JSON.stringify({ key, tenant, workload, contract, method, host, path, request_id }),
      leaseMs: CLAIM_LEASE_MS,
      retentionMs: rules.retentionMs,
      reservedBytes: rules.maxResponseBytes,
      capBytes: (this.#claim.chain ? limits.tenant : limits.public).storedBytes,
      retakeUnknown: rules.onUnknown === 'forward',
    });
  }

  #refused(refusal: Refusal): Refusal {
    this.#parts.recorder.refused(refusal, this.#ticket.facts);
    return refusal;
  }

  #keep(): Promise<unknown> {
    const chunks = this.#chunks;
    return this.#end('kept', () => this.#parts.entries.complete(this.#claim, this.#head as Head, chunks));
  }

  #keepHeadOnly(why: string): Promise<unknown> {
    this.#note('idempotency_not_kept', why);
    return this.#end('over', () => this.#parts.entries.complete(this.#claim, this.#head as Head));
  }

  #abandon(why: string): Promise<unknown> {
    this.#note('idempotency_unknown', why);
    return this.#end('over', () => this.#parts.entries.abandon(this.#claim));
  }

  #end(phase: 'kept' | 'over', move: () => Promise<unknown>): Promise<unknown> {
    this.#phase = phase;
    this.#chunks = [];
    clearInterval(this.#renewal);
    return this.#parts.settler.settle(move);
  }

  #note(event: string, reason: string): void {
    this.#parts.recorder.change({ event, reason, ...this.#ticket.facts });
  }
}
