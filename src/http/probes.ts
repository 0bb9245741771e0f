import fastify, { type FastifyInstance } from 'fastify';
import type { Registry } from 'prom-client';

/**
 * Metrics, liveness and readiness. A replica stays ready while Redis is down: it still passes public routes and refuses
 * the rest with a clear reason, and taking every replica out at once would lose both.
 */
export function createProbes(registry: Registry, isReady: () => boolean): FastifyInstance {
  return fastify({ forceCloseConnections: true })
    .get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()))
    .get('/healthz', async () => 'ok\n')
    .get('/readyz', async (_request, reply) => (isReady() ? 'ready\n' : reply.code(503).send('not ready\n')));
}
