import cors from '@fastify/cors';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { HEADERS, PATHS } from '../../protocol/names.ts';
import { createApp } from '../app.ts';
import { contractRoutes } from './contracts.ts';
import type { AgentDependencies } from './dependencies.ts';
import { discoveryRoutes } from './discovery.ts';
import { tokenRoute } from './token.ts';

const PREFLIGHT_LIFE_S = 600;

/** The calls by which agents find offers, agree contracts and get tokens. It must be reachable through Envoy only. */
export function createAgentApi(dependencies: AgentDependencies): FastifyInstance {
  const { policy, log } = dependencies;
  return createApp({ title: 'admitd agent API', openApiPath: PATHS.openApi, policy, log }, async (app) => {
    await app.register(cors, {
      delegator: async ({ headers }: FastifyRequest) => ({
        origin: [...policy.current.cors],
        credentials: policy.current.cors.includes(headers.origin ?? ''),
        methods: ['GET', 'POST', 'DELETE'],
        exposedHeaders: ['location', 'date', 'retry-after', 'retry-after-ms', HEADERS.reason],
        maxAge: PREFLIGHT_LIFE_S,
      }),
    });
    // Replies hold credentials and live figures, and documents follow the policy and the caller's origin.
    app.addHook('onRequest', async (_request, reply) => {
      reply.header('cache-control', 'no-store');
    });
    await app.register(discoveryRoutes, dependencies);
    await app.register(contractRoutes, dependencies);
    await app.register(tokenRoute, dependencies);
  });
}
