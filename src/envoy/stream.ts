// One request's ext_proc stream. It lives as long as the request, holds its slot, and ends it if its contract ends.
//
// Ending the stream in good order lets the request through, so that is never done with a decision pending.
import { answerFor } from '../admission/answers.ts';
import { type Decider, factsOf } from '../admission/decider.ts';
import { type BodyStage, type HeaderList, isAnswer, type Ticket } from '../admission/decision.ts';
import type { Exchange } from '../admission/exchange.ts';
import { standingOffer, WITHDRAWN } from '../admission/permit.ts';
import type { Slots } from '../admission/slots.ts';
import type { SlotHolder, Tenancy } from '../admission/tenancy.ts';
import { namesOf } from '../identity/workload.ts';
import type { PolicySource } from '../policy/model.ts';
import { originFor } from '../policy/origin.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { Wiring } from '../protocol/request.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import type { Call, Receiver } from './calls.ts';
import { immediateResponse, readHead, readHeaders, replayResponse } from './headers.ts';
import { AUTHZ_FILTER, type HttpHeaders, type ProcessingRequest } from './messages.ts';
import {
  bodyReply,
  bufferingRequest,
  type Edits,
  editsOf,
  HOLD,
  headersReply,
  headReply,
  provenanceOf,
  type Reply,
  toEdgeRequest,
  WATCH_RESPONSE,
} from './processing.ts';

export interface StreamParts {
  readonly wiring: Wiring;
  readonly policy: PolicySource;
  readonly decider: Decider;
  readonly slots: Slots;
  readonly stages: readonly BodyStage[];
  readonly recorder: Recorder;
  /** The streams that are open. Each adds and removes itself. */
  readonly open: Set<RequestStream>;
}

const UNCHECKED = refuse('unavailable', 'The edge did not ask for a decision on this request.');
const UNAVAILABLE = refuse('unavailable');
const NO_BYTES = Buffer.alloc(0);

export class RequestStream implements Receiver<ProcessingRequest>, SlotHolder {
  ticket: Ticket | undefined;
  readonly #call: Call<Reply>;
  readonly #parts: StreamParts;
  #tenancy: Tenancy | undefined;
  #exchange: Exchange | undefined;
  #hasBodyToDecide = false;
  #declaredBytes: number | undefined;
  /** The step under way, if it has to wait. The next message waits for it. */
  #step: Promise<void> | undefined;
  /** A cut that the exchange has put off. */
  #owed: { readonly refusal: Refusal; readonly since: number; timer?: NodeJS.Timeout } | undefined;
  /** Once Envoy has its last word, or has gone, nothing more may be written. */
  #over = false;

  constructor(call: Call<Reply>, parts: StreamParts) {
    this.#call = call;
    this.#parts = parts;
    parts.open.add(this);
  }

