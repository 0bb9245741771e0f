// Load from bare sockets, since Node's HTTP client costs more for each request than Envoy does to refuse it.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { inParallel } from '../support/index.ts';

export interface Answer {
  status: number;
  tookMs: number;
}

export const percentile = (values: number[], share: number) =>
  Math.round(values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? Number.NaN);

/** Connections to a local Envoy, each with one request at a time. */
export async function openFlood(edge: string, token: string, connections: number) {
  const { hostname, port, host } = new URL(edge);
  const request = Buffer.from(`GET /flood HTTP/1.1\r\nhost: ${host}\r\nauthorization: Bearer ${token}\r\n\r\n`);
  const sentAt = new Map<Socket, number>();
  const idle: Socket[] = [];
  let answers: Answer[] = [];
  let isEager = false;
  const ask = (socket: Socket) => {
    sentAt.set(socket, performance.now());
    socket.write(request);
  };

  const sockets = await inParallel(connections, 64, async () => {
    const socket = connect({ host: hostname, port: Number(port), noDelay: true });
    socket.on('data', (chunk) => {
      if (chunk.toString('latin1', 0, 5) !== 'HTTP/') return;
      answers.push({
        status: Number(chunk.toString('latin1', 9, 12)),
        tookMs: performance.now() - sentAt.get(socket)!,
      });
      sentAt.delete(socket);
      if (isEager) ask(socket);
      else idle.push(socket);
    });
    await once(socket, 'connect');
    idle.push(socket);
    return socket.on('error', () => {});
  });

  let pacer: NodeJS.Timeout | undefined;
  return {
    /** This many connections ask again the moment they are answered. */
    eagerly(width = connections) {
      isEager = true;
      for (const socket of idle.splice(0, width)) ask(socket);
    },
    /** Sends at a rate whatever the answers, as long as there is an idle connection. */
    atRate(perSecond: number) {
      isEager = false;
      let last = performance.now();
      pacer = setInterval(() => {
        const due = Math.floor(((performance.now() - last) * perSecond) / 1000);
        last += (due * 1000) / perSecond;
        for (const socket of idle.splice(0, due)) ask(socket);
      }, 2);
    },
    /** The answers since the last call. */
    take() {
      const taken = answers;
      answers = [];
      return taken;
    },
    get waiting() {
      return sentAt.size;
    },
    pause() {
      isEager = false;
      clearInterval(pacer);
    },
    close() {
      clearInterval(pacer);
      for (const socket of sockets) socket.destroy();
    },
  };
}
