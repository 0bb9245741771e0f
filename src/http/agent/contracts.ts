import type { FastifyReply, FastifyRequest } from 'fastify';
import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import type { Held, Holder } from '../../contracts/service.ts';
import { PATHS } from '../../protocol/names.ts';
import { isRefusal, type Refusal } from '../../protocol/reasons.ts';
import { childSchema, contractSchema } from '../../protocol/schemas.ts';
import type { AgentDependencies } from './dependencies.ts';
import { assertionFor, CHILD_CANNOT_NEGOTIATE, holderOf } from './holder.ts';
import { delegationSchema, negotiationSchema, termsOf } from './inputs.ts';
import { MAX_WAIT_S, Waits } from './waits.ts';

const ONE = `${PATHS.contracts}/:id`;
const params = z.object({ id: z.string() });
const response = { 200: contractSchema };

const waitSchema = z.object({
  wait: z.coerce
    .number()
    .min(0)
    .optional()
    .describe(`Seconds to wait while the contract is pending. More than ${MAX_WAIT_S} is lowered.`),
});

/** RFC 7240. */
function preferredWaitS({ headers }: FastifyRequest): number {
  return Number(/(?:^|,)\s*wait\s*=\s*"?(\d+)/i.exec(String(headers.prefer))?.[1] ?? 0);
}

function show(reply: FastifyReply, held: Held | Refusal): FastifyReply {
  return isRefusal(held) ? reply.refuse(held) : reply.send(held.contract);
}

export const contractRoutes: FastifyPluginAsyncZod<AgentDependencies> = async (app, dependencies) => {
  const { negotiation } = dependencies;
  const waits = new Waits();
  app.addHook('preClose', async () => waits.close());

  app.decorateRequest('holder', null);
  app.addHook('onRequest', async (request, reply) => {
    const holder = await holderOf(dependencies, request);
    if (isRefusal(holder)) return reply.refuse(holder);
    request.setDecorator('holder', holder);
  });
  const caller = (request: FastifyRequest): Holder => request.getDecorator('holder');

  app.post(
    PATHS.contracts,
    {
      schema: {
        summary: 'Agree a contract: 201 if it is active, 202 if it waits for approval',
        body: negotiationSchema,
        response: { 201: contractSchema, 202: contractSchema },
      },
    },
    async (request, reply) => {
      const holder = caller(request);
      if ('child' in holder) return reply.refuse(CHILD_CANNOT_NEGOTIATE);
      const { body } = request;
      const held = await negotiation.negotiate(holder, body.offer, body.purpose, termsOf(body));
      if (isRefusal(held)) return reply.refuse(held);
      const { contract } = held;
      reply.header('location', `${PATHS.contracts}/${contract.id}`);
      return reply.code(contract.state === 'pending' ? 202 : 201).send(contract);
    },
  );

  app.get(
    ONE,
    { schema: { summary: 'Read the terms and what is left', params, querystring: waitSchema, response } },
    async (request, reply) => {
      const holder = caller(request);
      const { id } = request.params;
      const waitS = request.query.wait ?? preferredWaitS(request);
      const held = await negotiation.status(holder, id);
      if (isRefusal(held) || held.contract.state !== 'pending' || waitS === 0) return show(reply, held);
      const answer = (signal: AbortSignal) => negotiation.awaitAnswer(holder, id, signal);
      return show(reply, await waits.hold(held.contract.tenant, waitS, reply.raw, answer));
    },
  );

  app.delete(
    ONE,
    { schema: { summary: 'End a contract and its children', params, response } },
    async (request, reply) => show(reply, await negotiation.end(caller(request), request.params.id)),
  );

  app.post(
    `${ONE}/renew`,
    { schema: { summary: 'Carry a contract into the next period', params, response } },
    async (request, reply) => show(reply, await negotiation.renew(caller(request), request.params.id)),
  );

  app.post(
    `${ONE}/children`,
    {
      schema: {
        summary: 'Make a narrower contract for a sub-agent',
        params,
        body: delegationSchema,
        response: { 201: childSchema },
      },
    },
    async (request, reply) => {
      const { body } = request;
      const child = { purpose: body.purpose, name: body.name };
      const held = await negotiation.delegate(caller(request), request.params.id, child, termsOf(body));
      if (isRefusal(held)) return reply.refuse(held);
      const { contract } = held;
      reply.header('location', `${PATHS.contracts}/${contract.id}`);
      return reply.code(201).send({ ...contract, assertion: await assertionFor(dependencies, contract) });
    },
  );
};
