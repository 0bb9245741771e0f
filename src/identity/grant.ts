import type { OperationClass, ScopeEntry } from '../protocol/contract.ts';

/** Enough to find every account that a contract draws on, with no look-up. */
export interface Lineage {
  readonly contract: string;
  /** From the root down to the parent; empty for a root. */
  readonly ancestors: readonly string[];
  readonly workload: string;
  readonly offer: string;
}

/** The key that a token's holder must prove: a DPoP key's thumbprint, or a client certificate's SPIFFE ID. */
export type Binding = { readonly jkt: string } | { readonly spiffeId: string };

/** What a token says. */
export interface Grant extends Lineage {
  /** What the parent called a child contract. */
  readonly name?: string;
  readonly scope: readonly ScopeEntry[];
  readonly classes: readonly OperationClass[];
  readonly binding?: Binding;
}

export interface VerifiedGrant extends Grant {
  /** When the token expires, in milliseconds since the epoch. */
  readonly expiresAt: number;
}
