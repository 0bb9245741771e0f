import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import type { Ban } from '../../contracts/service.ts';
import { ttlSchema } from '../../policy/terms.ts';
import { LEVELS } from '../../protocol/contract.ts';
import { banInForceSchema, banSchema } from '../../protocol/operator.ts';
import { isRefusal, type Refusal, refuse } from '../../protocol/reasons.ts';
import type { OperatorDependencies } from './dependencies.ts';
import { authorOf, nameSchema, withReason } from './inputs.ts';

const targetSchema = withReason({
  workload: nameSchema.optional().describe('Such as `acme/crawler#task-7`.'),
  subject: nameSchema.optional().describe('Such as `acme/crawler`.'),
  tenant: nameSchema.optional().describe('Such as `acme` or `acme:org-1`.'),
  offer: nameSchema.optional().describe("Narrows a workload's ban to one offer."),
});

function banOf({ offer, ...names }: z.output<typeof targetSchema>): Ban | Refusal {
  const [ban, another] = LEVELS.flatMap((level) => (names[level] ? [{ level, name: names[level], offer }] : []));
  return ban && !another ? ban : refuse('request_invalid', 'Give exactly one of workload, subject and tenant.');
}

export const banRoutes: FastifyPluginAsyncZod<OperatorDependencies> = async (app, { oversight }) => {
  app.get(
    '/v1/bans',
    { schema: { summary: 'List the bans in force', response: { 200: z.object({ bans: z.array(banInForceSchema) }) } } },
    async () => ({ bans: await oversight.bans() }),
  );

  app.post(
    '/v1/bans',
    {
      schema: {
        summary: 'Revoke all contracts of a workload, subject or tenant, and refuse it new ones',
        body: targetSchema.extend({ ttl: ttlSchema.optional().describe('Left out: until the ban is lifted.') }),
        response: { 200: banInForceSchema },
      },
    },
    async (request, reply) => {
      const { body } = request;
      const ban = banOf(body);
      const outcome = isRefusal(ban) ? ban : await oversight.ban(ban, authorOf(request, body.reason), body.ttl);
      return isRefusal(outcome) ? reply.refuse(outcome) : outcome;
    },
  );

  app.delete(
    '/v1/bans',
    { schema: { summary: 'Lift a ban. No contract is revived', body: targetSchema, response: { 200: banSchema } } },
    async (request, reply) => {
      const ban = banOf(request.body);
      const outcome = isRefusal(ban) ? ban : await oversight.lift(ban, authorOf(request, request.body.reason));
      return isRefusal(outcome) ? reply.refuse(outcome) : outcome;
    },
  );
};
