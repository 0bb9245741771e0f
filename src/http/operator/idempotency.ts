import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { unknownKeySchema } from '../../protocol/operator.ts';
import { isRefusal } from '../../protocol/reasons.ts';
import type { OperatorDependencies } from './dependencies.ts';
import { authorOf, limitSchema, nameSchema, withReason } from './inputs.ts';

export const idempotencyRoutes: FastifyPluginAsyncZod<OperatorDependencies> = async (app, { custody }) => {
  app.get(
    '/v1/idempotency/unknown',
    {
      schema: {
        summary: 'List the keys whose writes may or may not have run, newest first',
        querystring: z.strictObject({ tenant: nameSchema.optional(), limit: limitSchema(100, 1000) }),
        response: { 200: z.object({ keys: z.array(unknownKeySchema) }) },
      },
    },
    async ({ query }) => ({ keys: await custody.listUnknown(query.limit, query.tenant) }),
  );

  app.post(
    '/v1/idempotency/unknown/:id/release',
    {
      schema: {
        summary: 'Release such a key, so that its next use runs',
        params: z.object({ id: z.string().trim().toLowerCase() }),
        body: withReason({}),
        response: { 200: unknownKeySchema },
      },
    },
    async (request, reply) => {
      const outcome = await custody.release(request.params.id, authorOf(request, request.body.reason));
      return isRefusal(outcome) ? reply.refuse(outcome) : outcome;
    },
  );
};
