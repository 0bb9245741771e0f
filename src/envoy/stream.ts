// One request's ext_proc stream. It lives as long as the request, holds its slot, and ends it if its contract ends.
//
// Ending the stream in good order lets the request through, so that is never done with a decision pending.
import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { Decider } from '../admission/decider.ts';
import { type BodyStage, type Exchange, type HeaderList, isAnswer, type Ticket } from '../admission/decision.ts';
import type { SlotHolder, Slots, Tenancy } from '../admission/slots.ts';
import type { PolicySource } from '../policy/model.ts';
import { originFor } from '../policy/origin.ts';
import { renderRefusal } from '../protocol/problem.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { Wiring } from '../protocol/request.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { immediateResponse } from './headers.ts';
import { AUTHZ_FILTER, type ProcessingRequest, type ProcessingResponse } from './messages.ts';
import { BUFFER_REQUEST, bodyReply, type Edits, editsOf, HOLD, headersReply, toEdgeRequest } from './processing.ts';

export type ProcessCall = ServerDuplexStream<ProcessingRequest, ProcessingResponse>;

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

export class RequestStream implements SlotHolder {
  ticket: Ticket | undefined;
  readonly #call: ProcessCall;
  readonly #parts: StreamParts;
  #tenancy: Tenancy | undefined;
  #exchange: Exchange | undefined;
  /** Once Envoy has its last word, or has gone, nothing more may be written. */
  #over = false;

  constructor(call: ProcessCall, parts: StreamParts) {
    this.#call = call;
    this.#parts = parts;
    parts.open.add(this);
    call.on('data', (message: ProcessingRequest) => {
      try {
        // Envoy sends nothing more until it has the reply, so steps cannot overlap.
        this.#receive(message)?.catch((error: unknown) => this.#fail(error));
      } catch (error) {
        this.#fail(error);
      }
    });
    // Envoy gives no reason: a finished request and an abandoned one both end in a half-close or a reset.
    call.on('end', () => {
      this.close();
      call.end();
    });
    call.on('cancelled', () => this.close());
  }

  cut(refusal: Refusal): void {
    if (this.#over || !this.ticket || this.ticket.facts.shadow) return;
    this.#parts.recorder.change({ event: 'request_cut', reason: refusal.refused, ...this.ticket.facts });
    this.#refuse(refusal);
  }

  close(): void {
    this.#over = true;
    this.#parts.open.delete(this);
    if (this.#tenancy) this.#parts.slots.release(this.#tenancy);
  }

  #receive(message: ProcessingRequest): Promise<void> | undefined {
    if (this.#over) return undefined;
    if (message.requestHeaders) return this.#start(message);
    if (!this.ticket) return void this.#refuse(UNCHECKED);
    if (message.requestBody) return this.#decideBody(message.requestBody.body, bodyReply);
    // An edge that ignores the mode we ask for sends parts that need only an answer.
    const part = Object.keys(message).find((name) => name.startsWith('re'));
    if (part) this.#write({ [part]: {} });
    return undefined;
  }

  #start(message: ProcessingRequest): Promise<void> | undefined {
    const hasBody = !message.requestHeaders?.endOfStream;
    const field = message.metadataContext?.filterMetadata?.[AUTHZ_FILTER]?.fields?.ticket;
    if (field?.stringValue) return this.#carryOn(JSON.parse(field.stringValue) as Ticket, hasBody, {});
    if (field) return void this.#leave();
    if (this.#parts.wiring === 'proc') return this.#decide(message, hasBody);
    return void this.#refuse(UNCHECKED);
  }

  /** With no ext_authz filter the stream makes the decision itself. */
  async #decide(message: ProcessingRequest, hasBody: boolean): Promise<void> {
    const { decider } = this.#parts;
    const decision = await decider.decide(toEdgeRequest(message));
    if (isAnswer(decision)) {
      this.#write(immediateResponse(decision));
      this.#over = true;
    } else if (this.#over) {
      decider.abandon(decision);
    } else if (decision.ticket) {
      await this.#carryOn(decision.ticket, hasBody, editsOf(decision));
    } else {
      this.#write(headersReply(editsOf(decision), HOLD));
      this.#leave();
    }
  }

  #carryOn(ticket: Ticket, hasBody: boolean, edits: Edits): Promise<void> | undefined {
    const { slots, stages } = this.#parts;
    const { slot, deferred } = ticket;
    this.ticket = ticket;
    this.#tenancy = slot && slots.adopt(slot, this);
    if (deferred) {
      const stage = stages.find(({ name }) => name === deferred.stage);
      if (!stage) throw new Error(`this replica does not know the stage ${deferred.stage}`);
      this.#exchange = stage.open(ticket, deferred.data);
    }

    if (!this.#tenancy || !slots.isDoubtful(this.#tenancy)) return this.#proceed(hasBody, edits);
    return slots.confirm(this.#tenancy).then((refusal) => {
      if (refusal) this.cut(refusal);
      return this.#proceed(hasBody, edits);
    });
  }

  #proceed(hasBody: boolean, edits: Edits): Promise<void> | undefined {
    if (this.#exchange && !hasBody && !this.#over) {
      return this.#decideBody(undefined, (set) =>
        headersReply({ ...edits, set: [...(edits.set ?? []), ...set] }, HOLD),
      );
    }
    this.#write(headersReply(edits, this.#exchange ? BUFFER_REQUEST : HOLD));
    return undefined;
  }

  async #decideBody(body: Buffer | undefined, reply: (set: HeaderList) => ProcessingResponse): Promise<void> {
    const outcome = (await this.#exchange?.requestBody(body ?? Buffer.alloc(0))) ?? { setHeaders: [] };
    if (isRefusal(outcome)) this.#refuse(outcome);
    else this.#write(reply(outcome.setHeaders));
  }

  #fail(error: unknown): void {
    this.#parts.recorder.fault(error);
    // In shadow even a fault refuses nothing.
    if (this.ticket?.facts.shadow) this.#leave();
    else this.#refuse(UNAVAILABLE);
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
    this.#write(immediateResponse(renderRefusal(refusal, { site, cors: policy.cors, headers })));
    this.#over = true;
  }

  #write(response: ProcessingResponse): void {
    if (!this.#over) this.#call.write(response);
  }
}
