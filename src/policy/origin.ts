import type { RequestHeaders } from '../protocol/request.ts';
import type { Policy } from './model.ts';

const LOOPBACK = /^(?:localhost|127\.0\.0\.1|\[::1\])(?::\d{1,5})?$/;

/**
 * The origin on which to build the links that one caller is given. It is the one that the caller used, if that is a
 * host of the policy or the caller's own machine (`admitd dev`, a forwarded port), and otherwise the site. So no Host
 * header can make a link that leads credentials to a stranger.
 */
export function originFor(policy: Pick<Policy, 'site' | 'hosts'>, host: string, headers: RequestHeaders): string {
  const authority = host.toLowerCase();
  if (LOOPBACK.test(authority)) return `${headers['x-forwarded-proto'] === 'https' ? 'https' : 'http'}://${authority}`;
  const name = authority.replace(/:\d+$/, '');
  if (!policy.hosts.includes(name)) return policy.site;
  const url = new URL(policy.site);
  url.hostname = name;
  return url.origin;
}
