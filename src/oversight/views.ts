import type { Logger } from 'pino';
import type { Change, Oversight } from '../contracts/service.ts';
import type { PolicySource } from '../policy/model.ts';
import type { Store } from '../redis/store.ts';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from '../telemetry/event.ts';
import { readAudit } from './audit.ts';
import { Directory } from './directory.ts';
import { Feed } from './feed.ts';
import { Meter } from './meter.ts';
import { Refusals } from './refusals.ts';
import { Usage } from './usage.ts';

/** What operators see of all replicas. As a sink, it takes this replica's share. */
export class Views implements EventSink {
  readonly directory: Directory;
  readonly usage: Usage;
  readonly refusals: Refusals;
  readonly feed: Feed;
  readonly #meter: Meter;
  readonly #store: Store;

  constructor(store: Store, oversight: Oversight, policy: PolicySource, log: Logger) {
    this.directory = new Directory(store, oversight);
    this.usage = new Usage(store, oversight);
    this.refusals = new Refusals(store, oversight, policy, log);
    this.feed = new Feed(store, log);
    this.#meter = new Meter(store, log);
    this.#store = store;
  }

  decision(verdict: Verdict, reason: string, facts: RequestFacts): void {
    this.#meter.count(verdict, reason, facts);
    if (verdict !== 'allow') this.refusals.count(reason, facts);
    this.feed.decision(verdict, reason, facts);
  }

  change(event: ChangeEvent): void {
    this.feed.change(event);
  }

  /** Newest first. */
  audit(tenant: string | undefined, limit: number): Promise<Change[]> {
    return readAudit(this.#store, tenant, limit);
  }

  /** Sends what is still in memory. */
  async close(): Promise<void> {
    this.directory.close();
    await Promise.all([this.#meter.close(), this.refusals.close()]);
    await this.feed.close();
  }
}
