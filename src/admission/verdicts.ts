// What the scripts answer, as plain types. accounts.lua has the same numbers.
import type { Budget } from '../policy/model.ts';
import type { ContractState } from '../protocol/contract.ts';
import type { Reason, Refusal } from '../protocol/reasons.ts';
import { NEVER } from './chain.ts';

export const ACTIVE = 0;

/** A contract whose ancestor has been forgotten is `unknown`, which can only be long after it ended. */
export const STATE_NAMES: readonly ContractState[] = [
  'active',
  'pending',
  'denied',
  'revoked',
  'ended',
  'expired',
  'ended',
];

interface Verdict {
  readonly reason: Reason;
  readonly detail?: string;
  /** No later request under the contract can get another answer. */
  readonly terminal?: true;
}

const VERDICTS: readonly (Verdict | undefined)[] = [
  undefined,
  { reason: 'contract_inactive', detail: 'The contract is waiting for approval.' },
  { reason: 'contract_inactive', detail: 'The contract was denied.', terminal: true },
  { reason: 'contract_revoked', terminal: true },
  { reason: 'contract_inactive', detail: 'The contract has been ended.', terminal: true },
  { reason: 'contract_expired', terminal: true },
  { reason: 'contract_inactive', detail: 'The contract is not on record.' },
  { reason: 'requests_exhausted' },
  { reason: 'mutations_exhausted' },
  { reason: 'rate_exceeded' },
  { reason: 'in_flight_exceeded' },
  { reason: 'unavailable', detail: 'The request lost its slot.' },
];

/** By place in the chain. The contract's own limit needs no comment. */
const LIMITED_BY = [
  undefined,
  "The limit is the tenant's, over all its workloads.",
  "The limit is the subject's, over all its workloads.",
  "The limit is the workload's, over all its contracts.",
  "The limit is the offer's, over all the workload's contracts under it.",
];

export interface Rejection extends Refusal {
  readonly terminal?: true;
  /** The contract's in-flight cap. */
  readonly inFlight?: number;
}

/** `at` is when the obstacle goes, if it does, and `now` is on the same clock. */
export function rejectionFor(code: number, at = 0, now = 0, place = 0, inFlight?: number): Rejection {
  const { reason, detail = LIMITED_BY[place], terminal } = VERDICTS[code] as Verdict;
  const passes = at > now && at < NEVER;
  if (reason === 'rate_exceeded') return { refused: reason, detail, retryAfterMs: at - now };
  return { refused: reason, detail, renewableAt: passes ? at : undefined, terminal, inFlight };
}

/** Where a contract stands once a request has been admitted. Times are on Redis's clock. */
export interface Standing {
  readonly at: number;
  readonly expiresAt: number;
  /** When the allowances are refilled or, failing that, expire. */
  readonly periodEndsAt: number;
  readonly requestsLeft: number;
  readonly mutationsLeft: number;
  readonly budget: Budget;
}

export const RULING_BYTES = 82;

/** From the five numbers of `budgetOf` in accounts.lua. */
export function toBudget(
  inFlight: number,
  requests: number,
  mutations: number,
  count: number,
  periodMs: number,
): Budget {
  return {
    inFlight: inFlight < NEVER ? inFlight : undefined,
    requests,
    mutations,
    rate: count < NEVER ? { count, periodMs } : undefined,
  };
}

/** Reads what `ruling` in rulings.lua packs. */
export function readRuling(bytes: Buffer, offset: number, now: number): Standing | Rejection {
  const number = (index: number): number => bytes.readDoubleLE(offset + 2 + 8 * index);
  const code = bytes[offset] as number;
  if (code !== ACTIVE) return rejectionFor(code, number(0), now, bytes[offset + 1], number(5));
  return {
    at: now,
    requestsLeft: number(1),
    mutationsLeft: number(2),
    expiresAt: number(3),
    periodEndsAt: number(4),
    budget: toBudget(number(5), number(6), number(7), number(8), number(9)),
  };
}
