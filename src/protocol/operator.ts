// The documents of the operator API. The console and the CLI take their types from here with `import type`.
import { z } from 'zod';
import { LEVELS } from './contract.ts';
import { ROLES, WINDOWS } from './oversight.ts';
import { contractSchema } from './schemas.ts';

const time = z.iso.datetime();
const author = { actor: z.string(), reason: z.string() };
const counts = { allowed: z.number(), refused: z.number() };
const byReason = z.record(z.string(), z.number());

export const sessionSchema = z.object({ name: z.string(), role: z.enum(ROLES), site: z.string() });
export type Session = z.infer<typeof sessionSchema>;

export const contractPageSchema = z.object({
  contracts: z.array(contractSchema).describe('Newest first.'),
  next: z.string().optional().describe('The `cursor` of the next page. Only its absence marks the end.'),
});
export type ContractPage = z.infer<typeof contractPageSchema>;

const changeSchema = z
  .object({
    time,
    event: z.string(),
    ...author,
    contract: z.string().optional(),
    name: z.string().optional().describe('The workload, subject or tenant that a ban names.'),
    level: z.enum(LEVELS).optional(),
    offer: z.string().optional(),
    terms: z.record(z.string(), z.unknown()).optional(),
  })
  .meta({ id: 'Change' });
export const changesSchema = z.object({ changes: z.array(changeSchema) });
export type ChangeDocument = z.infer<typeof changeSchema>;

export const banSchema = z.object({
  level: z.enum(LEVELS),
  name: z.string(),
  offer: z.string().optional().describe('Present where a workload is banned from one offer only.'),
});
export const banInForceSchema = banSchema
  .extend({ ...author, since: time, until: time.optional() })
  .meta({ id: 'Ban' });
export type BanDocument = z.infer<typeof banInForceSchema>;

export const unknownKeySchema = z
  .object({
    id: z.string(),
    key: z.string().describe('The Idempotency-Key, which the origin saw too.'),
    tenant: z.string().optional(),
    workload: z.string().optional(),
    contract: z.string().optional(),
    method: z.string(),
    host: z.string(),
    path: z.string(),
    request_id: z.string(),
    started_at: time,
    expires_at: time,
  })
  .meta({ id: 'UnknownKey' });
export type UnknownKey = z.infer<typeof unknownKeySchema>;

export const refusalsSchema = z.object({ refusals: byReason });

const contractUsageSchema = z.object({ ...counts, contract: contractSchema }).meta({ id: 'ContractUsage' });
export type ContractUsage = z.infer<typeof contractUsageSchema>;

export const usageSchema = z.object({
  window: z.enum(WINDOWS),
  step_ms: z.number(),
  ...counts,
  series: z.array(z.object({ time, ...counts })).describe('Oldest first. The last step is still filling.'),
  reasons: byReason.describe('Refusals by reason.'),
  spenders: z.array(contractUsageSchema).describe('The contracts with the most requests allowed.'),
  offenders: z.array(contractUsageSchema).describe('The contracts with the most requests refused.'),
  storms: z
    .array(contractUsageSchema)
    .describe('The contracts that were mostly refused in the last few seconds, worst first, whatever the window.'),
  workloads: z
    .array(z.object({ ...counts, workload: z.string() }))
    .describe('The workloads with the most requests, over all their contracts and children.'),
});
export type UsageDocument = z.infer<typeof usageSchema>;

export const liveEventSchema = z
  .looseObject({
    time,
    event: z.string().describe('`decision`, a change such as `contract_revoked`, or `events_skipped`.'),
    reason: z.string(),
    decision: z.enum(['allow', 'deny', 'throttle']).optional(),
    contract: z.string().optional(),
    workload: z.string().optional(),
  })
  .meta({ id: 'Event' });
export type LiveEvent = z.infer<typeof liveEventSchema>;
