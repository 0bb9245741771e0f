// An HTTP client that sends exactly what it is given: no path is normalised and no header is merged.
import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { WebSocket } from 'ws';

export interface SendOptions {
  /** GET, or POST if there is a body. */
  method?: string;
  /** A list sends the header once for each value. */
  headers?: Record<string, string | string[] | undefined>;
  /** Sent as `Authorization: Bearer`. */
  token?: string;
  body?: string | Buffer;
  json?: unknown;
  form?: Record<string, string>;
  /** The address to send from, such as 127.0.0.2. */
  localAddress?: string;
  signal?: AbortSignal;
  /** By default connections are kept alive and shared. */
  agent?: http.Agent | false;
  tls?: Pick<https.RequestOptions, 'ca' | 'cert' | 'key' | 'servername'>;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  rawHeaders: string[];
  body: Buffer;
  text: string;
  /** The parsed body, if its type is JSON. */
  json: any;
}

/** A response whose head has arrived. Its body grows as more does. */
export interface OpenReply extends Reply {
  /** `cut` if the connection or stream broke before the body's end. */
  ended: Promise<'complete' | 'cut'>;
  isOpen: boolean;
  abort(): void;
}

function watch(response: IncomingMessage): OpenReply {
  const chunks: Buffer[] = [];
  response.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
  return {
    status: response.statusCode!,
    headers: response.headers,
    rawHeaders: response.rawHeaders,
    get body() {
      return Buffer.concat(chunks);
    },
    get text() {
      return this.body.toString();
    },
    get json() {
      const readable = /json/.test(this.headers['content-type'] ?? '') && !this.headers['content-encoding'];
      return readable && response.complete && chunks.length > 0 ? JSON.parse(this.text) : undefined;
    },
    get isOpen() {
      return !response.closed;
    },
    ended: new Promise((resolve) => response.on('close', () => resolve(response.complete ? 'complete' : 'cut'))),
    abort: () => void response.destroy(),
  };
}

function content({ body, json, form }: SendOptions): [body?: string | Buffer, type?: string] {
  if (json !== undefined) return [JSON.stringify(json), 'application/json'];
  return form ? [String(new URLSearchParams(form)), 'application/x-www-form-urlencoded'] : [body];
}

/** Resolves when the response's head arrives. */
export function open(base: string, path: string, options: SendOptions = {}): Promise<OpenReply> {
  const { token, localAddress, signal, agent, tls } = options;
  const [body, type] = content(options);
  const method = options.method ?? (body === undefined ? 'GET' : 'POST');
  // Node frames no body of a DELETE unless it is told the length.
  const length = method === 'DELETE' && body !== undefined ? Buffer.byteLength(body) : undefined;
  const all = {
    authorization: token && `Bearer ${token}`,
    'content-type': type,
    'content-length': length,
    ...options.headers,
  };
  const headers = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
  return new Promise((resolve, reject) => {
    (base.startsWith('https:') ? https : http)
      .request(base, { path, method, headers, localAddress, signal, agent, ...tls }, (response) =>
        resolve(watch(response)),
      )
      .on('error', reject)
      .end(body);
  });
}

/** Resolves when the whole response has arrived, and rejects if it is cut. */
export async function send(base: string, path: string, options: SendOptions = {}): Promise<Reply> {
  const reply = await open(base, path, options);
  if ((await reply.ended) === 'cut') throw new Error(`the ${reply.status} response to ${path} was cut`);
  return reply;
}

export interface OpenSocket {
  socket: WebSocket;
  messages: string[];
  /** The close code: 1006 if the connection was cut. */
  closed: Promise<number>;
}

/** Opens a WebSocket. A refusal rejects with an error that has the response's `status` and `json`. */
export function openSocket(base: string, path: string, { token, headers }: SendOptions = {}): Promise<OpenSocket> {
  const socket = new WebSocket(base + path, {
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
  });
  const messages: string[] = [];
  socket.on('message', (data) => messages.push(String(data)));
  const closed = new Promise<number>((resolve) => socket.on('close', resolve));
  return new Promise((resolve, reject) => {
    socket.on('open', () => resolve({ socket, messages, closed })).on('error', reject);
    socket.on('unexpected-response', async (_, response) => {
      const reply = watch(response);
      await reply.ended;
      reject(Object.assign(new Error(`the upgrade got ${reply.status}`), { status: reply.status, json: reply.json }));
      socket.terminate();
    });
  });
}

/** Runs `count` jobs, `width` at a time, and returns their results in order. */
export async function inParallel<T>(count: number, width: number, job: (index: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  let next = 0;
  const worker = async () => {
    while (next < count) {
      const index = next++;
      results[index] = await job(index);
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  return results;
}
