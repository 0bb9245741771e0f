import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { readAddress } from './address.ts';
import { ClusterTopology } from './cluster.ts';
import { type Client, COMMAND_TIMEOUT_MS, Dialer, type RedisSettings } from './connection.ts';
import { uniqueId } from './ids.ts';
import { keys as names } from './keys.ts';
import type { Argument, Call } from './link.ts';
import { NotReplicatedError } from './replication.ts';
import type { Script } from './script.ts';
import { type Listener, Subscriptions } from './subscriptions.ts';
import { singleTopology, type Topology } from './topology.ts';

export type { Argument };

export interface RunOptions {
  /**
   * The write must survive the loss of the primary before it counts, or the call rejects with a NotReplicatedError.
   * A function picks the results of which that is so.
   */
  readonly durable?: boolean | ((result: Buffer) => boolean);
  /** The call is already a whole turn's work, so it need not wait for others to be sent with. */
  readonly batched?: boolean;
}

const always = (): boolean => true;

/** admitd's way to Redis. A call that Redis does not answer in time rejects: callers turn that into a refusal. */
export class Store {
  /** For plain commands. Anything that must be atomic is a script. */
  readonly client: Client;
  readonly #topology: Topology;
  readonly #subscriptions: Subscriptions;
  readonly #latency: Histogram<'script'>;
  readonly #unreplicated: Counter;

  /**
   * Resolves after the first attempt to connect, even if Redis is down: public routes do not need it. Rejects if Redis
   * is there but will not do.
   */
  static async open(url: string, log: Logger, registry: Registry, settings: RedisSettings = {}): Promise<Store> {
    const address = readAddress(url);
    const dialer = new Dialer(address, settings);
    const replicas = settings.replicas ?? (address.topology === 'standalone' ? 0 : 1);
    const topology =
      address.topology === 'cluster'
        ? new ClusterTopology(dialer, replicas, log)
        : singleTopology(dialer, replicas, log);
    await topology.opened();
    const faults = [topology.fault, ...topology.primaries().map(({ link }) => link.fault)];
    const unfit = faults.find((fault) => fault?.kind === 'unfit');
    if (!unfit) return new Store(topology, registry);
    topology.close();
    throw new Error(unfit.message);
  }

  private constructor(topology: Topology, registry: Registry) {
    this.client = topology.client;
    this.#topology = topology;
    this.#subscriptions = new Subscriptions(topology.subscriber);
    this.#latency = new Histogram({
      name: 'admitd_redis_duration_seconds',
      help: 'Time from sending a script to its reply',
      labelNames: ['script'],
      buckets: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5],
      registers: [registry],
    });
    this.#unreplicated = new Counter({
      name: 'admitd_redis_unreplicated_total',
      help: 'Durable writes that too few Redis replicas confirmed',
      registers: [registry],
    });
    const memory: Gauge = new Gauge({
      name: 'admitd_redis_memory_ratio',
      help: 'Memory in use over maxmemory, for the fullest Redis primary; 0 without a limit',
      registers: [registry],
      collect: () => memory.set(Math.max(0, ...topology.primaries().map(({ link }) => link.memoryRatio))),
    });
    const unusable: Gauge = new Gauge({
      name: 'admitd_redis_unusable_primaries',
      help: 'Redis primaries that this replica cannot use; 1 if it knows of none',
      registers: [registry],
      collect: () => {
        const primaries = topology.primaries();
        unusable.set(primaries.length === 0 ? 1 : primaries.filter(({ link }) => link.fault).length);
      },
    });
  }

  /** Whether any primary can be used. */
  get connected(): boolean {
    return this.#topology.primaries().some(({ link }) => !link.fault);
  }

  /**
   * Redis's clock, to within a round trip. Each shard of a cluster has a clock of its own, so pass the tenant's tag to
   * compare with a time that a script gave.
   */
  now(tag = ''): number {
    return this.#topology.primaryOf(tag)?.link.now() ?? Date.now();
  }

  /** Tenants in the same group can share one script call. */
  groupOf(tag: string): string {
    return this.client.isCluster ? tag : '';
  }

  /** A script is sent again when its reply is lost, so it is either harmless to repeat or marked `@once`. */
  async run(script: Script, keys: string[], args: Argument[], { durable, batched }: RunOptions = {}): Promise<Buffer> {
    const startedAt = performance.now();
    const [firstKey = ''] = keys;
    const allKeys = script.once ? [...keys, names.receipt(firstKey, uniqueId())] : keys;
    const call: Call = {
      script,
      keys: allKeys,
      args,
      giveUpAt: startedAt + COMMAND_TIMEOUT_MS,
      isResent: false,
      batched,
    };

    do {
      const primary = this.#topology.primaryOf(firstKey);
      if (!primary) throw new Error(`${script.name}: ${this.#topology.fault?.message ?? 'no Redis node has the key'}`);
      const replicator = durable ? primary.replicator : undefined;
      const { link } = replicator ?? primary;
      try {
        const result = await (replicator?.send(call, typeof durable === 'function' ? durable : always) ??
          link.send(call));
        this.#latency.observe({ script: script.name }, (performance.now() - startedAt) / 1000);
        // A script comes back unrun if our idea of Redis's clock was behind. Its reply has corrected that.
        if (result) return result;
      } catch (error) {
        if (error instanceof NotReplicatedError) {
          this.#unreplicated.inc();
          throw error;
        }
        call.isResent = true;
        const pauseMs = this.#topology.follow?.(error as Error);
        if (pauseMs !== undefined) await sleep(pauseMs);
        else if (link.isBrokenBy(error as Error)) await link.recovery;
        // ioredis attaches the arguments, which may hold a stored response, to its errors.
        else if (this.#topology.primaryOf(firstKey) === primary) {
          throw new Error(`${script.name}: ${(link.fault ?? (error as Error)).message}`);
        }
      }
    } while (performance.now() < call.giveUpAt);
    throw new Error(`${script.name}: Redis did not answer in time`);
  }

  /** For a script that takes one JSON argument and returns JSON. */
  async json<T>(script: Script, keys: string[], input: unknown): Promise<T> {
    return JSON.parse((await this.run(script, keys, [JSON.stringify(input)])).toString()) as T;
  }

  /** Messages sent while the connection is down are lost: they can make things faster, never certain. */
  subscribe(channel: string, listener: Listener): () => void {
    return this.#subscriptions.add(channel, listener);
  }

  close(): void {
    this.#subscriptions.close();
    this.#topology.close();
  }
}
