// The one place where a refusal becomes an HTTP answer, whichever way it leaves.
import escapeHtml from 'escape-html';
import { HEADERS, PATHS } from './names.ts';
import { REASONS, type Reason, type Refusal } from './reasons.ts';
import type { RequestHeaders } from './request.ts';

export interface Answer {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body: string;
}

export interface Audience {
  /** Where links lead. */
  readonly site: string;
  readonly cors: readonly string[];
  /** The request's headers. */
  readonly headers: RequestHeaders;
}

const DEFAULT_RETRY_MS = 1000;
const EXPOSED = `retry-after, retry-after-ms, ratelimit, ratelimit-policy, www-authenticate, ${HEADERS.replayed}, ${HEADERS.reason}`;

const PAGE_HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': "default-src 'none'",
  'x-content-type-options': 'nosniff',
};

function page(reason: Reason, paragraphs: (string | undefined)[]): string {
  const { status, title } = REASONS[reason];
  const text = paragraphs.flatMap((paragraph) => (paragraph ? `<p>${escapeHtml(paragraph)}</p>` : [])).join('\n');
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>${status} ${escapeHtml(title)}</title>
<h1>${escapeHtml(title)}</h1>
${text}
<p><code>${status} ${reason}</code> · <a href="${PATHS.discovery}">What this site offers to agents</a></p></html>
`;
}

/** The page that a problem's `type` links to. */
export function renderExplanation(reason: Reason): Answer {
  const { retryable, advice } = REASONS[reason];
  const retry = retryable ? 'The same request may succeed later.' : 'Repeating the same request will not help.';
  return { status: 200, headers: { ...PAGE_HEADERS }, body: page(reason, [advice, retry]) };
}

/** The headers that let a script on an allowed origin read an answer of admitd's; none for any other origin. */
export function corsHeaders({ cors, headers: { origin } }: Audience): Record<string, string> {
  if (origin === undefined) return {};
  const named = cors.includes(origin);
  if (!named && !cors.includes('*')) return {};
  return {
    'access-control-allow-origin': named ? origin : '*',
    ...(named && { 'access-control-allow-credentials': 'true' }),
    'access-control-expose-headers': EXPOSED,
    vary: 'origin',
  };
}

function challenge(reason: Reason, site: string): string {
  const links = `resource_metadata="${site}${PATHS.protectedResource}", admission="${site}${PATHS.discovery}"`;
  if (reason === 'token_missing') return `Bearer ${links}`;
  if (reason === 'proof_invalid') return `DPoP error="invalid_dpop_proof", ${links}`;
  return `Bearer error="invalid_token", ${links}`;
}

export const isBrowser = ({ headers }: Audience): boolean => headers.accept?.startsWith('text/html') ?? false;

export function renderRefusal(refusal: Refusal, audience: Audience): Answer {
  const reason = refusal.refused;
  const { status, retryable, title, advice } = REASONS[reason];
  const detail = refusal.detail ?? advice;
  const headers: Record<string, string> = {
    'content-type': 'application/problem+json',
    'cache-control': 'no-store',
    [HEADERS.reason]: reason,
    // The Stripe and OpenAI clients obey these rather than the status.
    'stripe-should-retry': String(retryable),
    'x-should-retry': String(retryable),
    ...corsHeaders(audience),
  };
  if (retryable) {
    const retryAfterMs = Math.max(1, Math.ceil(refusal.retryAfterMs ?? DEFAULT_RETRY_MS));
    headers['retry-after'] = String(Math.ceil(retryAfterMs / 1000));
    headers['retry-after-ms'] = String(retryAfterMs);
  }
  if (status === 401) headers['www-authenticate'] = challenge(reason, audience.site);

  if (isBrowser(audience)) {
    return { status, headers: { ...headers, ...PAGE_HEADERS }, body: page(reason, [refusal.detail, advice]) };
  }
  const body = JSON.stringify({
    type: `${audience.site}${PATHS.problems}/${reason}`,
    title,
    status,
    detail,
    reason,
    retryable,
    renewable_at: refusal.renewableAt === undefined ? undefined : new Date(refusal.renewableAt).toISOString(),
    ...refusal.members,
    // Stripe's client takes a body without `error` for success, whatever the status.
    error: { code: reason, message: `${title}. ${detail}` },
  });
  return { status, headers, body };
}
