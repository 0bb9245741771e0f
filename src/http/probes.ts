import fastify, { type FastifyInstance } from 'fastify';
import type { Registry } from 'prom-client';

/**
 * Adds `/readyz`, by which Kubernetes and Envoy learn of a drain. A replica stays ready while Redis is down: it still
 * passes public routes and refuses the rest with a clear reason, and taking every replica out at once would lose both.
 */
export function withReadiness(app: FastifyInstance, isReady: () => boolean): FastifyInstance {
  return app.get('/readyz', { schema: { hide: true } }, async (_request, reply) =>
    isReady() ? 'ready\n' : reply.code(503).send('not ready\n'),
  );
}

/** Metrics, liveness and readiness. */
export function createProbes(registry: Registry, isReady: () => boolean): FastifyInstance {
  return withReadiness(fastify({ forceCloseConnections: true }), isReady)
    .get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()))
    .get('/healthz', async () => 'ok\n');
}