  /** Envoy sends a streamed body without waiting for replies, and takes the replies in order. */
  receive(message: ProcessingRequest): void {
    try {
      const work = this.#step ? this.#step.then(() => this.#handle(message)) : this.#handle(message);
      if (!work) return;
      const step: Promise<void> = work
        .catch((error: unknown) => this.#fail(error))
        .then(() => {
          if (this.#step === step) this.#step = undefined;
        });
      this.#step = step;
    } catch (error) {
      this.#fail(error);
    }
  }

  cut(refusal: Refusal): void {
    if (this.#over || !this.ticket || this.ticket.facts.shadow) return;
    if (this.#postpone(refusal)) return;
    this.#cutNow(refusal);
  }

  cutIfWithdrawn(): void {
    const { offer, workload } = this.ticket?.facts ?? {};
    const policy = this.#parts.policy.current;
    if (offer && workload && !standingOffer(policy, offer, namesOf(workload).issuer)) this.cut(WITHDRAWN);
  }

  /** Envoy gives no reason: a finished request and an abandoned one both end in a half-close or a reset. */
  close(): void {
    this.#finish();
    this.#parts.open.delete(this);
    if (this.#tenancy) this.#parts.slots.release(this.#tenancy);
  }

  /** The replica is going, and Envoy resets the request unless it fails open. */
  abort(): void {
    if (!this.ticket?.facts.shadow) this.#recordCut(UNAVAILABLE);
    this.close();
  }

  /** Whether the exchange may go on for now. It is asked again after each part of the response. */
  #postpone(refusal: Refusal): boolean {
    if (!this.#exchange?.graceEndsAt) return false;
    this.#owed ??= { refusal, since: performance.now() };
    clearTimeout(this.#owed.timer);
    const leftMs = this.#exchange.graceEndsAt(this.#owed.since) - performance.now();
    if (leftMs > 0) this.#owed.timer = setTimeout(() => this.cut(refusal), leftMs);
    return leftMs > 0;
  }

  #handle(message: ProcessingRequest): Promise<void> | undefined {
    if (this.#over) return undefined;
    if (message.requestHeaders) return this.#start(message);
    if (!this.ticket) {
      // A filter that sends response headers by default, as Envoy Gateway's does, also sends Envoy's own replies to
      // requests that never got this far. Check's refusal is one.
      const isOwnReply = message.responseHeaders && provenanceOf(message).details !== 'via_upstream';
      return void (isOwnReply ? this.#leave() : this.#refuseUnchecked(message));
    }
    if (message.requestBody) {
      const { body = NO_BYTES, endOfStream } = message.requestBody;
      return this.#decideBody(body, Boolean(endOfStream) || body.length === this.#declaredBytes, bodyReply);
    }
    if (message.requestTrailers && this.#hasBodyToDecide) {
      return this.#decideBody(NO_BYTES, this.#declaredBytes === 0, () => ({ requestTrailers: {} }));
    }
    if (message.responseHeaders && this.#exchange?.responseHead) return this.#showHead(message);
    if (this.#exchange?.responseBody && (message.responseBody || message.responseTrailers))
      return this.#showBody(message);
    // An edge that ignores the mode we ask for sends parts that need only an answer.
    const part = Object.keys(message).find((name) => name.startsWith('re'));
    if (part) this.#write({ [part]: {} });
    return undefined;
  }

  #start(message: ProcessingRequest): Promise<void> | undefined {
    const head = message.requestHeaders as HttpHeaders;
    const field = message.metadataContext?.filterMetadata?.[AUTHZ_FILTER]?.fields?.ticket;
    if (field?.stringValue) return this.#carryOn(JSON.parse(field.stringValue) as Ticket, head, {});
    if (field) return void this.#leave();
    if (this.#parts.wiring === 'proc') return this.#decide(message, head);
    return void this.#refuseUnchecked(message);
  }

  #refuseUnchecked(message: ProcessingRequest): void {
    this.#parts.recorder.fault(UNCHECKED.detail);
    this.#parts.recorder.refused(UNCHECKED, factsOf(toEdgeRequest(message), false));
    this.#refuse(UNCHECKED);
  }

  /** With no ext_authz filter the stream makes the decision itself. */
  async #decide(message: ProcessingRequest, head: HttpHeaders): Promise<void> {
    const { decider } = this.#parts;
    const decision = await decider.decide(toEdgeRequest(message));
    if (isAnswer(decision)) {
      this.#write(immediateResponse(decision));
      this.#over = true;
    } else if (this.#over) {
      decider.abandon(decision);
    } else if (decision.ticket) {
      await this.#carryOn(decision.ticket, head, editsOf(decision));
    } else {
      this.#write(headersReply(editsOf(decision), HOLD));
      this.#leave();
    }
  }

  #carryOn(ticket: Ticket, head: HttpHeaders, edits: Edits): Promise<void> | undefined {
    const { slots, stages } = this.#parts;
    const { slot, deferred } = ticket;
    this.ticket = ticket;
    this.#tenancy = slot && slots.adopt(slot, this);
    if (deferred) {
      const stage = stages.find(({ name }) => name === deferred.stage);
      if (!stage) throw new Error(`this replica does not know the stage ${deferred.stage}`);
      this.#exchange = stage.open(ticket, deferred.data);
    }
    // Check may have had an older policy, and no later reload would come to cut the request.
    this.cutIfWithdrawn();

    if (!this.#tenancy || !slots.isDoubtful(this.#tenancy)) return this.#proceed(head, edits);
    return this.#tenancy.confirm().then((refusal) => {
      if (refusal) this.cut(refusal);
      return this.#proceed(head, edits);
    });
  }

  #proceed(head: HttpHeaders, edits: Edits): Promise<void> | undefined {
    const hasBody = !head.endOfStream;
    if (this.#exchange && hasBody) this.#declaredBytes = Number(readHeaders(head.headers)['content-length']);
    const mode = this.#exchange?.responseHead ? WATCH_RESPONSE : HOLD;
    if (this.#exchange && !hasBody && !this.#over) {
      return this.#decideBody(NO_BYTES, true, (set) =>
        headersReply({ ...edits, set: [...(edits.set ?? []), ...set] }, mode),
      );
    }
    this.#hasBodyToDecide = this.#exchange !== undefined;
    this.#write(headersReply(edits, this.#exchange ? bufferingRequest(mode) : mode));
    return undefined;
  }

  async #decideBody(body: Buffer, isWhole: boolean, reply: (set: HeaderList) => Reply): Promise<void> {
    this.#hasBodyToDecide = false;
    const outcome = (await this.#exchange?.requestBody(body, isWhole)) ?? { setHeaders: [] };
    if (isRefusal(outcome)) this.#refuse(outcome);
    else if ('setHeaders' in outcome) this.#write(reply(outcome.setHeaders));
    else {
      this.#write(replayResponse(outcome));
      this.#finish();
    }
  }

  async #showHead(message: ProcessingRequest): Promise<void> {
    const exchange = this.#exchange as Required<Exchange>;
    const head = readHead(message.responseHeaders?.headers);
    const isLast = message.responseHeaders?.endOfStream ?? false;
    this.#passOn(headReply(await exchange.responseHead(head, provenanceOf(message), isLast)));
  }

  #showBody({ responseBody: part }: ProcessingRequest): Promise<void> | undefined {
    const reply = part ? { responseBody: {} } : { responseTrailers: {} };
    const storing = this.#exchange?.responseBody?.(part?.body ?? NO_BYTES, !part || Boolean(part.endOfStream));
    return storing ? storing.then(() => this.#passOn(reply)) : void this.#write(reply);
  }

  #passOn(reply: Reply): void {
    if (this.#owed) this.cut(this.#owed.refusal);
    this.#write(reply);
  }

  #fail(error: unknown): void {
    this.#parts.recorder.fault(error);
    // In shadow even a fault refuses nothing.
    if (this.ticket?.facts.shadow) this.#leave();
    else this.#cutNow(UNAVAILABLE);
  }

  #cutNow(refusal: Refusal): void {
    this.#recordCut(refusal);
    this.#refuse(refusal);
  }

  #recordCut({ refused: reason }: Refusal): void {
    const facts = this.ticket?.facts;
    if (facts && !this.#over) this.#parts.recorder.change({ event: 'request_cut', reason, ...facts });
  }

  /** Lets the request go on with no more word from us. */
  #leave(): void {
    this.#over = true;
    this.#call.end();
  }

  #refuse(refusal: Refusal): void {
    const policy = this.#parts.policy.current;
    const headers = { origin: this.ticket?.origin };
    const site = originFor(policy, this.ticket?.facts.host ?? '', headers);
    this.#write(immediateResponse(answerFor(refusal, { site, cors: policy.cors, headers })));
    this.#finish(refusal);
  }

  #finish(refusal?: Refusal): void {
    this.#over = true;
    clearTimeout(this.#owed?.timer);
    this.#exchange?.closed?.(refusal);
  }

  #write(response: Reply): void {
    if (!this.#over) this.#call.write(response);
  }
}
