// Envoy resets the origin's request when a client hangs up, and no setting prevents it. So Envoy sends keyed writes here
// undecided, and the relay sends them back as a client that stays. That second pass is the ordinary Check and stream.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Logger } from 'pino';
import { Gauge, type Registry } from 'prom-client';
import { type Dispatcher, Pool } from 'undici';
import { credentialOf } from '../../admission/bearers.ts';
import { HOP_BY_HOP } from '../../idempotency/answer.ts';
import { keyRulesOf } from '../../idempotency/key.ts';
import { FINISH_DEADLINE_MS } from '../../idempotency/write.ts';
import type { Seals } from '../../identity/seal.ts';
import type { PolicySource, Rules } from '../../policy/model.ts';
import { originFor } from '../../policy/origin.ts';
import { readTarget } from '../../policy/target.ts';
import { HEADERS } from '../../protocol/names.ts';
import { renderRefusal } from '../../protocol/problem.ts';
import { isRefusal, refuse } from '../../protocol/reasons.ts';
import type { EdgeRequest, RequestHeaders } from '../../protocol/request.ts';
import type { Recorder } from '../../telemetry/recorder.ts';
import { Passage } from './passage.ts';

export interface RelayOptions {
  /** The Envoy listener that decides the second pass. */
  readonly returnUrl: URL;
  readonly seals: Seals;
  readonly policy: PolicySource;
  readonly recorder: Pick<Recorder, 'refused'>;
  isReady(): boolean;
  readonly log: Logger;
  readonly registry: Registry;
  /** How long a write may go on after its caller has gone. */
  readonly deadlineMs?: number;
  /** How much senders without a contract may have waiting in Envoy's buffers, beyond the small uploads. */
  readonly anonymousBytes?: number;
}

const ANONYMOUS_BYTES = 256 * 2 ** 20;
const SMALL_UPLOAD_BYTES = 16 * 1024;
const MAX_CONNECTIONS = 16_384;
/** Above what Envoy accepts by default, so that Envoy's limit is the one that counts. */
const MAX_HEADER_BYTES = 128 * 1024;
const UNAVAILABLE = refuse('unavailable', 'Retry with the same Idempotency-Key.');
const NOT_PASSED = new Set<string>([...HOP_BY_HOP, 'expect', HEADERS.client, HEADERS.relay]);

export class Relay {
  readonly server: Server;
  readonly #options: RelayOptions;
  readonly #pool: Pool;
  #open = 0;
  #anonymousBytes = 0;
  #draining = false;

