import type { Logger } from 'pino';
import { Counter, type Registry } from 'prom-client';
import { Webhook } from 'standardwebhooks';
import { request } from 'undici';
import type { Oversight } from '../contracts/service.ts';
import type { Contract } from '../protocol/contract.ts';
import { accountOf, tagOf } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import { forEachTenant, TenantWatch } from '../redis/tenants.ts';
import { Chore } from './chore.ts';

const CLAIM_NOTICES = loadScript('./claim-notices.lua', import.meta.url);

const LOOK_EVERY_MS = 1000;
const DELIVERY_TIMEOUT_MS = 5000;
/** Longer than a delivery and the calls to Redis around it can take, so no two replicas deliver one notice at once. */
const CLAIM_MS = DELIVERY_TIMEOUT_MS + 4000;
const CLAIMS_AT_ONCE = 8;
const [LEAST_RETRY_MS, MOST_RETRY_MS] = [1000, 5 * 60_000];
const DELIVERED = '+inf';

export interface WebhookTarget {
  readonly url: string;
  /** `whsec_` and base64, as Standard Webhooks has it. */
  readonly secret: string;
}

/** Tells a webhook of each contract that waits for approval: at least once, until it says 2xx or the wait is over. */
export class Notifier {
  readonly #store: Store;
  readonly #oversight: Pick<Oversight, 'read'>;
  readonly #log: Logger;
  readonly #url: string;
  readonly #signer: Webhook;
  readonly #tenants: TenantWatch;
  readonly #look: Chore;
  readonly #deliveries: Counter<'outcome'>;
  /** When each tenant with an undelivered notice next needs a look. Every replica keeps this, so any can take over. */
  readonly #dueAt = new Map<string, number>();

  constructor(
    target: WebhookTarget,
    store: Store,
    oversight: Pick<Oversight, 'read'>,
    log: Logger,
    registry: Registry,
  ) {
    this.#store = store;
    this.#oversight = oversight;
    this.#log = log;
    this.#url = target.url;
    this.#signer = new Webhook(target.secret);
    this.#tenants = new TenantWatch(store);
    this.#deliveries = new Counter({
      name: 'admitd_webhook_deliveries_total',
      help: 'Attempts to tell the approval webhook of a pending contract',
      labelNames: ['outcome'],
      registers: [registry],
    });
    this.#look = new Chore('look for pending contracts', log, () => this.#deliverDue());
    this.#look.schedule(0);
  }

  /** Starts no more deliveries, and waits for those under way. */
  close(): Promise<void> {
    return this.#look.cancel();
  }

  async #deliverDue(): Promise<void> {
    try {
      await this.#tenants.visitChanged(async (tag) => {
        if (await this.#store.client.exists(keys.pending(tag))) this.#dueAt.set(tag, 0);
      });
      await forEachTenant(this.#dueTenants(), (tag) => this.#deliverFor(tag));
    } finally {
      const isBehind = this.#store.connected && this.#dueTenants().length > 0;
      this.#look.schedule(isBehind ? LOOK_EVERY_MS / 10 : LOOK_EVERY_MS);
    }
  }

  #dueTenants(): string[] {
    return [...this.#dueAt].flatMap(([tag, at]) => (at <= this.#store.now(tag) ? [tag] : []));
  }

  async #deliverFor(tag: string): Promise<void> {
    const notices = keys.notices(tag);
    const reply = await this.#store.run(CLAIM_NOTICES, [keys.pending(tag), notices], [CLAIM_MS, CLAIMS_AT_ONCE]);
    const { claimed = [], nextAt } = JSON.parse(reply.toString()) as { claimed?: string[]; nextAt?: number };
    if (nextAt === undefined) this.#dueAt.delete(tag);
    else this.#dueAt.set(tag, nextAt);
    if (claimed.length === 0) return;

    const contracts = await this.#oversight.read(claimed.map((account) => tag + account));
    await Promise.all(contracts.filter(({ state }) => state === 'pending').map((contract) => this.#settle(contract)));
  }

  async #settle(contract: Contract): Promise<void> {
    const fault = await this.#post(contract);
    this.#deliveries.inc({ outcome: fault ? 'failed' : 'delivered' });
    if (fault) this.#log.warn({ contract: contract.id, cause: fault }, 'the approval webhook did not take a notice');

    // The wait grows with the contract's age, which backs off with no count of attempts to keep.
    const tag = tagOf(contract.id);
    const now = this.#store.now(tag);
    const waitMs = Math.min(Math.max((now - Date.parse(contract.created_at)) / 2, LEAST_RETRY_MS), MOST_RETRY_MS);
    const retryAt = Math.round(now + waitMs);
    await this.#store.client.zadd(keys.notices(tag), 'XX', fault ? retryAt : DELIVERED, accountOf(contract.id));
    if (fault) this.#dueAt.set(tag, Math.min(retryAt, this.#dueAt.get(tag) ?? retryAt));
  }

  /** What went wrong, if anything did. It follows no redirect. */
  async #post(contract: Contract): Promise<string | undefined> {
    const body = JSON.stringify({ type: 'contract.pending', timestamp: contract.created_at, data: contract });
    const [id, sentAt] = [`msg_${contract.id}`, new Date()];
    const headers = {
      'content-type': 'application/json',
      'user-agent': 'admitd',
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(sentAt.getTime() / 1000)),
      'webhook-signature': this.#signer.sign(id, sentAt, body),
    };
    try {
      const signal = AbortSignal.timeout(DELIVERY_TIMEOUT_MS);
      const response = await request(this.#url, { method: 'POST', headers, body, signal });
      await response.body.dump();
      return response.statusCode >= 200 && response.statusCode < 300 ? undefined : `status ${response.statusCode}`;
    } catch (error) {
      return (error as Error).message || String((error as NodeJS.ErrnoException).code);
    }
  }
}
