import { fileURLToPath } from 'node:url';
import helmet from '@fastify/helmet';
import serveFiles from '@fastify/static';
import type { FastifyInstance } from 'fastify';
import { sessionSchema } from '../../protocol/operator.ts';
import { createApp } from '../app.ts';
import { guard } from './access.ts';
import { activityRoutes } from './activity.ts';
import { banRoutes } from './bans.ts';
import { contractRoutes } from './contracts.ts';
import type { OperatorDependencies } from './dependencies.ts';
import { idempotencyRoutes } from './idempotency.ts';

/** The console exists only as a bundle, whether this module runs from src/ or from dist/. */
const CONSOLE_FILES = fileURLToPath(new URL('../../../dist/console', import.meta.url));

const CONTENT_SECURITY_POLICY = {
  'default-src': ["'none'"],
  'script-src': ["'self'"],
  'style-src': ["'self'"],
  'img-src': ["'self'"],
  'connect-src': ["'self'"],
  'base-uri': ["'none'"],
  'form-action': ["'none'"],
  'frame-ancestors': ["'none'"],
  'require-trusted-types-for': ["'script'"],
};

/** The operator API and the console. */
export function createOperatorApi(dependencies: OperatorDependencies): FastifyInstance {
  const { operators, policy, log } = dependencies;
  return createApp({ title: 'admitd operator API', openApiPath: '/v1/openapi.json', policy, log }, async (app) => {
    await app.register(helmet, {
      contentSecurityPolicy: { useDefaults: false, directives: CONTENT_SECURITY_POLICY },
      // That is for whatever terminates TLS in front of this listener to decide.
      strictTransportSecurity: false,
    });
    guard(app, operators);

    app.get(
      '/v1/session',
      { schema: { summary: 'Who the credential signs in', response: { 200: sessionSchema } } },
      async ({ operator: { name, role } }) => ({ name, role, site: policy.current.site }),
    );
    app.register(contractRoutes, dependencies);
    app.register(banRoutes, dependencies);
    app.register(idempotencyRoutes, dependencies);
    app.register(activityRoutes, dependencies);
    app.register(serveFiles, { root: CONSOLE_FILES });
  });
}
