// An origin that keeps its own record of what reached it. On any path, the query chooses the answer:
//
//   (nothing)     200 and JSON: {serial, method, path, headers, body}. `serial` counts requests from 1.
//   status=N      that status
//   delay=MS      waits before the head
//   wait          withholds the head until the request's finish()
//   slow=MS       sends the head and a first chunk, and the rest after MS
//   hold          the same, but the rest waits for finish()
//   bytes=N       a body of N bytes, with Content-Length
//   echo          the request's own body and Content-Type
//   sse           an event every 20 ms until finish()
//
// A WebSocket upgrade echoes each message.
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocketServer } from 'ws';
import { freePort } from '../../src/dev/ports.ts';

export interface Seen {
  serial: number;
  method: string;
  /** As received, with the query. */
  path: string;
  headers: IncomingHttpHeaders;
  rawHeaders: string[];
  /** Empty until all of it has arrived. */
  body: Buffer;
  /** `aborted` if the connection closed before the response was complete. */
  state: 'open' | 'finished' | 'aborted';
  /** Lets a held response end. */
  finish(): void;
}

export type Handler = (seen: Seen, response: ServerResponse) => unknown;

async function answer(seen: Seen, response: ServerResponse, finished: Promise<void>) {
  const query = new URLSearchParams(seen.path.split('?')[1]);
  if (query.has('delay')) await sleep(Number(query.get('delay')));
  if (query.has('wait')) await finished;
  response.statusCode = Number(query.get('status') ?? 200);
  if (query.has('sse')) {
    response.setHeader('content-type', 'text/event-stream').write('data: first\n\n');
    const timer = setInterval(() => response.write('data: next\n\n'), 20);
    await finished;
    clearInterval(timer);
    response.end();
  } else if (query.has('hold') || query.has('slow')) {
    response.write('first\n');
    await (query.has('hold') ? finished : sleep(Number(query.get('slow'))));
    response.end('last\n');
  } else if (query.has('bytes')) {
    response.end(Buffer.alloc(Number(query.get('bytes')), 'x'));
  } else if (query.has('echo')) {
    response.setHeader('content-type', seen.headers['content-type'] ?? 'application/octet-stream').end(seen.body);
  } else {
    const { serial, method, path, headers, body } = seen;
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ serial, method, path, headers, body: String(body) }));
  }
}

export class Origin {
  url = '';
  requests: Seen[] = [];
  /** How many requests are open now, and the most that have been at once. */
  open = 0;
  peak = 0;
  #serial = 0;
  #handlers: [prefix: string, handler: Handler][] = [];
  #sockets = new WebSocketServer({ noServer: true });
  #server = createServer({ keepAliveTimeout: 60_000 })
    .on('request', async (request, response) => {
      const { seen, finished, close } = this.#record(request);
      response.on('finish', () => close('finished')).on('close', () => close('aborted'));
      try {
        seen.body = await buffer(request);
      } catch {
        return;
      }
      const handler = this.#handlers.find(([prefix]) => seen.path.startsWith(prefix))?.[1];
      await (handler ? handler(seen, response) : answer(seen, response, finished));
    })
    .on('upgrade', (request, socket, head) => {
      const { finished, close } = this.#record(request);
      this.#sockets.handleUpgrade(request, socket, head, (peer) => {
        peer.on('message', (data, binary) => peer.send(data, { binary })).on('error', () => {});
        peer.on('close', (code) => close(code === 1006 ? 'aborted' : 'finished'));
        finished.then(() => peer.close(1000));
      });
    });

  #record({ method, url, headers, rawHeaders }: IncomingMessage) {
    let finish = () => {};
    const finished = new Promise<void>((resolve) => {
      finish = resolve;
    });
    const body = Buffer.alloc(0);
    const seen: Seen = {
      serial: ++this.#serial,
      method: method!,
      path: url!,
      headers,
      rawHeaders,
      body,
      state: 'open',
      finish,
    };
    this.requests.push(seen);
    this.peak = Math.max(this.peak, ++this.open);
    const close = (state: Seen['state']) => {
      if (seen.state !== 'open') return;
      seen.state = state;
      this.open--;
      finish();
    };
    return { seen, finished, close };
  }

  /** The requests whose path starts with `prefix`. */
  seen(prefix = ''): Seen[] {
    return this.requests.filter(({ path }) => path.startsWith(prefix));
  }

  /** Answers paths that start with `prefix` in a way of the test's own. The latest handler wins. */
  handle(prefix: string, handler: Handler) {
    this.#handlers.unshift([prefix, handler]);
  }

  finishAll() {
    for (const seen of this.requests) seen.finish();
  }

  /** Forgets the record and the peak. */
  reset() {
    this.requests = [];
    this.peak = this.open;
  }

  /** Listens, on the same port if it has before. */
  async start() {
    const port = this.url ? Number(new URL(this.url).port) : await freePort();
    await once(this.#server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
    this.url = `http://127.0.0.1:${port}`;
    return this;
  }

  async stop() {
    for (const peer of this.#sockets.clients) peer.terminate();
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }
}

export const startOrigin = () => new Origin().start();