  constructor(options: RelayOptions) {
    this.#options = options;
    // Envoy has the time-outs on both sides.
    this.#pool = new Pool(options.returnUrl, { headersTimeout: 0, bodyTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES });
    const settings = { requestTimeout: 0, keepAliveTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES };
    this.server = createServer(settings, (incoming, outgoing) => setImmediate(() => this.#pass(incoming, outgoing)));
    this.server.maxConnections = MAX_CONNECTIONS;
    const gauge = new Gauge({
      name: 'admitd_relay_open',
      help: 'Keyed writes that are passing through the relay, with or without a caller',
      registers: [options.registry],
      collect: (): void => gauge.set(this.#open),
    });
  }

  /** Takes no more connections, and resolves when every write has its answer, whether or not its caller stayed. */
  async drain(): Promise<void> {
    this.#draining = true;
    const sweep = setInterval(() => this.server.closeIdleConnections(), 100).unref();
    await once(this.server.close(), 'close');
    clearInterval(sweep);
    await this.#pool.close();
  }

  #pass(incoming: IncomingMessage, outgoing: ServerResponse): void {
    if (incoming.socket.destroyed) return;
    if (this.#draining) outgoing.shouldKeepAlive = false;
    if (incoming.method === 'GET') {
      // No GET is relayed: this is Envoy's health check.
      outgoing.writeHead(this.#options.isReady() ? 200 : 503).end();
      return;
    }
    const { seals, deadlineMs = FINISH_DEADLINE_MS, anonymousBytes = ANONYMOUS_BYTES } = this.#options;
    const request = readRequest(incoming);
    const fault = this.#miswiring(request);
    if (fault) {
      this.#refuse(request, outgoing, fault, false);
      return;
    }

    const headers = [HEADERS.relay as string, seals.make(request)];
    const raw = incoming.rawHeaders;
    for (let at = 0; at < raw.length; at += 2) {
      const name = raw[at] as string;
      if (!NOT_PASSED.has(name.toLowerCase())) headers.push(name, raw[at + 1] as string);
    }

    let uploadedBytes = 0;
    let countedBytes = 0;
    let isAnonymous: boolean | undefined;
    this.#open++;
    const passage = new Passage(
      incoming,
      outgoing,
      {
        keptBytes: () => this.#keyedRules(request)?.idempotency?.maxResponseBytes,
        mayUpload: (bytes) => {
          uploadedBytes += bytes;
          if (uploadedBytes <= SMALL_UPLOAD_BYTES) return true;
          // Elsewhere a sender has a slot, or is refused before its body is read, or nothing is buffered.
          isAnonymous ??= (this.#keyedRules(request)?.access ?? 'contract') !== 'contract';
          if (!isAnonymous) return true;
          countedBytes += bytes;
          this.#anonymousBytes += bytes;
          return this.#anonymousBytes <= anonymousBytes;
        },
        failed: (error, wasSent) => this.#refuse(request, outgoing, error.message, wasSent),
        ended: () => {
          this.#open--;
          this.#anonymousBytes -= countedBytes;
        },
      },
      deadlineMs,
    );
    const method = request.method as Dispatcher.HttpMethod;
    this.#pool.dispatch({ method, path: request.path, headers, body: passage.body(), idempotent: false }, passage);
  }

  #miswiring(request: EdgeRequest): string | undefined {
    if (request.address === '') return 'the route to the relay does not set Admission-Client';
    const seal = request.headers[HEADERS.relay];
    if (seal === undefined || isRefusal(this.#options.seals.open(seal, request))) return undefined;
    return '--relay-return leads back to the relay';
  }

  /** The request's rules, if they would have it claim a key. */
  #keyedRules(request: EdgeRequest): Rules | undefined {
    const target = readTarget(request, this.#options.policy.current);
    const rules = isRefusal(target) ? undefined : this.#options.policy.current.rulesFor(target);
    return rules && !rules.shadow && keyRulesOf(rules, credentialOf(request.headers) !== undefined) ? rules : undefined;
  }

  #refuse(request: EdgeRequest, outgoing: ServerResponse, cause: string, wasSent: boolean): void {
    const { policy, recorder, log } = this.#options;
    const { id, method, host, path, headers } = request;
    log.warn({ cause, request_id: id }, 'the relay could not pass a keyed write on');
    // Without a key's protection, a write that may have run must not be told to retry.
    if (wasSent && !this.#keyedRules(request)) {
      outgoing.destroy();
      return;
    }
    // A request that reached Envoy again has its event from there.
    if (!wasSent) recorder.refused(UNAVAILABLE, { method, host, path: path.split('?', 1)[0] ?? '', request_id: id });
    const audience = { site: originFor(policy.current, host, headers), cors: policy.current.cors, headers };
    const answer = renderRefusal(UNAVAILABLE, audience);
    outgoing.writeHead(answer.status, answer.headers).end(answer.body);
  }
}

/** Envoy overwrites Admission-Client with its peer's address, a space, and the URI SAN of a verified certificate. */
function readRequest(incoming: IncomingMessage): EdgeRequest {
  const headers = incoming.headers as RequestHeaders;
  const [address = '', principal] = (headers[HEADERS.client] ?? '').split(' ');
  const { method = '', url: path = '' } = incoming;
  return { id: headers['x-request-id'] ?? '', method, host: headers.host ?? '', path, headers, address, principal };
}
