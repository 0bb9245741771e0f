import { keys as names } from './keys.ts';
import type { Call, Link } from './link.ts';

/** A call can spend one WAIT in the queue before its own, and both must fit in its time-out. */
const WAIT_MS = 600;

/**
 * WAIT covers only what its own connection wrote. A script that was sent again, and found its work done, wrote nothing.
 * This write comes later in the replication stream than all that any script before it saw.
 */
const MARK = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], '', 'PX', 1000)";

/** A durable write that the primary has applied, but too few replicas have confirmed: a failover may undo it. */
export class NotReplicatedError extends Error {
  override readonly name = 'NotReplicatedError';
  /** What the script returned, for a caller that wants to take its write back. */
  readonly result: Buffer;

  constructor(script: string, confirmed: number, required: number, result: Buffer) {
    super(`${script}: ${confirmed} of the ${required} required Redis replicas confirmed the write`);
    this.result = result;
  }
}

interface Write {
  readonly call: Call;
  matters(result: Buffer): boolean;
  resolve(result: Buffer | undefined): void;
  reject(error: unknown): void;
}

/**
 * Sends writes that must reach replicas, on a connection of their own because WAIT blocks it. They go in rounds: all that
 * arrived during one round make up the next, and share its WAIT.
 */
export class Replicator {
  readonly link: Link;
  readonly #required: number;
  readonly #queue: Write[] = [];
  #busy = false;

  constructor(link: Link, required: number) {
    this.link = link;
    this.#required = required;
  }

  /** As `Link.send`. A result that does not matter is given without waiting for replicas. */
  send(call: Call, matters: (result: Buffer) => boolean): Promise<Buffer | undefined> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ call, matters, resolve, reject });
      if (!this.#busy) this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    while (this.#queue.length > 0) await this.#round(this.#queue.splice(0));
    this.#busy = false;
  }

  async #round(writes: Write[]): Promise<void> {
    const { connection } = this.link;
    const { stream } = connection;
    const written = new Map<Write, Buffer>();
    // WAIT is not pipelined behind the scripts: ioredis sends one that Redis has forgotten a second time, in full.
    await Promise.all(
      writes.map(async (write) => {
        try {
          const result = performance.now() < write.call.giveUpAt ? await this.link.send(write.call) : undefined;
          if (result && write.matters(result)) written.set(write, result);
          else write.resolve(result);
        } catch (error) {
          write.reject(error);
        }
      }),
    );
    const [first] = written.keys();
    if (!first) return;

    try {
      if (connection.stream !== stream) throw new Error('the connection was replaced before WAIT');
      const [, confirmed] = await Promise.all([
        connection.eval(MARK, 1, names.receipt(first.call.keys[0] ?? '', 'wait')),
        connection.wait(this.#required, WAIT_MS),
      ]);
      for (const [{ call, resolve, reject }, result] of written) {
        if (confirmed >= this.#required) resolve(result);
        else reject(new NotReplicatedError(call.script.name, confirmed, this.#required, result));
      }
    } catch (error) {
      for (const { reject } of written.keys()) reject(error);
    }
  }
}
