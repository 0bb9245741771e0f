import type { Logger } from 'pino';
import { Histogram, type Registry } from 'prom-client';
import { type Client, COMMAND_TIMEOUT_MS, connect } from './connection.ts';
import { uniqueId } from './ids.ts';
import { keys as names } from './keys.ts';
import type { Script } from './script.ts';

export type Argument = string | number | Buffer;

export interface RunOptions {
  /** The write must survive the loss of the primary before it counts. */
  readonly durable?: boolean;
}

type Reply = [now: number, result?: Buffer];
type Defined = Record<string, ((keyCount: number, ...args: Argument[]) => Promise<Reply>) | undefined>;

/** admitd's way to Redis. A call that Redis does not answer in time rejects: callers turn that into a refusal. */
export class Store {
  /** For plain commands. Anything that must be atomic is a script. */
  readonly client: Client;
  readonly #subscriber: Client;
  readonly #listeners = new Map<string, Set<(message: string) => void>>();
  readonly #latency: Histogram<'script'>;
  #clockOffsetMs = Date.now() - performance.now();

  /** Resolves after the first attempt to connect, whether or not it worked: public routes do not need Redis. */
  static async open(url: string, log: Logger, registry: Registry): Promise<Store> {
    const store = new Store(url, log, registry);
    await Promise.allSettled([store.client.connect(), store.#subscriber.connect()]);
    return store;
  }

  private constructor(url: string, log: Logger, registry: Registry) {
    this.client = connect(url);
    this.#subscriber = connect(url);
    this.#latency = new Histogram({
      name: 'admitd_redis_duration_seconds',
      help: 'Time from sending a script to its reply',
      labelNames: ['script'],
      buckets: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5],
      registers: [registry],
    });
    let lastFault: string | undefined;
    this.client.on('error', ({ message }: Error) => {
      if (message !== lastFault) log.error({ cause: message }, 'Redis is unreachable');
      lastFault = message;
    });
    this.client.on('ready', () => {
      lastFault = undefined;
      log.info('Redis is connected');
    });
    this.#subscriber.on('error', () => {});
    this.#subscriber.on('ready', () => this.#listen(...this.#listeners.keys()));
    this.#subscriber.on('message', (channel: string, message: string) => {
      for (const listener of this.#listeners.get(channel) ?? []) listener(message);
    });
  }

  get connected(): boolean {
    return this.client.status === 'ready';
  }

  /** Redis's clock, as of its last reply. It errs early, by that reply's time in transit. */
  now(): number {
    return performance.now() + this.#clockOffsetMs;
  }

  /** Tenants in the same group can share one script call. */
  groupOf(tag: string): string {
    return this.client.isCluster ? tag : '';
  }

  async run(script: Script, keys: string[], args: Argument[], _options: RunOptions = {}): Promise<Buffer> {
    const startedAt = performance.now();
    const allKeys = script.once ? [...keys, names.receipt(keys[0] ?? '', uniqueId())] : keys;
    // A script comes back unrun if our idea of Redis's clock was behind. Its reply corrects that.
    while (performance.now() - startedAt < COMMAND_TIMEOUT_MS) {
      const deadline = Math.floor(startedAt + this.#clockOffsetMs + COMMAND_TIMEOUT_MS);
      const [now, result] = await this.#send(script, allKeys, script.once ? [...args, deadline] : args);
      const endedAt = performance.now();
      this.#clockOffsetMs = now - endedAt;
      this.#latency.observe({ script: script.name }, (endedAt - startedAt) / 1000);
      if (result) return result;
    }
    throw new Error(`${script.name}: Redis did not answer in time`);
  }

  /** For a script that takes one JSON argument and returns JSON. */
  async json<T>(script: Script, keys: string[], input: unknown, options?: RunOptions): Promise<T> {
    return JSON.parse((await this.run(script, keys, [JSON.stringify(input)], options)).toString()) as T;
  }

  /** Messages sent while the connection is down are lost: they can make things faster, never certain. */
  subscribe(channel: string, listener: (message: string) => void): () => void {
    const listeners = this.#listeners.get(channel) ?? new Set();
    if (listeners.size === 0) this.#listen(channel);
    this.#listeners.set(channel, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(channel);
      this.#subscriber.unsubscribe(channel).catch(() => {});
    };
  }

  close(): void {
    this.client.disconnect();
    this.#subscriber.disconnect();
  }

  #listen(...channels: string[]): void {
    // If this fails the connection is down, and its next `ready` subscribes again.
    if (channels.length > 0) this.#subscriber.subscribe(...channels).catch(() => {});
  }

  async #send(script: Script, keys: string[], args: Argument[]): Promise<Reply> {
    const commands = this.client as unknown as Defined;
    const name = `admitd:${script.name}`;
    if (!commands[name]) this.client.defineCommand(name, { lua: script.lua });
    try {
      return await (commands[`${name}Buffer`] as NonNullable<Defined[string]>)(keys.length, ...keys, ...args);
    } catch (error) {
      // ioredis attaches the arguments, which may hold a stored response, to its errors.
      throw new Error(`${script.name}: ${(error as Error).message}`);
    }
  }
}
