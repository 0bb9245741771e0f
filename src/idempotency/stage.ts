// What the headers of a keyed write settle. Its body, and so the rest, belongs to the stream.
import type { BodyStage, Candidate, Ticket } from '../admission/decision.ts';
import type { Exchange } from '../admission/exchange.ts';
import { chargeFor } from '../admission/ledger.ts';
import type { Issuers } from '../identity/issuers.ts';
import { namesOf } from '../identity/workload.ts';
import type { IdempotencyRules } from '../policy/model.ts';
import { HEADERS } from '../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { ownershipOf } from './caller.ts';
import { keyRulesOf, parseKey } from './key.ts';
import { type KeyedRequest, KeyedWrite, tooLarge, type WriteParts } from './write.ts';

const MISSING = refuse('idempotency_key_missing');

export class IdempotencyStage implements BodyStage<KeyedRequest> {
  readonly name = 'idempotency';
  readonly setsRateLimit = true;
  readonly #parts: WriteParts;
  readonly #issuers: Issuers;

  constructor(parts: WriteParts, issuers: Issuers) {
    this.#parts = parts;
    this.#issuers = issuers;
  }

  defer(candidate: Candidate): Promise<KeyedRequest | Refusal> | Refusal | undefined {
    const rules = keyRulesOf(candidate.rules, candidate.bearer !== undefined);
    if (!rules) return undefined;
    const { headers } = candidate.request;
    const field = headers[HEADERS.idempotencyKey];
    if (field === undefined) return rules.required ? MISSING : undefined;
    const key = parseKey(field, rules.keyFormat);
    if (isRefusal(key)) return key;
    if (Number(headers['content-length']) > rules.maxRequestBytes) return tooLarge(rules.maxRequestBytes);
    return candidate.rules.shadow ? undefined : this.#describe(candidate, rules, key);
  }

  open(ticket: Ticket, request: KeyedRequest): Exchange {
    return new KeyedWrite(this.#parts, ticket, request);
  }

  async #describe(
    { request: { method, path, headers }, target, rules, bearer }: Candidate,
    { caller, retentionMs, maxRequestBytes, maxResponseBytes, onUnknown, freeOn }: IdempotencyRules,
    key: string,
  ): Promise<KeyedRequest | Refusal> {
    const subject = bearer && namesOf(bearer.grant.workload).subject;
    const ownership = await ownershipOf({ key, subject, headers }, caller, this.#issuers);
    if (isRefusal(ownership)) return ownership;
    return {
      key,
      ownership,
      envelope: { method, host: target.host, path, contentType: headers['content-type'] },
      charge: chargeFor(rules.cost, rules.class),
      isRelayed: headers[HEADERS.relay] !== undefined,
      rules: { retentionMs, maxRequestBytes, maxResponseBytes, onUnknown, freeOn },
    };
  }
}
