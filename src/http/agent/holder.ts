// Who is calling the agent API.
import type { FastifyRequest } from 'fastify';
import type { Holder } from '../../contracts/service.ts';
import { MAX_DURATION_MS } from '../../policy/units.ts';
import type { Contract } from '../../protocol/contract.ts';
import { HEADERS, TOKEN_PREFIX } from '../../protocol/names.ts';
import { type Refusal, refuse } from '../../protocol/reasons.ts';
import { bearerOf } from '../app.ts';
import type { AgentDependencies } from './dependencies.ts';

/** An operator can extend a contract past its offer's lifetime, and the child's assertion must last as long. */
const AMENDMENT_MARGIN_MS = MAX_DURATION_MS;

export const CHILD_CANNOT_NEGOTIATE = refuse(
  'offer_not_available',
  "A child's assertion reaches that contract and its descendants only.",
);

/** The SPIFFE ID of the client certificate that Envoy verified. Check sets the header and removes a client's own. */
export function peerOf(request: FastifyRequest): string | undefined {
  const peer = request.headers[HEADERS.peer];
  return typeof peer === 'string' && peer.startsWith('spiffe://') ? peer : undefined;
}

/** A JWT that fails is never passed over for the certificate, which may belong to someone with more rights. */
export async function identify(
  { issuers, tokens }: AgentDependencies,
  jwt: string | undefined,
  peer: string | undefined,
): Promise<Holder | Refusal> {
  if (jwt !== undefined) return jwt.startsWith(TOKEN_PREFIX) ? tokens.verifyAssertion(jwt) : issuers.verify(jwt);
  if (peer !== undefined) return issuers.fromCertificate(peer);
  return refuse('token_missing', "Send a workload JWT, a child's assertion or a SPIFFE client certificate.");
}

export async function holderOf(dependencies: AgentDependencies, request: FastifyRequest): Promise<Holder | Refusal> {
  const jwt = bearerOf(request);
  if (request.headers.authorization !== undefined && jwt === undefined) {
    return refuse('token_invalid', 'Authorization must be "Bearer" and then a workload JWT or an assertion.');
  }
  return identify(dependencies, jwt, peerOf(request));
}

/** What ends an assertion is its contract's state, which every call reads; its own expiry must never come first. */
export function assertionFor({ policy, tokens }: AgentDependencies, child: Contract): Promise<string> {
  const lifetimeMs = policy.current.offers.get(child.offer)?.maxLifetimeMs ?? 0;
  return tokens.issueAssertion(child.id, Date.parse(child.expires_at) + lifetimeMs + AMENDMENT_MARGIN_MS);
}
