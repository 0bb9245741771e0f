import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import type { Traces } from '../telemetry/traces.ts';
import { serving, streaming } from './calls.ts';
import { checkMethod } from './check.ts';
import { Health } from './health.ts';
import type { ProcessingRequest } from './messages.ts';
import type { Reply } from './processing.ts';
import { authorizationService, CHECK_PATH, healthService, PROCESS_PATH, processorService } from './protos.ts';
import { spansOf } from './spans.ts';
import { RequestStream, type StreamParts } from './stream.ts';

/** Above the largest body that a policy can let through to admitd. */
const MAX_MESSAGE_BYTES = 65 * 1024 * 1024;
const DRAIN_POLL_MS = 20;

export interface GrpcTls {
  readonly certFile: string;
  readonly keyFile: string;
  /** With it, clients must show a certificate that it signed. */
  readonly caFile?: string;
}

function credentialsFor(tls: GrpcTls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const pair = { cert_chain: readFileSync(tls.certFile), private_key: readFileSync(tls.keyFile) };
  return ServerCredentials.createSsl(tls.caFile ? readFileSync(tls.caFile) : null, [pair], tls.caFile !== undefined);
}

/** The gRPC server that Envoy calls. */
export class EnvoyServer {
  readonly health = new Health();
  readonly #streams = new Set<RequestStream>();
  readonly #server: Server;

  constructor(parts: Omit<StreamParts, 'open'>, traces?: Traces) {
    const streamParts = { ...parts, open: this.#streams };
    const methods = new Map([
      [CHECK_PATH, checkMethod(parts.decider)],
      [PROCESS_PATH, streaming<ProcessingRequest, Reply>((call) => new RequestStream(call, streamParts))],
    ]);
    this.#server = new Server({
      'grpc.enable_channelz': 0,
      'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
      // An Envoy that vanishes without closing its connection must not keep its requests' slots.
      'grpc.keepalive_time_ms': 2000,
      'grpc.keepalive_timeout_ms': 4000,
      interceptors: [...(traces ? [spansOf(traces)] : []), serving(methods)],
    });
    this.#server.addService(authorizationService, {});
    this.#server.addService(processorService, {});
    this.#server.addService(healthService, this.health.implementation);
    parts.policy.onChange(() => {
      for (const stream of this.#streams) stream.cutIfWithdrawn();
    });
  }

  /** Resolves to the port. */
  listen(address: string, tls?: GrpcTls): Promise<number> {
    return promisify(this.#server.bindAsync.bind(this.#server))(address, credentialsFor(tls));
  }

  /**
   * Resolves when no call is open. Connections are told to close only once the streams have ended: Node cancels pings on
   * a closing connection, and at the next keepalive grpc-js would take that for a dead peer and cut every stream on it.
   */
  async drain(): Promise<void> {
    while (this.#streams.size > 0) await sleep(DRAIN_POLL_MS);
    await promisify(this.#server.tryShutdown.bind(this.#server))();
  }

  /** Envoy resets the requests that are still open. */
  close(): void {
    this.#server.forceShutdown();
    for (const stream of this.#streams) stream.abort();
  }
}
