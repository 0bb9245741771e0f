// What agents may send, and how much of it.
import type { z } from 'zod';
import type { Terms } from '../../contracts/service.ts';
import { mapping, text } from '../../policy/shapes.ts';
import { budgetSchema, scopeSchema, ttlSchema } from '../../policy/terms.ts';

export const MAX_PURPOSE_LENGTH = 500;
export const MAX_NAME_LENGTH = 100;

/** Many languages write a member that was not set as null. */
const optional = <T extends z.ZodType>(schema: T) =>
  schema.nullish().transform((value) => (value ?? undefined) as z.output<T> | undefined);

const purposeSchema = text('a purpose', MAX_PURPOSE_LENGTH).describe('What the work is for, in words for an operator.');

const terms = { scope: optional(scopeSchema), budget: optional(budgetSchema), ttl: optional(ttlSchema) };

export const negotiationSchema = mapping({
  offer: text("an offer's name", MAX_NAME_LENGTH),
  purpose: optional(purposeSchema),
  ...terms,
});

export const delegationSchema = mapping({
  purpose: purposeSchema,
  name: optional(text('a name', MAX_NAME_LENGTH).describe('Stands for the child in events.')),
  ...terms,
});

export function termsOf({ scope, budget, ttl }: z.output<z.ZodObject<typeof terms>>): Terms {
  return { scope, budget, ttlMs: ttl };
}
