/** Small enough that no script call keeps Redis from other work for more than a few milliseconds. */
const MAX_BATCH = 256;

export interface Job<Result> {
  readonly tag: string;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** The jobs of one script call, by tenant tag. */
export type Batch<J> = ReadonlyMap<string, readonly J[]>;

/** Gathers the jobs of one event-loop turn into as few script calls as the keys allow. */
export class Batcher<J extends Job<never>> {
  readonly #groupOf: (tag: string) => string;
  readonly #send: (batch: Batch<J>) => Promise<void>;
  readonly #open = new Map<string, { size: number; batch: Map<string, J[]> }>();
  #scheduled = false;

  /** `send` resolves each job. If it rejects, so do they. */
  constructor(groupOf: (tag: string) => string, send: (batch: Batch<J>) => Promise<void>) {
    this.#groupOf = groupOf;
    this.#send = send;
  }

  add(job: J): void {
    const group = this.#groupOf(job.tag);
    let open = this.#open.get(group);
    if (!open) {
      open = { size: 0, batch: new Map() };
      this.#open.set(group, open);
    }
    const jobs = open.batch.get(job.tag);
    if (jobs) jobs.push(job);
    else open.batch.set(job.tag, [job]);

    if (++open.size === MAX_BATCH) {
      this.#open.delete(group);
      this.#dispatch(open.batch);
    } else if (!this.#scheduled) {
      this.#scheduled = true;
      setImmediate(() => {
        this.#scheduled = false;
        this.flush();
      });
    }
  }

  flush(): void {
    for (const { batch } of this.#open.values()) this.#dispatch(batch);
    this.#open.clear();
  }

  #dispatch(batch: Batch<J>): void {
    this.#send(batch).catch((error: unknown) => {
      for (const jobs of batch.values()) for (const job of jobs) job.reject(error);
    });
  }
}
