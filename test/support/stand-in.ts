// Real Envoy on the generated configuration, with a gRPC server of the test's own where admitd would be. It shows
// what Envoy does by itself.
import { promisify } from 'node:util';
import { Server, ServerCredentials, type ServerDuplexStream } from '@grpc/grpc-js';
import { startEnvoy } from '../../src/dev/envoy.ts';
import { freePort } from '../../src/dev/ports.ts';
import { envoyBootstrap } from '../../src/envoy/config/bootstrap.ts';
import type { EnvoyOptions } from '../../src/envoy/config/options.ts';
import { readHeaders } from '../../src/envoy/headers.ts';
import type { CheckRequest, ProcessingRequest, ProcessingResponse } from '../../src/envoy/messages.ts';
import { authorizationService, healthService, processorService } from '../../src/envoy/protos.ts';
import { parsePolicy } from '../../src/policy/load.ts';
import { startOrigin } from './origin.ts';

export interface Stream {
  path: string;
  call: ServerDuplexStream<ProcessingRequest, ProcessingResponse>;
  messages: ProcessingRequest[];
  /** `end` for Envoy's half-close, and `cancelled` for any close. */
  events: string[];
}

/** Allows everything, and records it. */
export async function startStandIn(credentials = ServerCredentials.createInsecure()) {
  const server = new Server();
  const standIn = {
    endpoint: { host: '127.0.0.1', port: await freePort() },
    checks: [] as NonNullable<CheckRequest['attributes']>[],
    streams: [] as Stream[],
    serving: true,
    /** The reply to a request's headers. */
    onHeaders: (_: Stream): ProcessingResponse | undefined => ({ requestHeaders: {} }),
    stop: () => server.forceShutdown(),
  };
  server.addService(healthService, {
    Check: (_: unknown, reply: any) => reply(null, { status: standIn.serving ? 1 : 2 }),
  });
  server.addService(authorizationService, {
    Check({ request }: any, reply: any) {
      standIn.checks.push(request.attributes);
      reply(null, { status: { code: 0 }, dynamicMetadata: { fields: { ticket: { stringValue: 'a ticket' } } } });
    },
  });
  server.addService(processorService, {
    Process(call: Stream['call']) {
      const stream: Stream = { path: '', call, messages: [], events: [] };
      call.on('data', (message: ProcessingRequest) => {
        stream.messages.push(message);
        if (!message.requestHeaders) {
          call.write({ [Object.keys(message).find((key) => /^(request|response)/.test(key))!]: {} });
          return;
        }
        stream.path = readHeaders(message.requestHeaders.headers)[':path']!;
        standIn.streams.push(stream);
        const reply = standIn.onHeaders(stream);
        if (reply) call.write(reply);
      });
      for (const event of ['end', 'cancelled']) call.on(event, () => stream.events.push(event));
      call.on('end', () => call.end());
    },
  });
  await promisify(server.bindAsync.bind(server))(`127.0.0.1:${standIn.endpoint.port}`, credentials);
  return standIn;
}

export type StandIn = Awaited<ReturnType<typeof startStandIn>>;

/** A second recording origin plays the agent API. */
export async function startEdge(
  policy: object,
  options: Partial<EnvoyOptions> & Pick<EnvoyOptions, 'grpc'>,
  edit?: (bootstrap: any) => void,
) {
  const [origin, agentApi, port] = await Promise.all([startOrigin(), startOrigin(), freePort()]);
  const bootstrap = envoyBootstrap({
    policy: parsePolicy(JSON.stringify({ site: 'https://site.test', ...policy }), 'policy.json'),
    wiring: 'both',
    listen: { host: '127.0.0.1', port },
    origin: { url: new URL(origin.url) },
    agent: [{ host: '127.0.0.1', port: Number(new URL(agentApi.url).port) }],
    ...options,
  });
  edit?.(bootstrap);
  const envoy = await startEnvoy(bootstrap);
  const url = `${options.tls ? 'https' : 'http'}://127.0.0.1:${port}`;
  return { url, envoy, origin, agentApi, stop: () => Promise.all([envoy.kill(), origin.stop(), agentApi.stop()]) };
}

export type Edge = Awaited<ReturnType<typeof startEdge>>;
