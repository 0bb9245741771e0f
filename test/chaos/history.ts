// What a run did and saw. Clients, origin and faults share one process, so all times are on one monotonic clock.

export interface Span {
  from: number;
  to: number;
}

export const overlap = (a: Span, b: Span) => a.from <= b.to && b.from <= a.to;

export const lasting = (): Span => ({ from: performance.now(), to: Number.POSITIVE_INFINITY });

export interface Credential {
  contract: string;
  token: string;
}

/** One task of an agent, over every contract and token that it manages to get. */
export interface Workload extends Span {
  name: string;
  org: string;
  budget: { in_flight: number; requests: number; mutations: number };
  /** `exact` wastes no charge, so it must get its whole allowance. `steady` keeps within its limits and never stops. */
  plan: 'exact' | 'rough' | 'revoked' | 'expiring' | 'steady';
  exhausted?: boolean;
  /** When its revocation was acknowledged, or its contract expired. */
  stoppedAt?: number;
  /** The contract that the operator revoked, and when that was first asked. */
  revocation?: { contract: string; askedAt: number };
}

/** What a client asks for. Its path is unique, and is the same in each retry of a keyed write. */
export interface Ask {
  path: string;
  workload: Workload;
  kind: 'read' | 'stream' | 'write' | 'keyed' | 'forbidden';
  attempts: Attempt[];
  /** The origin's own record of it. */
  executions: Execution[];
}

export interface Attempt extends Span {
  contract: string;
  /** A refusal's reason, a status, `aborted` or `broken`. */
  outcome: string | number;
  text?: string;
}

/** From its arrival at the origin until the origin has no more to do. */
export interface Execution extends Span {
  contract?: string;
  interrupted?: boolean;
}

export interface Fault extends Span {
  name: string;
  /** Whether requests may fail while it lasts. */
  disruptive: boolean;
  /** A replica was killed, with whatever events it had not yet written. */
  crash?: boolean;
  /** The writes of this tenant in this time may not have reached the Redis replica that took over. */
  unreplicated?: Span & { orgs: string[] };
  /** How many more of the steady agents' requests ran during it than Redis has charges for. */
  lostCharges?: number;
}

export class History {
  readonly workloads: Workload[] = [];
  readonly asks = new Map<string, Ask>();
  readonly faults: Fault[] = [];
  /** Broken promises that were plain to see at the time. */
  readonly violations: string[] = [];
}
