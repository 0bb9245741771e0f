import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { destination, type Logger, pino } from 'pino';
import { Counter, type Registry } from 'prom-client';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from './event.ts';

/** Lines wait here while the output is blocked. Past this they are dropped and counted: no request waits for a log. */
const BUFFER_BYTES = 16 * 1024 * 1024;
/** What one write can carry. A busy replica makes few large writes, not one for each request. */
const WRITE_BYTES = 256 * 1024;
const FLUSH_MS = 20;
const CLOSE_TIMEOUT_MS = 2000;

/** Writes each event as one line of JSON. */
export class EventLog implements EventSink {
  readonly #output: ReturnType<typeof destination>;
  readonly #logger: Logger;

  /** Rejects if the file cannot be opened. With no file, events go to standard output. */
  static async open(file: string | undefined, log: Logger, registry: Registry): Promise<EventLog> {
    const output = destination({
      dest: file ?? 1,
      sync: false,
      minLength: WRITE_BYTES / 4,
      maxWrite: WRITE_BYTES,
      maxLength: BUFFER_BYTES,
      periodicFlush: FLUSH_MS,
    });
    if (file !== undefined) await once(output, 'ready');
    const dropped = new Counter({
      name: 'admitd_events_dropped_total',
      help: 'Events dropped because the output was blocked',
      registers: [registry],
    });
    output.on('drop', () => dropped.inc());
    output.once('error', ({ message }: Error) => log.error({ cause: message }, 'events cannot be written'));
    output.on('error', () => {});
    return new EventLog(output);
  }

  private constructor(output: ReturnType<typeof destination>) {
    this.#output = output;
    let stampedAt = 0;
    let stamp = '';
    const timestamp = (): string => {
      const now = Date.now();
      if (now !== stampedAt) [stampedAt, stamp] = [now, `"time":"${new Date(now).toISOString()}"`];
      return stamp;
    };
    // An event has no level, so the time is its first member.
    this.#logger = pino({ base: null, timestamp, formatters: { level: () => ({}) } }, output);
  }

  decision(decision: Verdict, reason: string, facts: RequestFacts): void {
    this.#logger.info({ event: 'decision', decision, reason, ...facts });
  }

  change(event: ChangeEvent): void {
    this.#logger.info(event);
  }

  /** Writes what is waiting, unless the output stays blocked. */
  async close(): Promise<void> {
    const closed = once(this.#output, 'close').catch(() => {});
    this.#output.end();
    await Promise.race([closed, sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    this.#output.destroy();
  }
}
