// A TCP proxy in front of one local Redis, which can lose replies and fall silent.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';

/** Told apart by what they send, so they must not use TLS. */
export type Party = 'admitd' | 'replica';

interface Pair {
  party?: Party;
  client: Socket;
  server: Socket;
  /** What arrived during a silence, in order. */
  held?: (() => void)[];
  losing?: () => void;
}

export async function startFaultProxy(targetPort: number) {
  const pairs = new Set<Pair>();
  const silenced = new Set<Party>();
  let trap: { text: string; sprung(): void } | undefined;

  function accept(client: Socket) {
    const server = connect({ port: targetPort, host: LOOPBACK, noDelay: true });
    const pair: Pair = { client, server };
    const pass = (step: () => void) => (pair.held ? pair.held.push(step) : step());
    pairs.add(pair);
    client.on('data', (chunk) => {
      if (!pair.party) {
        pair.party = chunk.includes('REPLCONF') ? 'replica' : /\r\nadmitd[\r:]/.test(`${chunk}`) ? 'admitd' : undefined;
        if (pair.party && silenced.has(pair.party)) pair.held = [];
      }
      if (trap && pair.party === 'admitd' && chunk.includes(trap.text)) {
        pair.losing = trap.sprung;
        trap = undefined;
      }
      pass(() => server.write(chunk));
    });
    server.on('data', (chunk) => {
      if (!pair.losing) return void pass(() => client.write(chunk));
      pair.losing();
      client.resetAndDestroy();
    });
    client.on('error', () => {}).on('close', () => pass(() => server.end()));
    // What a dead server had not yet got across is lost with it.
    server
      .on('error', () => {})
      .on('close', () => {
        pairs.delete(pair);
        client.destroySoon();
      });
  }

  const port = await freePort();
  const listener = createServer({ noDelay: true }, accept).listen(port, LOOPBACK);
  await once(listener, 'listening');

  return {
    port,
    /** Lets Redis run admitd's next command that contains the text, and breaks the connection in place of the reply. */
    loseReply: (text = 'admitd:') =>
      new Promise<void>((sprung) => {
        trap = { text, sprung };
      }),
    /** Holds everything on the party's connections, which stay open. New ones are held too, unless `onlyOpen`. */
    silence(party: Party = 'admitd', { onlyOpen = false } = {}) {
      if (!onlyOpen) silenced.add(party);
      for (const pair of pairs) if (pair.party === party) pair.held ??= [];
    },
    /** Delivers all that was held, however late. */
    resume() {
      silenced.clear();
      trap = undefined;
      for (const pair of pairs) {
        const { held = [] } = pair;
        pair.held = undefined;
        for (const step of held) step();
      }
    },
    async stop() {
      for (const { client, server } of pairs) for (const socket of [client, server]) socket.destroy();
      await once(listener.close(), 'close');
    },
  };
}
