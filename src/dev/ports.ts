// Ports for servers that are told where to listen, and may be restarted there. The kernel's own choice will not do:
// it can hand the same port to an outgoing connection a moment later.
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// Below the ephemeral ranges of Linux and macOS.
const FIRST_PORT = 20_000;
const LAST_PORT = 29_999;
const BLOCK_SIZE = 25;

async function bind(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).listen(port, LOOPBACK);
  return once(server, 'listening').then(
    () => server.unref(),
    () => undefined,
  );
}

export async function isFree(port: number): Promise<boolean> {
  const server = await bind(port);
  if (server) await once(server.close(), 'close');
  return server !== undefined;
}

/** A process owns a block of ports by listening on its first one: a lock that the kernel frees when it ends. */
async function* ownPorts(): AsyncGenerator<number, undefined> {
  for (let block = FIRST_PORT; block < LAST_PORT; block += BLOCK_SIZE) {
    if (!(await bind(block))) continue;
    for (let port = block + 1; port < block + BLOCK_SIZE; port++) {
      if (await isFree(port)) yield port;
    }
  }
}

const ports = ownPorts();

/** A loopback port that no other caller, in this process or another, is given while this process lives. */
export async function freePort(): Promise<number> {
  const { value } = await ports.next();
  if (value === undefined) throw new Error(`no port from ${FIRST_PORT} to ${LAST_PORT} is free`);
  return value;
}
