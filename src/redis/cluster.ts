import slotOf from 'cluster-key-slot';
import type { Cluster } from 'ioredis';
import type { Logger } from 'pino';
import type { Dialer } from './connection.ts';
import { type Fault, faultOf } from './inspection.ts';
import { Primary, type Topology } from './topology.ts';

const REFRESH_MS = 250;
const MIGRATION_PAUSE_MS = 10;

/**
 * ioredis keeps the map of slots, and carries plain commands and messages. Scripts go over links of admitd's own, since
 * ioredis cannot pin a WAIT to a connection, and holds calls for a dead shard instead of failing them.
 */
export class ClusterTopology implements Topology {
  readonly client: Cluster;
  readonly subscriber: Cluster;
  fault: Fault | undefined;
  readonly #dialer: Dialer;
  readonly #replicas: number;
  readonly #log: Logger;
  readonly #byAddress = new Map<string, Primary>();
  readonly #mapped: Promise<unknown>;
  readonly #ticker = setInterval(() => this.#refresh(), REFRESH_MS).unref();
  #stale = false;
  #refreshing = false;
  #closed = false;

  constructor(dialer: Dialer, replicas: number, log: Logger) {
    this.#dialer = dialer;
    this.#replicas = replicas;
    this.#log = log;
    this.client = this.subscriber = dialer.cluster();
    this.client.on('refresh', () => this.#reconcile());
    this.client.on('error', (error: Error) => {
      const fault = faultOf(error);
      if (fault.message !== this.fault?.message) log.error(fault.message);
      this.fault = fault;
    });
    this.#mapped = this.client.connect().catch(() => {});
  }

  async opened(): Promise<void> {
    await this.#mapped;
    await Promise.all(this.primaries().map((primary) => primary.opened()));
  }

  primaries(): Primary[] {
    return [...this.#byAddress.values()];
  }

  primaryOf(key: string): Primary | undefined {
    const address = this.client.slots[slotOf(key)]?.[0];
    if (address !== undefined && !this.#closed) return this.#primaryAt(address);
    this.#stale = true;
    return undefined;
  }

  follow({ message }: Error): number | undefined {
    const [code, slot, address] = message.split(' ');
    // ASK is not followed. A call names keys that do not exist yet, which the importing node refuses too.
    if (code === 'ASK' || code === 'TRYAGAIN') return MIGRATION_PAUSE_MS;
    if (code === 'MOVED' || code === 'CLUSTERDOWN') this.#stale = true;
    if (code !== 'MOVED' || !address) return undefined;
    this.client.slots[Number(slot)] = [address];
    // Two nodes can point at each other for a moment.
    return 1;
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#ticker);
    for (const primary of this.#byAddress.values()) primary.close();
    this.client.disconnect();
  }

  #primaryAt(address: string): Primary {
    let primary = this.#byAddress.get(address);
    if (!primary) {
      const colon = address.lastIndexOf(':');
      const endpoint = { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
      const log = this.#log.child({ node: address });
      primary = new Primary(() => this.#dialer.server(endpoint), this.#replicas, true, log);
      this.#byAddress.set(address, primary);
    }
    return primary;
  }

  #reconcile(): void {
    if (this.#closed) return;
    this.fault = undefined;
    const owners = new Set(this.client.slots.map(([address]) => address));
    for (const address of owners) if (address) this.#primaryAt(address);
    for (const [address, primary] of this.#byAddress) {
      if (owners.has(address)) continue;
      this.#byAddress.delete(address);
      primary.close();
    }
  }

  /** A dead primary cannot say who has replaced it, so the others are asked until one does. */
  #refresh(): void {
    if (this.#refreshing || this.client.status !== 'ready') return;
    if (!this.#stale && this.primaries().every(({ link }) => link.fault?.kind !== 'away')) return;
    this.#stale = false;
    this.#refreshing = true;
    this.client.refreshSlotsCache((error) => {
      this.#refreshing = false;
      // Every known node may have a new address. Only starting again goes back to the names in the URL.
      if (error && this.client.status === 'ready') this.client.disconnect(true);
    });
  }
}
