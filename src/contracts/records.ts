// A contract as Redis stores it, and as the APIs show it.
import { NEVER } from '../admission/chain.ts';
import { STATE_NAMES, toBudget } from '../admission/verdicts.ts';
import type { Grant } from '../identity/grant.ts';
import { namesOf } from '../identity/workload.ts';
import type { Budget } from '../policy/model.ts';
import { budgetDocument } from '../policy/terms.ts';
import type { Contract } from '../protocol/contract.ts';
import type { Held } from './service.ts';

/** The part of a contract that no script looks into. Only an approval ever changes it. */
export interface ContractRecord extends Omit<Grant, 'classes' | 'binding'> {
  readonly purpose: string;
  readonly createdAt: number;
  /** For a pending contract: how long it asked to run once approved. */
  readonly ttlMs?: number;
  /** A person approved it for one ttl at most, so it gets no refill where that spans two of its draw's periods. */
  readonly oneAllowance?: true;
}

/** What `view` in records.lua returns. The terms are absent once an ancestor has been forgotten. */
export interface View {
  readonly record: ContractRecord;
  readonly standing: {
    readonly state: number;
    readonly now: number;
    readonly expiresAt: number;
    readonly bannedUntil: number;
    readonly budget?: Parameters<typeof toBudget>;
    readonly remaining?: [inFlight: number, requests: number, mutations: number];
    readonly renewableUntil?: number;
  };
}

export const timestamp = (ms: number): string => new Date(ms).toISOString();

export const budgetIn = ({ standing }: View): Budget => toBudget(...(standing.budget ?? [NEVER, 0, 0, NEVER, 1]));

export function toContract(view: View): Contract {
  const { record, standing } = view;
  const state = STATE_NAMES[standing.state] ?? 'ended';
  const budget = budgetIn(view);
  const [slotsLeft, requestsLeft, mutationsLeft] = standing.remaining ?? [0, 0, 0];
  return {
    id: record.contract,
    state,
    offer: record.offer,
    purpose: record.purpose,
    workload: record.workload,
    tenant: namesOf(record.workload).tenant,
    scope: record.scope,
    budget: budgetDocument(budget),
    remaining: { in_flight: budget.inFlight && slotsLeft, requests: requestsLeft, mutations: mutationsLeft },
    created_at: timestamp(record.createdAt),
    expires_at: timestamp(standing.expiresAt || record.createdAt),
    renewable_until: standing.renewableUntil ? timestamp(standing.renewableUntil) : undefined,
    parent: record.ancestors.at(-1),
    name: record.name,
  };
}

export function toHeld(view: View): Held {
  const { contract, ancestors, workload, offer, name, scope } = view.record;
  return { contract: toContract(view), grant: { contract, ancestors, workload, offer, name, scope } };
}

/** The members by which an event names a contract. */
export function eventNames({
  workload,
  contract,
  name,
  offer,
  ancestors,
}: ContractRecord): Record<string, string | undefined> {
  return { workload, tenant: namesOf(workload).tenant, contract, name, offer, parent: ancestors.at(-1) };
}
