// What a decision gives, in plain types: nothing here is particular to the way that the request reached admitd.
import type { Rules, Target } from '../policy/model.ts';
import type { Answer } from '../protocol/problem.ts';
import type { Refusal } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import type { RequestFacts } from '../telemetry/event.ts';
import type { Bearer } from './bearers.ts';
import type { Exchange } from './exchange.ts';
import type { Charge } from './ledger.ts';
import type { Slot } from './tenancy.ts';

export type HeaderList = readonly (readonly [name: string, value: string])[];

/** What the stream needs to carry on where the decision left off. It is JSON: the two may be on different replicas. */
export interface Ticket {
  readonly facts: RequestFacts;
  /** The request's Origin header, so that a script can read a later refusal too. */
  readonly origin?: string;
  readonly slot?: Slot;
  /** Present where the body decides. The request then holds, and has neither spent nor had its event. */
  readonly deferred?: { readonly stage: string; readonly data: unknown };
}

export interface Pass {
  /** Set on the request, in place of any that the client sent. */
  readonly setHeaders: HeaderList;
  readonly removeHeaders: readonly string[];
  /** Appended to the response. */
  readonly responseHeaders: HeaderList;
  /** Added to the response unless the origin gave them. */
  readonly responseDefaults?: HeaderList;
  /** Absent where the stream has nothing to do. */
  readonly ticket?: Ticket;
  readonly charge?: Charge;
}

/** The request goes on to the origin, or admitd answers it. */
export type Decision = Pass | Answer;

export const isAnswer = (decision: object): decision is Answer => 'status' in decision;

/** A request that has passed every check that needs neither Redis nor its body. */
export interface Candidate {
  readonly request: EdgeRequest;
  readonly target: Target;
  readonly rules: Rules;
  /** Absent for a request without a contract. */
  readonly bearer?: Bearer;
}

/** A feature that decides by the body. */
export interface BodyStage<Data = unknown> {
  readonly name: string;
  /** Whether its exchanges add the RateLimit fields, which then count the request's own charge. */
  readonly setsRateLimit?: boolean;
  /** What `open` will need, as JSON; a refusal that the headers already justify; or nothing if the stage has no part. */
  defer(candidate: Candidate): Promise<Data | Refusal> | Data | Refusal | undefined;
  open(ticket: Ticket, data: Data): Exchange;
}
