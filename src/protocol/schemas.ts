// The documents that both APIs send. Other modules of this folder take their types from here with `import type`, so
// the client has the types without loading zod.
import { z } from 'zod';
import { STATES } from './contract.ts';
import { REASONS, type Reason } from './reasons.ts';

const time = z.iso.datetime();

export const scopeEntrySchema = z
  .object({
    methods: z.array(z.string()).readonly().optional(),
    host: z.string().optional(),
    prefix: z.string().optional(),
    path: z.string().optional(),
    tools: z.array(z.string()).readonly().optional(),
  })
  .meta({
    id: 'ScopeEntry',
    description: 'Has exactly one of `prefix` and `path`. A member that is left out allows everything.',
  });

export const budgetDocumentSchema = z.object({
  in_flight: z.number().optional(),
  requests: z.number(),
  mutations: z.number(),
  rate: z.string().optional().describe('Such as `50/s`.'),
});

export const contractSchema = z
  .object({
    id: z.string(),
    state: z.enum(STATES),
    offer: z.string(),
    purpose: z.string(),
    workload: z.string(),
    tenant: z.string(),
    scope: z.array(scopeEntrySchema).readonly(),
    budget: budgetDocumentSchema,
    remaining: budgetDocumentSchema
      .omit({ rate: true })
      .describe('The least that any account above the contract has left.'),
    created_at: time,
    expires_at: time.describe('For a pending contract, when the request lapses unanswered.'),
    renewable_until: time.optional().describe('How far `renew` can take a root contract.'),
    parent: z.string().optional(),
    name: z.string().optional().describe('What the parent called this child.'),
  })
  .meta({ id: 'Contract' });

export const problemSchema = z
  .looseObject({
    type: z.string().describe('Links to the explanation of the reason.'),
    title: z.string(),
    status: z.number(),
    detail: z.string().optional(),
    reason: z.enum(Object.keys(REASONS) as Reason[]),
    retryable: z.boolean().describe('Whether the same request can succeed later with nothing changed.'),
    renewable_at: time.optional().describe('When more can be had.'),
  })
  .meta({ id: 'Problem', description: 'A refusal (RFC 9457).' });

export const childSchema = contractSchema.extend({
  assertion: z.string().describe('Stands in for a workload JWT, for this child and its descendants alone.'),
});

export const tokenReplySchema = z.object({
  access_token: z.string(),
  token_type: z.enum(['Bearer', 'DPoP']),
  expires_in: z.number(),
  scope: z.string(),
  contract: z.string(),
  assertion: z.string().optional().describe("For a sub-agent: its assertion again, signed with the site's newest key."),
});

const offerSchema = z.object({
  name: z.string(),
  purpose: z.string(),
  issuers: z.array(z.string()).readonly(),
  scope: z.array(scopeEntrySchema).readonly(),
  budget: budgetDocumentSchema,
  ttl: z.string(),
  max_lifetime: z.string(),
  approval: z.enum(['auto', 'human']),
  require_binding: z.boolean(),
});

const keyRuleSchema = z.object({
  ...scopeEntrySchema.omit({ tools: true }).shape,
  keys: z.enum(['required', 'optional', 'off']),
  key_format: z.enum(['any', 'uuid']).optional(),
  retention: z.string().optional(),
  max_request_bytes: z.number().optional(),
  max_response_bytes: z.number().optional(),
});

export const discoverySchema = z.object({
  site: z.string().describe('The audience that a workload JWT must name.'),
  hosts: z.array(z.string()).readonly(),
  endpoints: z.record(z.enum(['contracts', 'token', 'jwks', 'problems', 'openapi']), z.string()),
  issuers: z.array(z.object({ name: z.string(), kind: z.string(), issuer: z.string() })),
  offers: z.array(offerSchema),
  idempotency: z.object({
    header: z.string(),
    max_key_length: z.number(),
    routes: z.array(keyRuleSchema).describe('The first that matches a request applies. With none, a key is ignored.'),
  }),
});
