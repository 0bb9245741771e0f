import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { renderRefusal } from '../../protocol/problem.ts';
import { REASONS, type Reason, type Refusal } from '../../protocol/reasons.ts';
import { problemSchema } from '../../protocol/schemas.ts';

/** A refusal at the token endpoint. `error` is given where the reason alone does not settle OAuth's code. */
export interface TokenRefusal extends Refusal {
  readonly error?: string;
}

export const oauthErrorSchema = problemSchema
  .extend({ error: z.string(), error_description: z.string() })
  .describe('An OAuth error (RFC 6749), with the members of a problem document.');

const CODES: Partial<Record<Reason, string>> = {
  request_invalid: 'invalid_request',
  request_ambiguous: 'invalid_request',
  body_too_large: 'invalid_request',
  token_missing: 'invalid_request',
  proof_invalid: 'invalid_dpop_proof',
  offer_not_available: 'invalid_scope',
  out_of_scope: 'invalid_scope',
};

/** OAuth clients want 400, plain JSON, a string in `error` and no challenge. Throttles and faults keep their status. */
export function sendOauthError(reply: FastifyReply, refusal: TokenRefusal, site: string): FastifyReply {
  const reason = refusal.refused;
  const { retryable } = REASONS[reason];
  const answer = renderRefusal(refusal, { site, cors: [], headers: {} });
  const { 'www-authenticate': _challenge, ...headers } = answer.headers;
  const status = retryable || reason === 'body_too_large' ? answer.status : 400;
  const problem = JSON.parse(answer.body);
  const error = refusal.error ?? CODES[reason] ?? (retryable ? 'temporarily_unavailable' : 'invalid_grant');
  // RFC 6749 allows a description only printable ASCII, without double quotes and backslashes.
  const description = problem.detail.replaceAll('"', "'").replace(/[^ -~]|\\/g, '?');
  return reply
    .code(status)
    .headers(headers)
    .type('application/json')
    .send({ ...problem, status, error, error_description: description });
}
