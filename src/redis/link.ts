import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import { DEMOTED, type Fault, faultIn, faultOf, field } from './inspection.ts';
import { keys as names } from './keys.ts';
import type { Script } from './script.ts';

export type Argument = string | number | Buffer;

export interface Call {
  readonly script: Script;
  /** Those of a script that runs once end in its receipt. */
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
  /** On the local monotonic clock. */
  readonly giveUpAt: number;
  /** Whether an earlier copy may still be on its way. */
  isResent: boolean;
  readonly batched?: boolean;
}

type Reply = [now: number, result?: Buffer];
type Defined = Record<string, ((keyCount: number, ...args: Argument[]) => Promise<Reply>) | undefined>;

const TICK_MS = 250;
const TICKS_PER_INSPECTION = 4;
/** How long calls wait for a broken connection to be replaced, unless the attempt fails sooner. */
const GRACE_MS = 500;

const CONNECTING: Fault = { kind: 'away', message: 'Redis is unreachable: the connection is not open' };
const HUNG_UP: Fault = { kind: 'away', message: 'Redis is unreachable: it hung up at once (does it expect TLS?)' };

/**
 * One connection to a primary. It is inspected when it opens and every second after, which also finds a silent socket,
 * and it keeps that server's clock: the servers of one deployment need not agree on the time.
 */
export class Link {
  readonly connection: Redis;
  /** Resolves when the first attempt to connect has ended, whichever way. */
  readonly opened: Promise<void>;
  /** Why no script may be sent now. */
  fault: Fault | undefined = CONNECTING;
  /** Set while a first attempt to connect, or to connect again, is worth waiting for. */
  recovery: Promise<void> | undefined;
  /** The share of `maxmemory` that was in use at the last inspection; 0 if there is no limit. */
  memoryRatio = 0;
  readonly #inCluster: boolean;
  readonly #log: Logger;
  readonly #ticker: NodeJS.Timeout;
  #clockOffsetMs = Date.now() - performance.now();
  #ticks = 0;
  #attempting = false;
  #inspecting = false;
  #logged: string | undefined = '';
  #endRecovery = (): void => {};
  #endOpening = (): void => {};

  constructor(connection: Redis, inCluster: boolean, log: Logger) {
    this.connection = connection;
    this.#inCluster = inCluster;
    this.#log = log;
    this.opened = new Promise((resolve) => {
      this.#endOpening = resolve;
    });
    connection.on('ready', () => this.#inspect());
    connection.on('error', (error: Error) => {
      // The death of the old socket is not the failure of the attempt to replace it.
      if (this.#attempting || (this.fault && !this.recovery)) this.#settle(faultOf(error));
      else this.#lose();
    });
    connection.on('close', () => (this.#attempting ? this.#settle(HUNG_UP) : this.#lose()));
    connection.on('connecting', () => {
      this.#attempting = true;
    });
    this.#ticker = setInterval(() => this.#tick(), TICK_MS).unref();
    this.#beginRecovery();
    connection.connect().catch(() => {});
  }

  /** The server's clock, to within its quickest recent round trip. */
  now(): number {
    return performance.now() + this.#clockOffsetMs;
  }

  /** Resolves to nothing if the script did not run because, by the server's clock, it came too late. */
  async send({ script, keys, args, giveUpAt, isResent, batched }: Call): Promise<Buffer | undefined> {
    if (this.fault) throw new Error(this.fault.message);
    const commands = this.connection as unknown as Defined;
    const name = `admitd:${script.name}`;
    if (!commands[name]) this.connection.defineCommand(name, { lua: script.lua });
    const allArgs = script.once ? [...args, Math.floor(giveUpAt + this.#clockOffsetMs), isResent ? 1 : 0] : args;
    const allKeys = this.#inCluster && !script.once && keys.length > 1 ? [...keys, names.absent(keys[0] ?? '')] : keys;
    const run = commands[`${name}Buffer`] as NonNullable<Defined[string]>;
    if (!batched) this.#gatherWrites();
    const sentAt = performance.now();
    const [now, result] = await run.call(this.connection, allKeys.length, ...allKeys, ...allArgs);
    this.#readClock(now, sentAt);
    return result;
  }

  /** Takes note of a call's error, and says whether it was the connection's, so that a new one may do better. */
  isBrokenBy(error: Error): boolean {
    if (error.message.startsWith('READONLY')) this.#replace();
    // A socket stops being writable a moment before it reports that it has closed.
    else if (this.connection.status !== 'ready' || !this.connection.stream.writable) this.#lose();
    return this.recovery !== undefined;
  }

  close(): void {
    clearInterval(this.#ticker);
    this.fault = CONNECTING;
    this.#endRecovery();
    this.#endOpening();
    this.connection.disconnect();
  }

  /** The scripts of one event-loop turn share a write to the socket, which costs both ends more than a small script. */
  #gatherWrites(): void {
    const { stream } = this.connection;
    if (stream.writableCorked > 0) return;
    stream.cork();
    setImmediate(() => stream.uncork());
  }

  #tick(): void {
    if (this.connection.status !== 'ready') return;
    if (this.fault === DEMOTED) this.connection.disconnect(true);
    else if (!this.#inspecting && (this.fault || ++this.#ticks % TICKS_PER_INSPECTION === 0)) this.#inspect();
  }

  async #inspect(): Promise<void> {
    const { connection } = this;
    const { stream, options } = connection;
    const sentAt = performance.now();
    this.#inspecting = true;
    // When its own SELECT is refused, ioredis carries on in database 0.
    const selected = this.fault && options.db ? connection.select(options.db) : Promise.resolve();
    const answer = await selected.then(() => connection.info()).catch((error: Error) => error);
    this.#inspecting = false;
    if (typeof answer !== 'string') {
      // A connection that broke or fell silent reports that itself.
      if (answer.name === 'ReplyError') this.#settle(faultOf(answer));
    } else if (stream.writable) {
      const nowUs = field(answer, 'server_time_usec');
      if (nowUs) this.#readClock(Math.floor(Number(nowUs) / 1000), sentAt);
      const maxBytes = Number(field(answer, 'maxmemory'));
      this.memoryRatio = maxBytes > 0 ? Number(field(answer, 'used_memory')) / maxBytes : 0;
      const fault = faultIn(answer, this.#inCluster);
      if (fault === DEMOTED && !this.fault) this.#replace();
      else this.#settle(fault);
    }
  }

  /** The server read its clock at some time since `sentAt`. A slow reply says little, so it leaves a better guess alone. */
  #readClock(now: number, sentAt: number): void {
    const least = now - performance.now();
    if (this.#clockOffsetMs < least || this.#clockOffsetMs > now + 1 - sentAt) this.#clockOffsetMs = least;
  }

  #replace(): void {
    if (this.fault) return;
    this.#lose();
    this.connection.disconnect(true);
  }

  #lose(): void {
    if (this.fault) return;
    this.fault = CONNECTING;
    this.#beginRecovery();
  }

  #beginRecovery(): void {
    this.recovery = new Promise((resolve) => {
      const timer = setTimeout(() => this.#endRecovery(), GRACE_MS).unref();
      this.#endRecovery = (): void => {
        clearTimeout(timer);
        this.recovery = undefined;
        resolve();
      };
    });
  }

  #settle(fault: Fault | undefined): void {
    this.fault = fault;
    this.#attempting = false;
    this.#endRecovery();
    this.#endOpening();
    if (fault?.message === this.#logged) return;
    this.#logged = fault?.message;
    if (fault) this.#log.error(fault.message);
    else this.#log.info('Redis is connected');
  }
}
