import type { Logger } from 'pino';

/** Background work that runs only when asked for, one run at a time. A lasting fault is logged once. */
export class Chore {
  readonly #name: string;
  readonly #log: Logger;
  readonly #work: () => Promise<void>;
  #timer?: NodeJS.Timeout;
  #running = Promise.resolve();
  #failing = false;
  #stopped = false;

  constructor(name: string, log: Logger, work: () => Promise<void>) {
    this.#name = name;
    this.#log = log;
    this.#work = work;
  }

  get isScheduled(): boolean {
    return this.#timer !== undefined;
  }

  /** Does nothing if a run is already to come. */
  schedule(delayMs: number): void {
    if (this.#timer || this.#stopped) return;
    this.#timer = setTimeout(() => this.run(), delayMs).unref();
  }

  run(): Promise<void> {
    this.#running = this.#running.then(async () => {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      try {
        await this.#work();
        this.#failing = false;
      } catch (error) {
        if (!this.#failing) this.#log.warn({ cause: (error as Error).message }, `cannot ${this.#name}`);
        this.#failing = true;
      }
    });
    return this.#running;
  }

  /** A run that was to come happens now, and is the last. */
  finish(): Promise<void> {
    this.#stopped = true;
    return this.#timer ? this.run() : this.#running;
  }

  /** A run that was to come does not happen. */
  cancel(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.finish();
  }
}
