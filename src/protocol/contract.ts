export const CLASSES = ['read', 'mutate'] as const;
export type OperationClass = (typeof CLASSES)[number];

export const STATES = ['pending', 'active', 'denied', 'revoked', 'ended', 'expired'] as const;
export type ContractState = (typeof STATES)[number];

/** How many generations of children a root contract can have. */
export const MAX_DEPTH = 4;

/** Has exactly one of `prefix` and `path`. A member that is left out allows everything. */
export interface ScopeEntry {
  readonly methods?: readonly string[];
  readonly host?: string;
  readonly prefix?: string;
  readonly path?: string;
  readonly tools?: readonly string[];
}

export interface BudgetDocument {
  readonly in_flight?: number;
  readonly requests: number;
  readonly mutations: number;
  /** Such as `50/s`. */
  readonly rate?: string;
}

/** A contract as both APIs show it. Times are RFC 3339. */
export interface Contract {
  readonly id: string;
  readonly state: ContractState;
  readonly offer: string;
  readonly purpose: string;
  readonly workload: string;
  readonly tenant: string;
  readonly scope: readonly ScopeEntry[];
  readonly budget: BudgetDocument;
  /** The least that any account above the contract has left. */
  readonly remaining: Omit<BudgetDocument, 'rate'>;
  readonly created_at: string;
  /** For a pending contract, when the request lapses unanswered. */
  readonly expires_at: string;
  /** How far `renew` can take a root contract. */
  readonly renewable_until?: string;
  readonly parent?: string;
  /** What the parent called this child. */
  readonly name?: string;
}
