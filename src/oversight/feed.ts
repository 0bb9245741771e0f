import type { Logger } from 'pino';
import type { LiveEvent } from '../protocol/operator.ts';
import { digestId } from '../redis/ids.ts';
import { channels } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from '../telemetry/event.ts';
import { Chore } from './chore.ts';

const BATCH_MS = 100;
/** What one replica sends for one filter in a batch. Decisions get half, so they never crowd out a change. */
const MAX_BATCH = 1000;
const ASK_EVERY_MS = 1000;
const WANTED_FOR_MS = 3.5 * ASK_EVERY_MS;

export interface EventFilter {
  readonly contract?: string;
  readonly workload?: string;
  readonly tenant?: string;
  /** False leaves out the requests that were allowed. */
  readonly allows: boolean;
}

interface Wanted {
  readonly filter: EventFilter;
  readonly lapse: NodeJS.Timeout;
  lines: string[];
  skipped: number;
}

export function skippedLine(count: number, reason: 'too_many_events' | 'follower_too_slow'): string {
  return JSON.stringify({ time: new Date().toISOString(), event: 'events_skipped', reason, count } satisfies LiveEvent);
}

function matches({ contract, workload, tenant }: EventFilter, facts: RequestFacts | ChangeEvent): boolean {
  return (
    (contract === undefined || contract === facts.contract) &&
    (workload === undefined || workload === facts.workload) &&
    (tenant === undefined || tenant === facts.tenant)
  );
}

/**
 * Carries events from every replica to whoever follows them. A follower keeps asking for its filter, and replicas
 * publish only what has lately been asked for, so with no follower nothing is built or sent.
 */
export class Feed implements EventSink {
  readonly #store: Store;
  readonly #flush: Chore;
  readonly #stopListening: () => void;
  /** By the filter's JSON. */
  readonly #wanted = new Map<string, Wanted>();

  constructor(store: Store, log: Logger) {
    this.#store = store;
    this.#flush = new Chore('publish live events', log, () => this.#publish());
    this.#stopListening = store.subscribe(channels.followers, (asked) => this.#want(asked));
  }

  decision(decision: Verdict, reason: string, facts: RequestFacts): void {
    if (this.#wanted.size === 0) return;
    for (const wanted of this.#wanted.values()) {
      if ((decision === 'allow' && !wanted.filter.allows) || !matches(wanted.filter, facts)) continue;
      if (wanted.lines.length >= MAX_BATCH / 2) wanted.skipped++;
      else this.#queue(wanted, { event: 'decision', decision, reason, ...facts });
    }
  }

  change(event: ChangeEvent): void {
    for (const wanted of this.#wanted.values()) {
      if (!matches(wanted.filter, event)) continue;
      if (wanted.lines.length >= MAX_BATCH) wanted.skipped++;
      else this.#queue(wanted, event);
    }
  }

  /** Gives `listener` batches of JSON lines, with no final newline, until the returned function is called. */
  async follow({ contract, workload, tenant, allows }: EventFilter, listener: (lines: string) => void) {
    const asked = JSON.stringify({ contract, workload, tenant, allows });
    const ask = (): Promise<number> => this.#store.client.publish(channels.followers, asked);
    await ask();
    const unsubscribe = this.#store.subscribe(channels.events(digestId(asked)), listener);
    // While Redis is down there is nobody to ask; the first try after it returns starts the feed again.
    const timer = setInterval(() => ask().catch(() => {}), ASK_EVERY_MS);
    return (): void => {
      clearInterval(timer);
      unsubscribe();
    };
  }

  close(): Promise<void> {
    this.#stopListening();
    return this.#flush.finish();
  }

  #want(asked: string): void {
    if (this.#wanted.get(asked)?.lapse.refresh()) return;
    const lapse = setTimeout(() => this.#wanted.delete(asked), WANTED_FOR_MS).unref();
    this.#wanted.set(asked, { filter: JSON.parse(asked) as EventFilter, lapse, lines: [], skipped: 0 });
  }

  #queue(wanted: Wanted, event: ChangeEvent): void {
    wanted.lines.push(JSON.stringify({ time: new Date().toISOString(), ...event }));
    this.#flush.schedule(BATCH_MS);
  }

  async #publish(): Promise<void> {
    const sent: Promise<number>[] = [];
    for (const [asked, wanted] of this.#wanted) {
      const { lines, skipped } = wanted;
      if (lines.length === 0) continue;
      if (skipped > 0) lines.push(skippedLine(skipped, 'too_many_events'));
      wanted.lines = [];
      wanted.skipped = 0;
      sent.push(this.#store.client.publish(channels.events(digestId(asked)), lines.join('\n')));
    }
    await Promise.all(sent);
  }
}
