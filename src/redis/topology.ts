import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import type { Client, Dialer } from './connection.ts';
import type { Fault } from './inspection.ts';
import { Link } from './link.ts';
import { Replicator } from './replication.ts';

/** The connections to one primary. */
export class Primary {
  readonly link: Link;
  /** Absent where no replica is required, and a durable write is like any other. */
  readonly replicator: Replicator | undefined;

  constructor(dial: () => Redis, replicas: number, inCluster: boolean, log: Logger) {
    this.link = new Link(dial(), inCluster, log);
    if (replicas > 0) {
      // It would only repeat what the first connection logs.
      this.replicator = new Replicator(new Link(dial(), inCluster, log.child({}, { level: 'silent' })), replicas);
    }
  }

  async opened(): Promise<void> {
    await Promise.all([this.link.opened, this.replicator?.link.opened]);
  }

  close(): void {
    this.link.close();
    this.replicator?.link.close();
  }
}

/** Where keys live. */
export interface Topology {
  readonly client: Client;
  readonly subscriber: Client;
  /** Why no primary is known, if none is. */
  readonly fault?: Fault | undefined;
  /** Resolves when the first attempt to reach every primary has ended. */
  opened(): Promise<void>;
  primaries(): Primary[];
  primaryOf(key: string): Primary | undefined;
  /** Takes note of an error. If the key is elsewhere or on its way there, says how long to pause before asking again. */
  follow?(error: Error): number | undefined;
  close(): void;
}

/** A standalone server, or the primary that sentinels name. */
export function singleTopology(dialer: Dialer, replicas: number, log: Logger): Topology {
  const primary = new Primary(() => dialer.primary(), replicas, false, log);
  const subscriber = dialer.primary();
  // The primary's own link reports whatever is wrong.
  subscriber.on('error', () => {});
  const listening = new Promise((resolve) =>
    subscriber.once('ready', resolve).once('error', resolve).once('close', resolve),
  );
  subscriber.connect().catch(() => {});
  return {
    client: primary.link.connection,
    subscriber,
    opened: async () => void (await Promise.all([primary.opened(), listening])),
    primaries: () => [primary],
    primaryOf: () => primary,
    close: () => {
      primary.close();
      subscriber.disconnect();
    },
  };
}
