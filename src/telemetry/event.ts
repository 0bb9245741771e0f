import type { OperationClass } from '../protocol/contract.ts';

/** What an event says of a request. It never holds a token, a query string or a body. */
export interface RequestFacts {
  readonly workload?: string;
  readonly tenant?: string;
  readonly contract?: string;
  /** What the parent called a child contract. */
  readonly name?: string;
  readonly offer?: string;
  readonly class?: OperationClass;
  readonly tool?: string;
  readonly method: string;
  readonly host: string;
  readonly path: string;
  readonly request_id: string;
  /** Present where the decision was only recorded. */
  readonly shadow?: true;
}

export type Verdict = 'allow' | 'deny' | 'throttle';

/** Anything else worth a line, such as `contract_revoked` or `request_cut`. */
export interface ChangeEvent {
  readonly event: string;
  readonly reason: string;
  readonly [member: string]: unknown;
}

export interface EventSink {
  decision(verdict: Verdict, reason: string, facts: RequestFacts): void;
  change(event: ChangeEvent): void;
}
