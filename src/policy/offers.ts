// The `offers` section.
import { z } from 'zod';
import type { Wiring } from '../protocol/request.ts';
import { claimAt, claimPath, claimSchema } from './claims.ts';
import type { Offer } from './model.ts';
import { expecting, keyed, list, mapping, matching, nameSchema, oneOf, type Report, section, text } from './shapes.ts';
import { budgetSchema, defined, scopeSchema } from './terms.ts';
import { countBetween, DAY_MS, formatDuration, lifetime } from './units.ts';

const HOUR_MS = 3_600_000;
const DEFAULT_IN_FLIGHT = 8;
const DEFAULT_REQUESTS = 10_000;

const GLOB = 'a value, in which * is any text';
const globs = list(z.union([text(GLOB, 1024), z.boolean().transform(String)], { error: expecting(GLOB) }), 1000);

export const offerSchema = mapping({
  purpose: matching('one line of text', /^\P{Cc}+$/u, 200)
    .optional()
    .describe('For contracts that are made with none.'),
  issuers: list(nameSchema, 1000).describe('The issuers whose workloads may have it.'),
  subjects: globs.optional().describe('The `sub` must match one of these. A * is any text.'),
  claims: keyed(claimSchema, globs, 64).optional().describe('Each claim must match one of its values.'),
  scope: scopeSchema.describe('The requests that it allows.'),
  budget: section(budgetSchema, {}).describe('The most that one workload gets in each ttl.'),
  ttl: lifetime().optional().describe('The life of a contract, and the period of the budget. Default 1h.'),
  max_lifetime: lifetime().optional().describe('How far renewals can take one contract.'),
  approval: oneOf(['auto', 'human'], { automatic: 'auto', manual: 'human' })
    .optional()
    .describe('Default: human where mutations are above 0.'),
  approval_timeout: lifetime().optional().describe('When an unanswered request lapses. Default 1h.'),
  binding: oneOf(['required', 'optional'])
    .optional()
    .describe('Whether tokens must be bound to a DPoP key or a client certificate.'),
  revoke_after: mapping({ refusals: countBetween(1), within: lifetime() })
    .optional()
    .describe('Revokes a contract that is refused this often.'),
});

export type OfferEntry = z.output<typeof offerSchema>;

/** A `*` is any text. No regular expression is built, so no subject can make the match slow. */
function matchesGlob(glob: string, value: string): boolean {
  const [first = '', ...middle] = glob.split('*');
  const last = middle.pop();
  if (last === undefined) return value === glob;
  let at = first.length;
  for (const part of middle) {
    const found = value.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return value.startsWith(first) && value.endsWith(last) && value.length - last.length >= at;
}

/** A claim that is a list, such as `groups`, matches if any item does. */
function matchesClaim(claims: unknown, path: readonly string[], wanted: readonly string[]): boolean {
  return [claimAt(claims, path)]
    .flat()
    .some(
      (item) =>
        typeof item !== 'object' && item !== undefined && wanted.some((glob) => matchesGlob(glob, String(item))),
    );
}

export function buildOffer(name: string, entry: OfferEntry, wiring: Wiring, report: Report): Offer {
  const { issuers, subjects, scope, ttl: ttlMs = HOUR_MS, revoke_after } = entry;
  const mutations = entry.budget.mutations ?? 0;
  const approval = entry.approval ?? (mutations > 0 ? 'human' : 'auto');
  // What a person approved for one ttl does not run on unless the policy says so.
  const maxLifetimeMs = entry.max_lifetime ?? (approval === 'auto' ? Math.max(DAY_MS, ttlMs) : ttlMs);
  if (maxLifetimeMs < ttlMs) {
    report.error(['offers', name, 'max_lifetime'], `is shorter than the ttl of ${formatDuration(ttlMs)}`);
  }
  const claims = Object.entries(entry.claims ?? {}).map(([claim, wanted]) => ({ path: claimPath(claim), wanted }));
  return defined({
    name,
    purpose: entry.purpose ?? name,
    issuers,
    isOpenTo: (issuer, sub, given) =>
      issuers.includes(issuer) &&
      (subjects?.some((glob) => matchesGlob(glob, sub)) ?? true) &&
      claims.every(({ path, wanted }) => matchesClaim(given, path, wanted)),
    scope,
    budget: {
      ...(wiring === 'authz' ? {} : { inFlight: DEFAULT_IN_FLIGHT }),
      requests: Math.max(DEFAULT_REQUESTS, mutations),
      mutations,
      ...entry.budget,
    },
    ttlMs,
    maxLifetimeMs,
    approval,
    approvalTimeoutMs: entry.approval_timeout ?? HOUR_MS,
    requireBinding: entry.binding === 'required',
    revokeAfter: revoke_after && { refusals: revoke_after.refusals, withinMs: revoke_after.within },
  } satisfies Offer);
}
