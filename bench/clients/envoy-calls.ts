// The calls that Envoy makes for a request, written with Envoy's own .proto files so that they also carry the fields
// which admitd must skip.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import { authorizationService, processorService } from '../../src/envoy/protos.ts';
import type { Call } from '../measure/load.ts';
import { HOST } from '../rigs/policy.ts';
import { frame, type GrpcClient } from './grpc.ts';
import type { HttpRequest } from './http.ts';

const deps = join(dirname(createRequire(import.meta.url).resolve('@grpc/grpc-js-xds/package.json')), 'deps');
const envoy = loadSync(
  ['envoy/service/auth/v3/external_auth.proto', 'envoy/service/ext_proc/v3/external_processor.proto'],
  { includeDirs: ['envoy-api', 'xds', 'googleapis', 'protoc-gen-validate'].map((name) => join(deps, name)) },
);
const check = (envoy['envoy.service.auth.v3.Authorization'] as ServiceDefinition).Check!;
const process = (envoy['envoy.service.ext_proc.v3.ExternalProcessor'] as ServiceDefinition).Process!;

function headersOf({ method = 'GET', path, headers }: HttpRequest): Record<string, string> {
  return {
    ':authority': HOST,
    ':method': method,
    ':path': path,
    ':scheme': 'http',
    accept: 'application/json',
    'user-agent': 'bench/1.0',
    'x-forwarded-for': '127.0.0.1',
    'x-forwarded-proto': 'http',
    'x-request-id': randomUUID(),
    ...headers,
  };
}

const peer = (portValue: number) => ({ address: { socketAddress: { address: '127.0.0.1', portValue } } });

/** One of the two ways in which Envoy asks for a decision. */
export interface Protocol {
  readonly path: string;
  readonly kind: 'unary' | 'stream';
  encode(request: HttpRequest): Buffer;
  /** The problem document, or nothing if the reply lets the request through. */
  refusalIn(reply: Buffer): string | undefined;
}

export const CHECK: Protocol = {
  path: check.path,
  kind: 'unary',
  encode(request) {
    const headers = headersOf(request);
    const http = {
      id: '12345678901234567890',
      method: headers[':method'],
      headers,
      path: request.path,
      host: HOST,
      scheme: 'http',
      protocol: 'HTTP/1.1',
    };
    const time = { seconds: Math.floor(Date.now() / 1000), nanos: 123_456_000 };
    const attributes = { source: peer(50_000), destination: peer(8080), request: { time, http } };
    return frame(check.requestSerialize({ attributes }));
  },
  refusalIn(reply) {
    const { status, deniedResponse } = authorizationService.Check!.responseDeserialize(reply);
    return status?.code ? String(deniedResponse?.body) : undefined;
  },
};

export const STREAM: Protocol = {
  path: process.path,
  kind: 'stream',
  encode(request) {
    const headers = Object.entries(headersOf(request)).map(([key, value]) => ({ key, rawValue: Buffer.from(value) }));
    const fields = { 'source.address': { stringValue: '127.0.0.1:50000' } };
    return frame(
      process.requestSerialize({
        requestHeaders: { headers: { headers }, endOfStream: true },
        attributes: { 'envoy.filters.http.ext_proc': { fields } },
      }),
    );
  },
  refusalIn(reply) {
    const { requestHeaders, immediateResponse } = processorService.Process!.responseDeserialize(reply);
    return requestHeaders ? undefined : String(immediateResponse?.body);
  },
};

/** Sends the next message, and rejects unless it is allowed or, given a `reason`, refused for just that. */
export function asking(client: GrpcClient, protocol: Protocol, next: () => Buffer, reason?: string): Call {
  const mark = `"reason":"${reason}"`;
  return async () => {
    const refusal = protocol.refusalIn(await client.exchange(protocol.path, next(), protocol.kind));
    if (reason ? !refusal?.includes(mark) : refusal !== undefined) {
      throw new Error(`expected ${reason ?? 'an allow'}, got ${refusal ?? 'an allow'}`);
    }
  };
}
