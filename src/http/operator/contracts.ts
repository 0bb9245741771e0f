import type { FastifyReply } from 'fastify';
import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { mapping, oneOf, text } from '../../policy/shapes.ts';
import { budgetSchema, scopeSchema, ttlSchema } from '../../policy/terms.ts';
import { type Contract, STATES } from '../../protocol/contract.ts';
import { changesSchema, contractPageSchema, refusalsSchema } from '../../protocol/operator.ts';
import { isRefusal, type Refusal, refuse } from '../../protocol/reasons.ts';
import { contractSchema } from '../../protocol/schemas.ts';
import { isContractId } from '../../redis/ids.ts';
import type { OperatorDependencies } from './dependencies.ts';
import { authorOf, contractIdSchema, limitSchema, nameSchema, contractParams as params, withReason } from './inputs.ts';

const ONE = '/v1/contracts/:id';
const NO_SUCH_CONTRACT = refuse('not_found', 'No contract on record has this id.');
const response = { 200: contractSchema };

const searchSchema = mapping({
  q: text('words to look for').optional().describe('Words that are each in the id, workload, offer, name or purpose.'),
  workload: nameSchema.optional().describe('A workload, or a subject for all its workloads.'),
  tenant: nameSchema.optional(),
  offer: nameSchema.optional(),
  state: oneOf(STATES).optional(),
  purpose: text('part of a purpose', 500).optional().describe('Part of the purpose, in any letter case.'),
  parent: contractIdSchema.optional(),
  limit: limitSchema(50, 500),
  cursor: z
    .string()
    .regex(/^\d{1,16}-\w{1,64}$/, 'is not the `next` of an earlier page')
    .optional(),
});

const budget = budgetSchema.optional();
const ttl = ttlSchema.optional();
const approvalSchema = withReason({ scope: scopeSchema.optional(), budget, ttl });
const amendmentSchema = withReason({ budget, ttl: ttl.describe('The new life of the contract, from now.') }).refine(
  (body) => body.ttl !== undefined || Object.keys(body.budget ?? {}).length > 0,
  'changes nothing: give a budget or a ttl',
);

const show = (reply: FastifyReply, outcome: Contract | Refusal): FastifyReply =>
  isRefusal(outcome) ? reply.refuse(outcome) : reply.send(outcome);

export const contractRoutes: FastifyPluginAsyncZod<OperatorDependencies> = async (app, { oversight, views }) => {
  app.addHook('preHandler', async (request, reply) => {
    const { id } = request.params as { id?: string };
    if (id !== undefined && !isContractId(id)) return reply.refuse(NO_SUCH_CONTRACT);
  });
  const find = async (id: string): Promise<Contract | Refusal> => (await oversight.read([id]))[0] ?? NO_SUCH_CONTRACT;

  app.get(
    '/v1/contracts',
    { schema: { summary: 'List and search', querystring: searchSchema, response: { 200: contractPageSchema } } },
    ({ query }) => views.directory.search(query),
  );

  app.get(ONE, { schema: { summary: 'Read the terms and what is left', params, response } }, async (request, reply) =>
    show(reply, await find(request.params.id)),
  );

  app.get(
    `${ONE}/history`,
    { schema: { summary: 'Who changed the contract, and why', params, response: { 200: changesSchema } } },
    async ({ params: { id } }, reply) => {
      const [contract, changes] = await Promise.all([find(id), oversight.history(id)]);
      return isRefusal(contract) ? reply.refuse(contract) : { changes };
    },
  );

  app.get(
    `${ONE}/refusals`,
    { schema: { summary: "The contract's refusals by reason", params, response: { 200: refusalsSchema } } },
    async ({ params: { id } }, reply) => {
      const [contract, refusals] = await Promise.all([find(id), views.refusals.of(id)]);
      return isRefusal(contract) ? reply.refuse(contract) : { refusals };
    },
  );

  app.post(
    `${ONE}/approve`,
    { schema: { summary: 'Approve, on the terms asked for or narrower ones', params, body: approvalSchema, response } },
    async (request, reply) => {
      const { reason, ttl: ttlMs, ...terms } = request.body;
      return show(reply, await oversight.approve(request.params.id, authorOf(request, reason), { ...terms, ttlMs }));
    },
  );

  app.post(
    `${ONE}/amend`,
    { schema: { summary: 'Raise, lower or extend an active contract', params, body: amendmentSchema, response } },
    async (request, reply) => {
      const { reason, ttl: ttlMs, ...terms } = request.body;
      return show(reply, await oversight.amend(request.params.id, authorOf(request, reason), { ...terms, ttlMs }));
    },
  );

  const endings = { deny: 'Deny a pending contract', revoke: 'Stop a contract, its children and their open requests' };
  for (const action of ['deny', 'revoke'] as const) {
    app.post(
      `${ONE}/${action}`,
      { schema: { summary: endings[action], params, body: withReason({}), response } },
      async (request, reply) =>
        show(reply, await oversight[action](request.params.id, authorOf(request, request.body.reason))),
    );
  }
};
