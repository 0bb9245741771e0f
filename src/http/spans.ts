import { SpanStatusCode } from '@opentelemetry/api';
import type { FastifyInstance } from 'fastify';
import type { Traces } from '../telemetry/traces.ts';

/** Gives each call of the API a span, named by its route. Envoy's health checks get none. */
export function addSpans(app: FastifyInstance, traces: Traces): void {
  app.addHook('onRequest', (request, reply, done) => {
    const route = request.routeOptions.url;
    if (route !== undefined && route !== '/readyz') {
      const attributes = { 'http.request.method': request.method, 'http.route': route };
      const span = traces.start(`${request.method} ${route}`, request.headers, attributes);
      reply.raw.once('close', () => {
        if (reply.raw.headersSent) span.setAttribute('http.response.status_code', reply.statusCode);
        if (reply.statusCode >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
        span.end();
      });
    }
    done();
  });
}
