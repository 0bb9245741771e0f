// A chain as accounts.lua takes it: the ids of a contract's accounts, and their limits.
import type { Lineage } from '../identity/grant.ts';
import { namesOf } from '../identity/workload.ts';
import type { Ceiling, Limits, Offer, Rate } from '../policy/model.ts';
import { accountOf, digestId, tenantTag } from '../redis/ids.ts';

/** No limit, and no end. */
export const NEVER = 9e13;

/** The levels above draws, in the order in which they stand in a chain. */
export const CHAIN_LEVELS = ['tenant', 'subject', 'workload'] as const;

export const accountIds = {
  tenant: 'tenant',
  subject: (subject: string): string => digestId('subject', subject),
  workload: (workload: string): string => digestId('workload', workload),
  draw: (workload: string, offer: string): string => digestId('draw', workload, offer),
};

export interface Chain {
  readonly tag: string;
  /** The account ids from the subject down to the contract, joined. */
  readonly name: string;
}

export function chainOf({ workload, offer, ancestors, contract }: Lineage): Chain {
  const { tenant, subject } = namesOf(workload);
  const shared = [accountIds.subject(subject), accountIds.workload(workload), accountIds.draw(workload, offer)];
  return { tag: tenantTag(tenant), name: [...shared, ...ancestors.map(accountOf), accountOf(contract)].join('') };
}

function limitsOf(inFlight: number | undefined, requests: Rate, mutations: Rate, rate: Rate | undefined): number[] {
  const { count, periodMs } = rate ?? { count: NEVER, periodMs: 1 };
  return [inFlight ?? NEVER, requests.count, requests.periodMs, mutations.count, mutations.periodMs, count, periodMs];
}

export function drawLimits({ budget: { inFlight, requests, mutations, rate }, ttlMs: periodMs }: Offer): number[] {
  return limitsOf(inFlight, { count: requests, periodMs }, { count: mutations, periodMs }, rate);
}

export function ceilingsOf(limits: Limits): number[][] {
  return CHAIN_LEVELS.map((level): Ceiling => limits[level]).map((ceiling) =>
    limitsOf(ceiling.inFlight, ceiling.requests, ceiling.mutations, ceiling.rate),
  );
}
