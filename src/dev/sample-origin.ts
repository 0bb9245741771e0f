import type { ServerResponse } from 'node:http';
import { isSafeMethod } from '../protocol/request.ts';
import { serveLocally } from './local-server.ts';

const TICK_MS = 500;

function streamEvents(response: ServerResponse): void {
  let tick = 0;
  const send = (): void => void response.write(`data: tick ${++tick}\n\n`);
  const timer = setInterval(send, TICK_MS);
  response.on('close', () => clearInterval(timer)).setHeader('content-type', 'text/event-stream');
  send();
}

/**
 * An origin that knows nothing of admission. A path that ends in /stream is an endless event stream. Any other
 * answers with what admitd told it, and a write with a serial number, which shows whether it ran again.
 */
export function startSampleOrigin(): Promise<string> {
  let writes = 0;
  return serveLocally((request, response) => {
    const { method = 'GET', url = '/', headers } = request;
    if (/^[^?]*\/stream(\?|$)/.test(url)) return streamEvents(response);
    request.resume().on('end', () => {
      const admission = Object.entries(headers).filter(([name]) => name.startsWith('admission-'));
      const write = isSafeMethod(method) ? undefined : ++writes;
      response.writeHead(method === 'POST' ? 201 : 200, { 'content-type': 'application/json' });
      response.end(`${JSON.stringify({ method, path: url, write, ...Object.fromEntries(admission) })}\n`);
    });
  });
}
