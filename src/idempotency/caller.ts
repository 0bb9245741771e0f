import { hash } from 'node:crypto';
import { isOwnAuthorization } from '../admission/bearers.ts';
import type { Issuers } from '../identity/issuers.ts';
import type { Caller } from '../policy/model.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { RequestHeaders } from '../protocol/request.ts';

/** Whose key it is. Both are digests, so no credential is stored. */
export interface Ownership {
  /** Names the entry. Two requests with different ids never meet. */
  readonly id: string;
  /** What a retry must match to be given the answer. */
  readonly credentials: string;
}

type Claims = Pick<Issuers, 'claimOf'>;

const digest = (...parts: unknown[]): string => hash('sha256', JSON.stringify(parts)).slice(0, 32);

// A retry with a lapsed JWT cannot be matched to its first attempt, and an origin with more leeway would run it again.
const UNVERIFIED = refuse(
  'token_invalid',
  'This route tells callers apart by the JWT in Authorization, which did not verify. Retry with a fresh one and the same key.',
);

/** Every cookie of that name counts, because origins differ on which one they read. */
function cookieOf(header: string | undefined, name: string): string {
  const pairs = (header ?? '').split(';').map((pair) => pair.trim());
  return pairs.filter((pair) => pair.startsWith(`${name}=`) && pair !== `${name}=`).join(';');
}

async function nameCaller(
  caller: Caller,
  headers: RequestHeaders,
  claims: Claims,
): Promise<string | undefined | Refusal> {
  if ('header' in caller) return headers[caller.header];
  if ('cookie' in caller) return cookieOf(headers.cookie, caller.cookie);
  const { authorization } = headers;
  if (!authorization || isOwnAuthorization(authorization)) return undefined;
  return (await claims.claimOf(authorization.replace(/^\w+ +/, ''), caller)) ?? UNVERIFIED;
}

/**
 * A key belongs to the subject, if there is one. Within it, each of a route's callers has keys of its own; where the route
 * names no caller, or the request has none, a retry must bring the same credentials for the origin.
 */
export async function ownershipOf(
  { key, subject, headers }: { key: string; subject: string | undefined; headers: RequestHeaders },
  caller: Caller | undefined,
  claims: Claims,
): Promise<Ownership | Refusal> {
  const name = caller && (await nameCaller(caller, headers, claims));
  if (isRefusal(name)) return name;
  // Routes that name callers differently must not share a name: one might take a header's word for it.
  if (name) return { id: digest(subject, key, Object.entries(caller as Caller).sort(), name), credentials: '' };

  const id = digest(subject, key);
  const authorization = isOwnAuthorization(headers.authorization) ? undefined : headers.authorization;
  return { id, credentials: digest(id, authorization, headers.cookie) };
}
