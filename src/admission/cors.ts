import { type Answer, type Audience, corsHeaders } from '../protocol/problem.ts';

/**
 * The answer to a CORS preflight from an allowed origin. A preflight carries no token, and anybody can forge one, so it
 * is answered here: passing it on would be an unmetered way to the origin.
 */
export function answerPreflight(method: string, audience: Audience): Answer | undefined {
  const asked = audience.headers['access-control-request-method'];
  if (method !== 'OPTIONS' || !asked) return undefined;
  const allowed = corsHeaders(audience);
  if (!allowed['access-control-allow-origin']) return undefined;
  const headers = {
    ...allowed,
    'access-control-allow-methods': asked,
    'access-control-allow-headers': audience.headers['access-control-request-headers'] ?? 'authorization',
    'access-control-max-age': '600',
  };
  return { status: 204, headers, body: '' };
}
