import { PassThrough } from 'node:stream';
import type { FastifyPluginAsyncZod } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { skippedLine } from '../../oversight/feed.ts';
import { LEADERS } from '../../oversight/meter.ts';
import { mapping, oneOf } from '../../policy/shapes.ts';
import { changesSchema, liveEventSchema, usageSchema } from '../../protocol/operator.ts';
import { WINDOWS } from '../../protocol/oversight.ts';
import { refuse } from '../../protocol/reasons.ts';
import type { OperatorDependencies } from './dependencies.ts';
import { contractIdSchema, limitSchema, nameSchema } from './inputs.ts';

const NDJSON = 'application/x-ndjson';
const MAX_FOLLOWERS = 32;
const MAX_UNREAD_BYTES = 1024 * 1024;
/** An empty line keeps proxies from closing a quiet feed. */
const HEARTBEAT_MS = 5000;

const filterSchema = mapping({
  contract: contractIdSchema.optional(),
  workload: nameSchema.optional(),
  tenant: nameSchema.optional(),
  allows: z.stringbool().default(true).describe('`false` leaves out the requests that were allowed.'),
});

export const activityRoutes: FastifyPluginAsyncZod<OperatorDependencies> = async (app, { views }) => {
  app.get(
    '/v1/usage',
    {
      schema: {
        summary: 'Request rates, top spenders and top offenders, over all replicas',
        querystring: mapping({ window: oneOf(WINDOWS).default('1m'), limit: limitSchema(20, LEADERS) }),
        response: { 200: usageSchema },
      },
    },
    ({ query }) => views.usage.over(query.window, query.limit),
  );

  app.get(
    '/v1/audit',
    {
      schema: {
        summary: 'The changes that operators made, newest first',
        querystring: mapping({ tenant: nameSchema.optional(), limit: limitSchema(100, 1000) }),
        response: { 200: changesSchema },
      },
    },
    async ({ query }) => ({ changes: await views.audit(query.tenant, query.limit) }),
  );

  const followers = new Set<PassThrough>();
  app.addHook('preClose', async () => {
    for (const lines of followers) lines.destroy();
  });

  app.get(
    '/v1/events',
    {
      exposeHeadRoute: false,
      schema: {
        summary: 'Follow the events of all replicas, one JSON document a line',
        querystring: filterSchema,
        response: { 200: { description: 'Never ends', content: { [NDJSON]: { schema: liveEventSchema } } } },
      },
    },
    async ({ query, operator }, reply) => {
      if (followers.size >= MAX_FOLLOWERS) {
        return reply.refuse(refuse('in_flight_exceeded', `This replica already has ${MAX_FOLLOWERS} followers.`));
      }
      const lines = new PassThrough();
      let skipped = 0;
      const write = (batch: string): void => {
        if (Date.now() > (operator.expiresAt ?? Number.POSITIVE_INFINITY)) lines.end();
        else if (lines.writableLength > MAX_UNREAD_BYTES) skipped += batch === '' ? 0 : batch.split('\n').length;
        else {
          lines.write(skipped > 0 ? `${skippedLine(skipped, 'follower_too_slow')}\n${batch}\n` : `${batch}\n`);
          skipped = 0;
        }
      };
      const unfollow = await views.feed.follow(query, write);
      const heartbeat = setInterval(write, HEARTBEAT_MS, '');
      followers.add(lines);
      lines.once('close', () => {
        followers.delete(lines);
        clearInterval(heartbeat);
        unfollow();
      });
      // The headers leave with the first line.
      write('');
      return reply.headers({ 'content-type': NDJSON, 'x-accel-buffering': 'no' }).send(lines as never);
    },
  );
};
