// Responses that stay open until somebody cuts them.
import { once } from 'node:events';
import { get } from 'node:http';
import { type ClientHttp2Session, connect } from 'node:http2';
import { WebSocket } from 'ws';
import { bearer } from './http.ts';

const EVENTS_PATH = '/docs/events';
/** Below Envoy's limit for one connection. */
const STREAMS_PER_CONNECTION = 500;

export interface Held {
  /** When the response ended, by `performance.now()`. */
  readonly ended: Promise<number>;
}

function watch(response: NodeJS.EventEmitter): Held {
  // A cut is an error to the client, and is what the caller waits for.
  response.on('error', () => {});
  return { ended: new Promise((resolve) => response.once('close', () => resolve(performance.now()))) };
}

export async function openEventStream(edge: string, token: string): Promise<Held> {
  const [response] = await once(get(edge + EVENTS_PATH, { headers: bearer(token), agent: false }), 'response');
  if (response.statusCode !== 200) throw new Error(`an event stream got ${response.statusCode}`);
  return watch(response.resume());
}

export async function openWebSocket(edge: string, token: string): Promise<Held> {
  const socket = new WebSocket(`${edge}/docs/socket`, { headers: bearer(token) });
  await once(socket, 'open');
  return watch(socket);
}

/** Event streams over HTTP/2, since a connection for each would need two file descriptors a stream in Envoy. */
export class EventStreams {
  readonly #edge: string;
  readonly #sessions: ClientHttp2Session[] = [];
  #opened = 0;

  constructor(edge: string) {
    this.#edge = edge;
  }

  async open(token: string): Promise<Held> {
    if (this.#opened++ % STREAMS_PER_CONNECTION === 0) this.#sessions.push(connect(this.#edge).on('error', () => {}));
    const stream = this.#sessions.at(-1)!.request({ ':path': EVENTS_PATH, ...bearer(token) });
    const [headers] = await once(stream, 'response');
    if (headers[':status'] !== 200) throw new Error(`an event stream got ${headers[':status']}`);
    return watch(stream.resume());
  }

  stop(): void {
    for (const session of this.#sessions) session.destroy();
  }
}
