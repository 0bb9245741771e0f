import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';
import type { Witness } from '../measure/compare.ts';

export const PAGE = Buffer.from('{"title":"A page","text":"The same short answer for every request."}');

/** The site behind Envoy. It lives in the load generator's process, which spares two cores one more process. */
export interface Origin {
  readonly url: string;
  /** Holds that each call reaches the origin so many times. */
  witness(perCall?: number): Witness;
  /** Event streams and WebSockets that are open now. */
  open(): number;
  stop(): void;
}

/** A path that ends in /events is an event stream that never ends; a POST is echoed; any other GET gets PAGE. */
export async function startOrigin(): Promise<Origin> {
  let count = 0;
  let open = 0;
  const hold = (held: NodeJS.EventEmitter): void => {
    open++;
    held.once('close', () => open--);
  };

  const serve = (request: IncomingMessage, response: ServerResponse): void => {
    count++;
    if (request.method === 'POST') {
      const { 'content-type': type, 'content-length': length } = request.headers;
      response.writeHead(200, { 'content-type': type, ...(length && { 'content-length': length }) });
      request.pipe(response);
    } else if (request.url!.endsWith('/events')) {
      hold(response);
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: open\n\n');
    } else {
      response.writeHead(200, { 'content-type': 'application/json', 'content-length': PAGE.length }).end(PAGE);
    }
  };

  // Closing an idle connection would race with Envoy's next use of it.
  const server = createServer({ keepAliveTimeout: 0 }, serve);
  new WebSocketServer({ server }).on('connection', (socket) => {
    count++;
    hold(socket);
    socket.on('error', () => socket.terminate());
  });
  await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    witness: (perCall = 1) => ({ name: 'the origin', perCall, count: () => count }),
    open: () => open,
    stop: () => server.close().closeAllConnections(),
  };
}
