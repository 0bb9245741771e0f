import type { z } from 'zod';
import type {
  budgetDocumentSchema,
  contractSchema,
  discoverySchema,
  problemSchema,
  scopeEntrySchema,
  tokenReplySchema,
} from './schemas.ts';

export const CLASSES = ['read', 'mutate'] as const;
export type OperationClass = (typeof CLASSES)[number];

export const STATES = ['pending', 'active', 'denied', 'revoked', 'ended', 'expired'] as const;
export type ContractState = (typeof STATES)[number];

/** What ceilings and bans apply to, from the narrowest up. */
export const LEVELS = ['workload', 'subject', 'tenant'] as const;
export type Level = (typeof LEVELS)[number];

/** How many generations of children a root contract can have. */
export const MAX_DEPTH = 4;

/** Has exactly one of `prefix` and `path`. A member that is left out allows everything. */
export type ScopeEntry = Readonly<z.infer<typeof scopeEntrySchema>>;

export type BudgetDocument = Readonly<z.infer<typeof budgetDocumentSchema>>;

/** A contract as both APIs show it. Times are RFC 3339. */
export type Contract = Readonly<z.infer<typeof contractSchema>>;

/** A refusal as the caller receives it. */
export type Problem = Readonly<z.infer<typeof problemSchema>>;

export type TokenReply = z.infer<typeof tokenReplySchema>;

export type Discovery = z.infer<typeof discoverySchema>;
