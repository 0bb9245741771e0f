import type { Policy } from '../policy/model.ts';
import { originFor } from '../policy/origin.ts';

/** RFC 3986's normal form, since a client and a proxy may each spell an escape in their own way. */
function normalPath({ pathname }: URL): string {
  return pathname.replace(/%[0-9a-f]{2}/gi, (escaped) => {
    const character = String.fromCharCode(Number.parseInt(escaped.slice(1), 16));
    return /[\w.~-]/.test(character) ? character : escaped.toUpperCase();
  });
}

/**
 * Whether a DPoP proof's `htu` names this request. The policy says what the site's origins are: a TLS terminator hides
 * the scheme and port, and to trust the Host header would let in a proof that was made for a stranger's server.
 */
export function namesRequest(htu: unknown, policy: Policy, host: string, path: string): boolean {
  const named = typeof htu === 'string' ? URL.parse(htu) : null;
  if (!named) return false;
  // On loopback nothing tells the scheme, so the proof's own is taken.
  const own = URL.parse(originFor(policy, host, { 'x-forwarded-proto': named.protocol.slice(0, -1) }));
  const asked = own && URL.parse(own.origin + path);
  if (!asked || normalPath(named) !== normalPath(asked)) return false;
  if (named.origin === asked.origin) return true;
  // A forwarded port reaches the site under a loopback name.
  return !policy.hosts.includes(asked.hostname) && named.origin === new URL(policy.site).origin;
}
