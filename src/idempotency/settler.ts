import { setTimeout as sleep } from 'node:timers/promises';
import type { Recorder } from '../telemetry/recorder.ts';

/** About a minute in all, which outlasts a failover. */
const PAUSES_MS = [100, 200, 400, 800, ...Array<number>(60).fill(1000)];
/** A move that is given up leaves its key `unknown`, which is safe. */
const MAX_PENDING = 10_000;

/** Gets a key's last move into Redis, if need be after its request has ended. */
export class Settler {
  readonly #recorder: Pick<Recorder, 'fault'>;
  readonly #pending = new Set<Promise<unknown>>();

  constructor(recorder: Pick<Recorder, 'fault'>) {
    this.#recorder = recorder;
  }

  /** Resolves after the first try, whatever came of it: the origin has acted, so its caller must get the answer. */
  settle(move: () => Promise<unknown>): Promise<unknown> {
    return this.track(
      move().catch((error: unknown) => {
        this.#recorder.fault(error);
        if (this.#pending.size < MAX_PENDING) this.track(this.#persist(move));
      }),
    );
  }

  /** Has `idle` wait for the work too. */
  track<T>(work: Promise<T>): Promise<T> {
    const forget = (): boolean => this.#pending.delete(work);
    this.#pending.add(work);
    work.then(forget, forget);
    return work;
  }

  async idle(): Promise<void> {
    while (this.#pending.size > 0) await Promise.allSettled(this.#pending);
  }

  async #persist(move: () => Promise<unknown>): Promise<void> {
    for (const pauseMs of PAUSES_MS) {
      await sleep(pauseMs);
      if (
        await move().then(
          () => true,
          () => false,
        )
      )
        return;
    }
  }
}
