import type { Grant } from '../identity/grant.ts';
import type { Workload } from '../identity/workload.ts';
import type { Budget } from '../policy/model.ts';
import type { Contract, Level, ScopeEntry } from '../protocol/contract.ts';
import type { Refusal } from '../protocol/reasons.ts';

/** Terms that somebody asks for. What is left out stays as wide as it may be. */
export interface Terms {
  readonly scope?: readonly ScopeEntry[];
  readonly budget?: Partial<Budget>;
  readonly ttlMs?: number;
}

/** Who calls the agent API: a workload, or a sub-agent that has the assertion of one child contract. */
export type Holder = Workload | { readonly child: string };

/** The actor of the changes that admitd makes by itself. */
export const SELF = 'admitd';

export interface Child {
  readonly purpose: string;
  readonly name?: string;
}

/** Who made a change, and why. */
export interface Author {
  readonly actor: string;
  readonly reason: string;
}

/** One line of a contract's history or of a tenant's audit stream. */
export interface Change extends Author {
  readonly time: string;
  readonly event: string;
  readonly contract?: string;
  /** The workload, subject or tenant that a ban names. */
  readonly name?: string;
  readonly terms?: Readonly<Record<string, unknown>>;
}

export interface Ban {
  readonly level: Level;
  readonly name: string;
  /** Narrows a workload's ban to one offer, as a revocation does. */
  readonly offer?: string;
}

export interface BanInForce extends Ban, Author {
  readonly since: string;
  readonly until?: string;
}

/** A contract, with what a token for it must say. */
export interface Held {
  readonly contract: Contract;
  readonly grant: Omit<Grant, 'classes' | 'binding'>;
}

type Outcome<T> = Promise<T | Refusal>;

/** What agents do with contracts. A holder reaches its own contracts and their descendants; any other is not found. */
export interface Negotiation {
  negotiate(workload: Workload, offer: string, purpose: string | undefined, terms: Terms): Outcome<Held>;
  /** The workload's live contract under the offer, or a new one. */
  findOrNegotiate(workload: Workload, offer: string, purpose: string | undefined): Outcome<Held>;
  delegate(holder: Holder, parent: string, child: Child, terms: Terms): Outcome<Held>;
  status(holder: Holder, id: string): Outcome<Held>;
  /** As `status`, but a pending contract is given only once it is answered or `signal` aborts. */
  awaitAnswer(holder: Holder, id: string, signal: AbortSignal): Outcome<Held>;
  /** The contract if it is active and the holder is within its rate of tokens. */
  authorizeToken(holder: Holder, id: string): Outcome<Held>;
  renew(holder: Holder, id: string): Outcome<Held>;
  end(holder: Holder, id: string): Outcome<Held>;
}

/** What operators do with contracts. */
export interface Oversight {
  /** Ids that name no contract are left out. */
  read(ids: readonly string[]): Promise<Contract[]>;
  history(id: string): Promise<Change[]>;
  /** The terms can only narrow what the agent asked for. */
  approve(id: string, author: Author, terms: Terms): Outcome<Contract>;
  deny(id: string, author: Author): Outcome<Contract>;
  revoke(id: string, author: Author): Outcome<Contract>;
  /** `ttlMs` counts from now. */
  amend(id: string, author: Author, terms: Omit<Terms, 'scope'>): Outcome<Contract>;
  ban(ban: Ban, author: Author, forMs?: number): Outcome<BanInForce>;
  lift(ban: Ban, author: Author): Outcome<Ban>;
  bans(): Promise<BanInForce[]>;
}
