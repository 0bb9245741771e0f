// The set-up that the agent API and the operator API share.
import swagger from '@fastify/swagger';
import fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  LogController,
} from 'fastify';
import {
  type FastifyPluginAsyncZod,
  jsonSchemaTransform,
  jsonSchemaTransformObject,
  serializerCompiler,
  validatorCompiler,
} from 'fastify-type-provider-zod';
import type { PolicySource } from '../policy/model.ts';
import { originFor } from '../policy/origin.ts';
import { renderRefusal } from '../protocol/problem.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import type { RequestHeaders } from '../protocol/request.ts';
import { problemSchema } from '../protocol/schemas.ts';

declare module 'fastify' {
  interface FastifyReply {
    /** Answers with the refusal's problem document. */
    refuse(refusal: Refusal): this;
  }
}

const MAX_BODY_BYTES = 64 * 1024;
const MAX_FAULTS_NAMED = 5;
const RECEIVE_TIMEOUT_MS = 30_000;

export interface AppOptions {
  readonly title: string;
  /** Where the API serves its OpenAPI document. */
  readonly openApiPath: string;
  readonly policy: PolicySource;
  readonly log: FastifyBaseLogger;
}

/** The routes' zod schemas validate requests, shape replies and make the OpenAPI document. */
export function createApp({ title, openApiPath, policy, log }: AppOptions, routes: FastifyPluginAsyncZod) {
  const app: FastifyInstance = fastify({
    loggerInstance: log,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    // Node's own limit would turn away a JWT of the largest size. This one is above what Envoy lets through.
    http: { maxHeaderSize: 64 * 1024 },
    requestTimeout: RECEIVE_TIMEOUT_MS,
    // A request that arrives during a drain can still be served.
    return503OnClosing: false,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1024 },
    frameworkErrors: (error, request, reply) => send(reply, refusalFor(error, request)),
  });

  function send(reply: FastifyReply, refusal: Refusal): FastifyReply {
    const { cors } = policy.current;
    const sent = reply.request.headers as RequestHeaders;
    const site = originOf(policy, reply.request);
    const { status, headers, body } = renderRefusal(refusal, { site, cors, headers: sent });
    return reply.code(status).headers(headers).send(body);
  }

  app.decorateReply('refuse', function (refusal: Refusal) {
    return send(this, refusal);
  });
  app.setErrorHandler((error: FastifyError, request, reply) => send(reply, refusalFor(error, request)));
  app.setNotFoundHandler((_request, reply) => send(reply, refuse('not_found')));
  app.setValidatorCompiler(validatorCompiler);
  app.setSerializerCompiler(serializerCompiler);

  // `curl -d` labels JSON as a form and fetch labels it as text, so the label is not consulted.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, async (_request: FastifyRequest, text: string) =>
    parseJson(text),
  );
  app.addHook('preValidation', async (request) => {
    request.body ??= {};
  });

  // Closing waits for every connection, and one that was busy when it began would otherwise be kept alive.
  let closing = false;
  app.addHook('preClose', async () => {
    closing = true;
  });
  app.addHook('onSend', async (_request, reply) => {
    if (closing) reply.header('connection', 'close');
  });

  app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title, version: '1' },
      components: { securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } } },
      security: [{ bearer: [] }],
    },
    transform: (route) => {
      const response = { default: PROBLEM_RESPONSE, ...(route.schema?.response as object) };
      return jsonSchemaTransform({ ...route, schema: { ...route.schema, response } });
    },
    transformObject: jsonSchemaTransformObject,
  });
  app.get(openApiPath, { schema: { hide: true } }, async () => app.swagger());
  app.register(routes);
  return app;
}

/** The origin on which to build this caller's links. */
export function originOf(policy: PolicySource, request: FastifyRequest): string {
  return originFor(policy.current, request.host, request.headers as RequestHeaders);
}

export function bearerOf({ headers }: FastifyRequest): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
}

const PROBLEM_RESPONSE = {
  description: 'A refusal',
  content: { 'application/problem+json': { schema: problemSchema } },
};

function parseJson(text: string): unknown {
  // Trimming also takes off a byte order mark.
  const json = text.trim();
  try {
    return json === '' ? undefined : JSON.parse(json);
  } catch (error) {
    throw Object.assign(new Error(`The body is not JSON: ${(error as Error).message}`), { statusCode: 400 });
  }
}

/** The caller learns what was wrong with its request. A fault's cause goes to the log alone. */
export function refusalFor(error: FastifyError, request: FastifyRequest): Refusal {
  if (error.validation) {
    const faults = error.validation
      .slice(0, MAX_FAULTS_NAMED)
      .map(({ instancePath, message }) => `${instancePath.slice(1) || error.validationContext}: ${message}`);
    return refuse('request_invalid', faults.join('; '));
  }
  if (error.statusCode === 413) {
    return refuse('body_too_large', `The limit is ${request.routeOptions.bodyLimit} bytes.`);
  }
  if (error.statusCode === 404) return refuse('not_found');
  if (error.statusCode !== undefined && error.statusCode < 500) return refuse('request_invalid', error.message);
  // Not the error itself: one from Redis carries the command's arguments.
  request.log.error(
    { route: request.routeOptions.url, stack: error.stack, cause: `${error.cause ?? ''}` },
    'API call failed',
  );
  return refuse('unavailable');
}
