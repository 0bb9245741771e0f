import formbody from '@fastify/formbody';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import type { Holder } from '../../contracts/service.ts';
import type { Binding } from '../../identity/grant.ts';
import type { TokenReply } from '../../protocol/contract.ts';
import { PATHS } from '../../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../../protocol/reasons.ts';
import { tokenReplySchema } from '../../protocol/schemas.ts';
import { tagOf, tenantTag } from '../../redis/ids.ts';
import { originOf, refusalFor } from '../app.ts';
import type { AgentDependencies } from './dependencies.ts';
import { assertionFor, CHILD_CANNOT_NEGOTIATE, identify, peerOf } from './holder.ts';
import { oauthErrorSchema, sendOauthError, type TokenRefusal } from './oauth-error.ts';
import { OFFER_SCOPE, readTokenRequest, type TokenRequest, tokenFormSchema } from './token-request.ts';

const BINDING_REQUIRED = refuse(
  'proof_invalid',
  'This offer gives only bound tokens. Send a DPoP proof or a SPIFFE client certificate.',
);

const pending = (contract: string): TokenRefusal => ({
  ...refuse('contract_inactive', 'The contract is waiting for approval.'),
  error: 'authorization_pending',
  members: { contract, state: 'pending' },
});

export const tokenRoute: FastifyPluginAsyncZod<AgentDependencies> = async (app, dependencies) => {
  const { policy, negotiation, tokens, proofs } = dependencies;

  async function bindingOf(request: FastifyRequest, holder: Holder): Promise<Binding | Refusal | undefined> {
    const { dpop } = request.headers;
    if (dpop !== undefined) {
      const tag = 'child' in holder ? tagOf(holder.child) : tenantTag(holder.tenant);
      return proofs.verify(String(dpop), { method: 'POST', host: request.host, path: request.url, tag });
    }
    const spiffeId = peerOf(request);
    return spiffeId === undefined ? undefined : { spiffeId };
  }

  const needsBinding = (offer: string): boolean => policy.current.offers.get(offer)?.requireBinding === true;

  async function contractFor(holder: Holder, asked: TokenRequest): Promise<string | TokenRefusal> {
    if (asked.contract !== undefined) return asked.contract;
    if ('child' in holder) return asked.offer === undefined ? holder.child : CHILD_CANNOT_NEGOTIATE;
    if (asked.offer === undefined) {
      return refuse('request_invalid', `Give a contract's id in contract, or the scope ${OFFER_SCOPE}NAME.`);
    }
    const held = await negotiation.findOrNegotiate(holder, asked.offer, asked.purpose);
    return isRefusal(held) ? held : held.contract.id;
  }

  async function grant(request: FastifyRequest, asked: TokenRequest): Promise<TokenReply | TokenRefusal> {
    const holder = await identify(dependencies, asked.jwt, peerOf(request));
    if (isRefusal(holder)) {
      return asked.asClient && holder.refused !== 'unavailable' ? { ...holder, error: 'invalid_client' } : holder;
    }
    const binding = await bindingOf(request, holder);
    if (isRefusal(binding)) return binding;
    // Checked first as well, so that a call that cannot get a token leaves no contract behind.
    if (!binding && asked.offer !== undefined && needsBinding(asked.offer)) return BINDING_REQUIRED;
    const id = await contractFor(holder, asked);
    if (isRefusal(id)) return id;
    const held = await negotiation.authorizeToken(holder, id);
    if (isRefusal(held)) return held.members?.state === 'pending' ? pending(id) : held;
    if (!binding && needsBinding(held.contract.offer)) return BINDING_REQUIRED;

    const { token, expiresInS } = await tokens.issue({ ...held.grant, classes: asked.classes, binding });
    const isOwn = 'child' in holder && holder.child === id;
    return {
      access_token: token,
      token_type: binding && 'jkt' in binding ? 'DPoP' : 'Bearer',
      expires_in: expiresInS,
      scope: asked.classes.join(' '),
      contract: id,
      assertion: isOwn ? await assertionFor(dependencies, held.contract) : undefined,
    };
  }

  const sendError = (reply: FastifyReply, refusal: TokenRefusal): FastifyReply =>
    sendOauthError(reply, refusal, originOf(policy, reply.request));

  await app.register(formbody);
  app.setErrorHandler((error: FastifyError, request, reply) => sendError(reply, refusalFor(error, request)));
  app.post(
    PATHS.token,
    {
      schema: {
        summary: 'Get a token for a contract',
        security: [],
        consumes: ['application/x-www-form-urlencoded'],
        body: tokenFormSchema,
        response: { 200: tokenReplySchema, default: oauthErrorSchema },
      },
    },
    async (request, reply) => {
      const asked = readTokenRequest(request.body);
      const outcome = isRefusal(asked) ? asked : await grant(request, asked);
      return isRefusal(outcome) ? sendError(reply, outcome) : reply.send(outcome);
    },
  );
};
