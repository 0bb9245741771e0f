import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Logger, pino } from 'pino';
import { Counter, type Registry } from 'prom-client';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from './event.ts';

/** Lines wait here while the output is blocked. Past this they are dropped and counted: no request waits for a log. */
const BUFFER_BYTES = 16 * 1024 * 1024;
/** A busy replica makes few large writes, not one for each request. */
const CHUNK_LINES = 256;
const FLUSH_MS = 20;
const CLOSE_TIMEOUT_MS = 2000;

/** Writes each event as one line of JSON. */
export class EventLog implements EventSink {
  readonly #file: string | undefined;
  readonly #log: Logger;
  readonly #dropped: Counter;
  readonly #logger: Logger;
  /** One for each reason, with the first members of its lines already written out. */
  readonly #decisions = new Map<string, Logger>();
  readonly #timer = setTimeout(() => this.#flush(), FLUSH_MS).unref();
  #lines: string[] = [];
  #output: Writable;
  /** Events that the output has been given and has yet to write. */
  #unwritten = 0;
  #isFailing = false;

  /** Rejects if the file cannot be opened. With no file, events go to standard output. */
  static async open(file: string | undefined, log: Logger, registry: Registry): Promise<EventLog> {
    const events = new EventLog(file, log, registry);
    if (file !== undefined) await once(events.#output, 'ready');
    return events;
  }

  private constructor(file: string | undefined, log: Logger, registry: Registry) {
    this.#file = file;
    this.#log = log;
    this.#output = this.#openOutput();
    this.#dropped = new Counter({
      name: 'admitd_events_dropped_total',
      help: 'Events dropped because the output was blocked or had failed',
      registers: [registry],
    });

    let stampedAt = 0;
    let stamp = '';
    const timestamp = (): string => {
      const now = Date.now();
      if (now !== stampedAt) [stampedAt, stamp] = [now, `"time":"${new Date(now).toISOString()}"`];
      return stamp;
    };
    // An event has no level, so the time is its first member.
    this.#logger = pino(
      { base: null, timestamp, formatters: { level: () => ({}) } },
      { write: (line) => this.#add(line) },
    );
  }

  decision(decision: Verdict, reason: string, facts: RequestFacts): void {
    let logger = this.#decisions.get(reason);
    if (!logger) {
      logger = this.#logger.child({ event: 'decision', decision, reason });
      this.#decisions.set(reason, logger);
    }
    logger.info(facts);
  }

  change(event: ChangeEvent): void {
    this.#logger.info(event);
  }

  /** Writes what is waiting, unless the output stays blocked. */
  async close(): Promise<void> {
    this.#flush();
    const deadline = performance.now() + CLOSE_TIMEOUT_MS;
    while (this.#unwritten > 0 && performance.now() < deadline) await sleep(FLUSH_MS);
    if (this.#unwritten > 0) this.#log.error({ events: this.#unwritten }, 'stopping with events unwritten');
  }

  /** pino's own destination writes from a thread, which a blocked pipe holds for ever: the process could not exit. */
  #openOutput(): Writable {
    const output = this.#file === undefined ? process.stdout : createWriteStream(this.#file, { flags: 'a' });
    // Each write hears of an error for itself.
    return output.on('error', () => {});
  }

  #add(line: string): void {
    const count = this.#lines.push(line);
    if (count === 1) this.#timer.refresh();
    else if (count === CHUNK_LINES) this.#flush();
  }

  #flush(): void {
    const lines = this.#lines;
    const count = lines.length;
    if (count === 0) return;
    this.#lines = [];
    // A disk that was full may have room again.
    if (this.#output.errored && this.#file !== undefined) this.#output = this.#openOutput();
    if (this.#output.writableLength > BUFFER_BYTES) {
      this.#dropped.inc(count);
      return;
    }
    this.#unwritten += count;
    this.#output.write(Buffer.from(lines.join('')), (error) => {
      this.#unwritten -= count;
      if (error) this.#dropped.inc(count);
      if (error && !this.#isFailing) this.#log.error({ cause: error.message }, 'events cannot be written');
      this.#isFailing = Boolean(error);
    });
  }
}
