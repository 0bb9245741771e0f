import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { destination, type Logger, pino } from 'pino';
import { Counter, type Registry } from 'prom-client';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from './event.ts';

/** Lines wait here while the output is blocked. Past this they are dropped and counted: no request waits for a log. */
const BUFFER_BYTES = 16 * 1024 * 1024;
/** Lines are handed over in chunks: the writer measures all that it holds at each call, and writes as often. */
const CHUNK_LINES = 256;
const FLUSH_MS = 20;
const CLOSE_TIMEOUT_MS = 2000;

/** Writes each event as one line of JSON. */
export class EventLog implements EventSink {
  readonly #output: ReturnType<typeof destination>;
  readonly #logger: Logger;
  /** One for each reason, with the first members of its lines already written out. */
  readonly #decisions = new Map<string, Logger>();
  readonly #timer = setTimeout(() => this.#flush(), FLUSH_MS).unref();
  #lines: string[] = [];
  #isClosed = false;

  /** Rejects if the file cannot be opened. With no file, events go to standard output. */
  static async open(file: string | undefined, log: Logger, registry: Registry): Promise<EventLog> {
    const output = destination({ dest: file ?? 1, sync: false, maxLength: BUFFER_BYTES });
    if (file !== undefined) await once(output, 'ready');
    output.once('error', ({ message }: Error) => log.error({ cause: message }, 'events cannot be written'));
    output.on('error', () => {});
    return new EventLog(output, registry);
  }

  private constructor(output: ReturnType<typeof destination>, registry: Registry) {
    this.#output = output;
    const dropped = new Counter({
      name: 'admitd_events_dropped_total',
      help: 'Events dropped because the output was blocked',
      registers: [registry],
    });
    output.on('drop', () => dropped.inc(this.#lines.length));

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
    const closed = once(this.#output, 'close').catch(() => {});
    this.#flush();
    this.#isClosed = true;
    this.#output.end();
    await Promise.race([closed, sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    this.#output.destroy();
  }

  #add(line: string): void {
    const count = this.#lines.push(line);
    if (count === 1) this.#timer.refresh();
    else if (count === CHUNK_LINES) this.#flush();
  }

  #flush(): void {
    if (this.#lines.length > 0 && !this.#isClosed) this.#output.write(this.#lines.join(''));
    this.#lines = [];
  }
}
