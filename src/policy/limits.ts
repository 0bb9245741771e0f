// The `limits` section. Its defaults are finite, and grow so that they never take back what an offer grants.
import type { z } from 'zod';
import type { Wiring } from '../protocol/request.ts';
import type { Ceiling, Limits, Offer, Rate } from './model.ts';
import { mapping, section } from './shapes.ts';
import { defined } from './terms.ts';
import { countBetween, DAY_MS, MAX_COUNT, rate, size } from './units.ts';

const ceilingShape = {
  in_flight: countBetween(1).optional().describe('Requests open at once.'),
  requests: rate.optional().describe('Such as 1000000/d.'),
  mutations: rate.optional().describe('Such as 100000/d.'),
  rate: rate.optional().describe('Such as 500/s.'),
  contracts: countBetween(1).optional().describe('Live contracts, children included.'),
  pending: countBetween(1).optional().describe('Contracts that wait for approval.'),
  negotiations: rate.optional().describe('Calls that make or renew a contract.'),
  tokens: rate.optional().describe('Calls to the token endpoint.'),
};
const stored = size.optional().describe('Bytes of kept responses.');

export const limitsSchema = mapping({
  workload: section(mapping(ceilingShape), {}),
  subject: section(mapping(ceilingShape), {}),
  tenant: section(mapping({ ...ceilingShape, stored }), {}),
  public: section(mapping({ stored }), {}).describe('The pool of keyed writes that have no contract.'),
});

export type LimitsEntry = z.output<typeof limitsSchema>;

/** How many of the level below fit under a default ceiling. */
const FAN_OUT = 4;

const capped = (count: number): number => Math.min(MAX_COUNT, Math.ceil(count));
const per = (periodMs: number, count: number): Rate => ({ count: capped(count), periodMs });

/** The most that a rate lets through in a span, if all of a period's count may be spent at once. */
export const within = (spanMs: number, { count, periodMs }: Rate): number => count * Math.ceil(spanMs / periodMs);

/** Room for every offer at once, in every ttl that touches a day. */
function workloadDefaults(offers: readonly Offer[]): Ceiling {
  const total = (amount: (offer: Offer) => number): number => offers.reduce((sum, offer) => sum + amount(offer), 0);
  const daily = (unit: 'requests' | 'mutations', least: number): Rate =>
    per(
      DAY_MS,
      Math.max(
        least,
        total(({ budget, ttlMs }) => budget[unit] * (Math.ceil(DAY_MS / ttlMs) + 1)),
      ),
    );
  return {
    inFlight: capped(
      Math.max(
        64,
        total(({ budget }) => budget.inFlight ?? 0),
      ),
    ),
    requests: daily('requests', 1_000_000),
    mutations: daily('mutations', 100_000),
    contracts: 20_000,
    pending: 64,
    negotiations: per(60_000, 20_000),
    tokens: per(60_000, 30_000),
  };
}

/** Grows with the level below, whether that is set or not, but does not shrink with it. */
function defaultsAbove(usual: Ceiling, set: Ceiling): Ceiling {
  const count = (key: 'inFlight' | 'contracts' | 'pending'): number =>
    capped(FAN_OUT * Math.max(usual[key] ?? 0, set[key] ?? 0));
  const flow = (key: 'requests' | 'mutations' | 'negotiations' | 'tokens'): Rate =>
    per(usual[key].periodMs, FAN_OUT * Math.max(usual[key].count, within(usual[key].periodMs, set[key])));
  return {
    inFlight: count('inFlight'),
    requests: flow('requests'),
    mutations: flow('mutations'),
    contracts: count('contracts'),
    pending: count('pending'),
    negotiations: flow('negotiations'),
    tokens: flow('tokens'),
  };
}

export function buildLimits(entry: LimitsEntry, offers: readonly Offer[], wiring: Wiring): Limits {
  const over = (defaults: Ceiling, { in_flight, ...rest }: LimitsEntry['workload']): Ceiling => ({
    ...defaults,
    ...defined({ inFlight: in_flight, ...rest } as Partial<Ceiling>),
  });
  const { stored: storedBytes = 2 ** 30, ...tenantEntry } = entry.tenant;
  const forWorkload = workloadDefaults(offers);
  const workload = over(forWorkload, entry.workload);
  const forSubject = defaultsAbove(forWorkload, workload);
  const subject = over(forSubject, entry.subject);
  const tenant = over(defaultsAbove(forSubject, subject), tenantEntry);
  const slots = wiring === 'authz' ? { inFlight: undefined } : {};
  return {
    workload: { ...workload, ...slots },
    subject: { ...subject, ...slots },
    tenant: { ...tenant, ...slots, storedBytes },
    public: { storedBytes: entry.public.stored ?? 2 ** 28 },
  };
}
