// The documents that anyone may read.
import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { PROOF_ALGORITHMS } from '../../identity/dpop.ts';
import { PUBLIC_KEY_ALGORITHMS } from '../../identity/jwt.ts';
import type { Offer, Policy } from '../../policy/model.ts';
import { budgetDocument } from '../../policy/terms.ts';
import { formatDuration } from '../../policy/units.ts';
import { CLASSES, type Discovery } from '../../protocol/contract.ts';
import { PATHS } from '../../protocol/names.ts';
import { renderExplanation } from '../../protocol/problem.ts';
import { REASONS, type Reason, refuse } from '../../protocol/reasons.ts';
import { discoverySchema } from '../../protocol/schemas.ts';
import { originOf } from '../app.ts';
import type { AgentDependencies } from './dependencies.ts';
import { describeKeyRules } from './key-rules.ts';
import { GRANT_TYPES, OFFER_SCOPE } from './token-request.ts';

/** Leaves out `subjects` and `claims`, which name the site's customers. */
function describeOffer({ name, purpose, issuers, scope, budget, ...offer }: Offer): Discovery['offers'][number] {
  return {
    name,
    purpose,
    issuers,
    scope,
    budget: budgetDocument(budget),
    ttl: formatDuration(offer.ttlMs),
    max_lifetime: formatDuration(offer.maxLifetimeMs),
    approval: offer.approval,
    require_binding: offer.requireBinding,
  };
}

function describeSite(policy: Policy): Omit<Discovery, 'endpoints'> {
  return {
    site: policy.site,
    hosts: policy.hosts,
    issuers: [...policy.issuers.values()].map(({ name, kind, issuer }) => ({ name, kind, issuer })),
    offers: [...policy.offers.values()].map(describeOffer),
    idempotency: describeKeyRules(policy),
  };
}

/** RFC 9728. It lists no scopes, because MCP clients ask for all that are listed and a token is for one offer. */
function protectedResource(origin: string) {
  return {
    resource: origin,
    authorization_servers: [origin],
    bearer_methods_supported: ['header'],
    dpop_signing_alg_values_supported: PROOF_ALGORITHMS,
    resource_documentation: origin + PATHS.discovery,
  };
}

/** RFC 8414. */
function authorizationServer(origin: string, { offers }: Policy) {
  return {
    issuer: origin,
    token_endpoint: origin + PATHS.token,
    jwks_uri: origin + PATHS.jwks,
    // No grant uses one, but the MCP SDK rejects metadata without it. A person sent there reads what to do instead.
    authorization_endpoint: `${origin}${PATHS.problems}/token_missing`,
    response_types_supported: [],
    grant_types_supported: GRANT_TYPES,
    scopes_supported: [...CLASSES, ...[...offers.keys()].map((name) => OFFER_SCOPE + name)],
    token_endpoint_auth_methods_supported: ['none', 'private_key_jwt', 'tls_client_auth'],
    token_endpoint_auth_signing_alg_values_supported: PUBLIC_KEY_ALGORITHMS,
    dpop_signing_alg_values_supported: PROOF_ALGORITHMS,
    service_documentation: origin + PATHS.discovery,
  };
}

const open = (summary: string) => ({ summary, security: [] });

export const discoveryRoutes: FastifyPluginAsyncZod<AgentDependencies> = async (app, { policy, keys }) => {
  let site = describeSite(policy.current);
  policy.onChange((changed) => {
    site = describeSite(changed);
  });

  app.get(
    PATHS.discovery,
    { schema: { ...open('Offers, issuers, endpoints and idempotency rules'), response: { 200: discoverySchema } } },
    async (request) => {
      const origin = originOf(policy, request);
      const endpoints = {
        contracts: origin + PATHS.contracts,
        token: origin + PATHS.token,
        jwks: origin + PATHS.jwks,
        problems: origin + PATHS.problems,
        openapi: origin + PATHS.openApi,
      };
      return { ...site, endpoints };
    },
  );
  app.get(PATHS.protectedResource, { schema: open('Protected resource metadata (RFC 9728)') }, async (request) =>
    protectedResource(originOf(policy, request)),
  );
  app.get(PATHS.authorizationServer, { schema: open('Authorization server metadata (RFC 8414)') }, async (request) =>
    authorizationServer(originOf(policy, request), policy.current),
  );
  app.get(PATHS.jwks, { schema: open('The public keys that verify tokens') }, async () => keys.jwks());
  app.get(
    `${PATHS.problems}/:reason`,
    { schema: { ...open('The page that explains a refusal'), params: z.object({ reason: z.string() }) } },
    async ({ params: { reason } }, reply) => {
      if (!Object.hasOwn(REASONS, reason)) return reply.refuse(refuse('not_found'));
      const { headers, body } = renderExplanation(reason as Reason);
      return reply.headers(headers).send(body);
    },
  );
};
