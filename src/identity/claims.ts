// From verified claims to the workload that they name.
import { claimAt } from '../policy/claims.ts';
import type { Issuer } from '../policy/model.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { nameWorkload, type Workload } from './workload.ts';

/** Names end up in headers, events and Redis. */
const MAX_NAME_BYTES = 512;

/** The grammar of the SPIFFE ID standard, which allows each ID one spelling only. */
const SPIFFE_ID = /^(spiffe:\/\/[a-z0-9._-]+)(?:\/(?!\.\.?(?:\/|$))[\w.-]+)+$/;

/** `spiffe://` and the trust domain, if this is the SPIFFE ID of a workload. */
export function trustDomainOf(id: unknown): string | undefined {
  return typeof id === 'string' ? SPIFFE_ID.exec(id)?.[1] : undefined;
}

/** The claim as text, if it is fit to name something. */
export function nameIn(claims: Readonly<Record<string, unknown>>, path: readonly string[]): string | Refusal {
  const value = claimAt(claims, path);
  const claim = `"${path.length > 1 ? '/' : ''}${path.join('/')}"`;
  if (value === undefined || value === null || value === '') {
    return refuse('token_invalid', `The credential has no ${claim} claim, which this site needs from its issuer.`);
  }
  // A larger number has lost digits in parsing, and a lone surrogate has no UTF-8 form: two names would become one.
  if (Number.isSafeInteger(value)) return String(value);
  if (typeof value === 'string' && Buffer.byteLength(value) <= MAX_NAME_BYTES && !/\p{Cs}/u.test(value)) return value;
  return refuse('token_invalid', `The ${claim} claim must be an integer or text of at most ${MAX_NAME_BYTES} bytes.`);
}

/** A missing task or tenant claim is refused: leaving it out would otherwise open a second set of accounts. */
export function workloadOf(issuer: Issuer, claims: Readonly<Record<string, unknown>>): Workload | Refusal {
  const sub = nameIn(claims, ['sub']);
  if (isRefusal(sub)) return sub;
  const tenant = issuer.tenantClaim && nameIn(claims, issuer.tenantClaim);
  if (isRefusal(tenant)) return tenant;
  const task = issuer.taskClaim && nameIn(claims, issuer.taskClaim);
  if (isRefusal(task)) return task;
  return { ...nameWorkload(issuer.name, sub, { tenant, task }), sub, claims };
}
