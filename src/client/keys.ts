import type { Discovery } from '../protocol/contract.ts';
import { HEADERS } from '../protocol/names.ts';
import type { Call } from './call.ts';

type KeyRule = Discovery['idempotency']['routes'][number];

function matches({ methods, host, prefix, path }: KeyRule, { method, url }: Call): boolean {
  if (methods?.includes(method) === false || (host !== undefined && host !== url.hostname)) return false;
  const pattern = (prefix ?? path ?? '').split('/').filter(Boolean);
  const segments = url.pathname.split('/').filter(Boolean);
  if (prefix === undefined ? segments.length !== pattern.length : segments.length < pattern.length) return false;
  // The site takes a route's rules to hold in any letter case.
  return pattern.every((part, index) => part === '*' || part.toLowerCase() === segments[index]?.toLowerCase());
}

/** The key under which the site will run this call at most once, if it keeps keys for it: the caller's, or a new one. */
export function keyFor(call: Call, rules: readonly KeyRule[]): string | undefined {
  const rule = rules.find((candidate) => matches(candidate, call));
  if (rule === undefined || rule.keys === 'off') return undefined;
  const own = call.headers.get(HEADERS.idempotencyKey);
  if (own !== null) return own;
  // A key that nobody asked for must not turn a large upload into a 413.
  const mayBeTooLarge = call.body instanceof Blob ? call.body.size > (rule.max_request_bytes ?? 0) : call.body !== null;
  return rule.keys === 'optional' && mayBeTooLarge ? undefined : crypto.randomUUID();
}
