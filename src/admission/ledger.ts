import { setTimeout as sleep } from 'node:timers/promises';
import { Counter, type Registry } from 'prom-client';
import type { Policy, PolicySource } from '../policy/model.ts';
import type { OperationClass } from '../protocol/contract.ts';
import { isRefusal } from '../protocol/reasons.ts';
import { type Batch, Batcher, type Job } from '../redis/batcher.ts';
import { uniqueId } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript, type Script } from '../redis/script.ts';
import type { Argument, Store } from '../redis/store.ts';
import { type Chain, ceilingsOf } from './chain.ts';
import { ACTIVE, type Rejection, RULING_BYTES, readRuling, rejectionFor, type Standing } from './verdicts.ts';

const ADMIT = loadScript('./admit.lua', import.meta.url);
const SPEND = loadScript('./spend.lua', import.meta.url);
const EXTEND = loadScript('./extend.lua', import.meta.url);
const RELEASE = loadScript('./release.lua', import.meta.url);

/** How long a slot outlives whoever held it. */
export const LEASE_MS = 6000;

/**
 * A client can see one response end, and send its next request, before the slot's release has reached Redis. So a request
 * that finds every slot taken tries again after each of these pauses.
 */
const SLOT_WAITS_MS = [2, 4, 8, 16, 32, 64, 64];
const MAX_WAITERS = 2048;

const BATCHED = { batched: true };

const LEASE_KINDS = { working: 'w', listening: 'l', none: '-' } as const;
export type SlotKind = keyof typeof LEASE_KINDS;

/** As leases.lua reads it. */
export interface Lease {
  readonly tag: string;
  readonly lease: string;
}

export const newLease = (chain: Chain, kind: SlotKind): Lease => ({
  tag: chain.tag,
  lease: `${LEASE_KINDS[kind]}${chain.name}:${uniqueId()}`,
});

export const chainOfLease = ({ tag, lease }: Lease): Chain => ({ tag, name: lease.slice(1, lease.indexOf(':')) });

export interface Charge {
  readonly cost: number;
  readonly mutations: number;
}

export const NO_CHARGE: Charge = { cost: 0, mutations: 0 };

export const chargeFor = (cost: number, operation: OperationClass): Charge => ({
  cost,
  mutations: operation === 'mutate' ? 1 : 0,
});

type AdmitJob = Lease & Job<Standing | Rejection> & { readonly charge: Charge };
/** It is told when the contract expires, or why the request must end. */
export type Extension = Lease & Job<number | Rejection>;
type ReleaseJob = Lease & Job<undefined> & { readonly refund: string };

/** The budgets in Redis, as requests use them. Calls made in one turn of the event loop share a script call. */
export class Ledger {
  /** Counts slots that had to be freed because their holder never did. */
  readonly lapsed: Counter;
  readonly #store: Store;
  readonly #admissions: Batcher<AdmitJob>;
  readonly #extensions: Batcher<Extension>;
  readonly #releases: Batcher<ReleaseJob>;
  readonly #waitersByChain = new Map<string, number>();
  #waiters = 0;
  #ceilings = '';

  constructor(store: Store, policy: PolicySource, registry: Registry) {
    this.#store = store;
    const follow = ({ limits }: Policy): void => {
      this.#ceilings = JSON.stringify(ceilingsOf(limits));
    };
    follow(policy.current);
    policy.onChange(follow);

    const groupOf = (tag: string): string => store.groupOf(tag);
    this.#admissions = new Batcher(groupOf, (batch) => this.#sendAdmissions(batch));
    this.#extensions = new Batcher(groupOf, (batch) => this.#sendExtensions(batch));
    this.#releases = new Batcher(groupOf, (batch) => this.#sendReleases(batch));
    this.lapsed = new Counter({
      name: 'admitd_lapsed_slots_total',
      help: 'Slots freed because their lease ran out',
      registers: [registry],
    });
  }

  /** The ceilings in force, as a script that calls `appraise` takes them. */
  get ceilings(): string {
    return this.#ceilings;
  }

  /** Holds and spends in one step, all or nothing. */
  admit(lease: Lease, charge: Charge): Promise<Standing | Rejection> {
    return new Promise((resolve, reject) => {
      this.#admissions.add({ tag: lease.tag, lease: lease.lease, charge, resolve, reject });
    });
  }

  /** Tries again, for a moment, a request that `admit` refused for want of a slot. */
  async awaitSlot(lease: Lease, charge: Charge, rejection: Rejection): Promise<Standing | Rejection> {
    // A client that keeps to its cap never has more requests waiting than the cap, so any further ones need not wait.
    const { name } = chainOfLease(lease);
    if (this.#waiters >= MAX_WAITERS || (this.#waitersByChain.get(name) ?? 0) >= (rejection.inFlight ?? 0)) {
      return rejection;
    }
    this.#countWaiter(name, 1);
    try {
      for (const waitMs of SLOT_WAITS_MS) {
        await sleep(waitMs);
        const ruling = await this.admit(lease, charge);
        if (!isRefusal(ruling) || ruling.refused !== 'in_flight_exceeded') return ruling;
      }
      return rejection;
    } finally {
      this.#countWaiter(name, -1);
    }
  }

  /** Charges a request that was admitted with no charge. */
  async spend({ tag, name }: Chain, { cost, mutations }: Charge): Promise<Standing | Rejection> {
    const result = await this.#store.run(SPEND, [keys.accounts(tag)], [this.#ceilings, name, cost, mutations]);
    return readRuling(result, 0, this.#store.now(tag));
  }

  /** Gives the lease its full time again. There is no promise, because thousands of open streams do this together. */
  extend(extension: Extension): void {
    this.#extensions.add(extension);
  }

  /** `refund` is for a request that provably never reached the origin. */
  release({ tag, lease }: Lease, refund?: Charge & { readonly at: number }): Promise<undefined> {
    const text = refund ? `${refund.cost} ${refund.mutations} ${Math.floor(refund.at)}` : '';
    return new Promise((resolve, reject) => this.#releases.add({ tag, lease, refund: text, resolve, reject }));
  }

  /** Resolves once Redis has the releases asked for so far: it answers one connection's commands in order. */
  async settle(): Promise<void> {
    this.#releases.flush();
    await this.#store.client.ping();
  }

  #countWaiter(name: string, change: number): void {
    this.#waiters += change;
    const count = (this.#waitersByChain.get(name) ?? 0) + change;
    if (count > 0) this.#waitersByChain.set(name, count);
    else this.#waitersByChain.delete(name);
  }

  /** Lays a batch out as `eachTenant` in leases.lua reads it. */
  #run<J>(script: Script, batch: Batch<J>, args: Argument[], addJob: (job: J) => void): Promise<Buffer> {
    const names: string[] = [];
    for (const [tag, jobs] of batch) {
      names.push(keys.accounts(tag), keys.leases(tag));
      args.push(jobs.length);
      for (const job of jobs) addJob(job);
    }
    return this.#store.run(script, names, args, BATCHED);
  }

  async #sendAdmissions(batch: Batch<AdmitJob>): Promise<void> {
    // Slots freed in this turn are then there for the taking.
    this.#releases.flush();
    const args: Argument[] = [this.#ceilings, LEASE_MS];
    const result = await this.#run(ADMIT, batch, args, ({ lease, charge }) =>
      args.push(lease, charge.cost, charge.mutations),
    );
    const now = result.readDoubleLE(0);
    const lapsed = result.readDoubleLE(8);
    if (lapsed > 0) this.lapsed.inc(lapsed);
    let offset = 16;
    for (const jobs of batch.values()) {
      for (const job of jobs) {
        job.resolve(readRuling(result, offset, now));
        offset += RULING_BYTES;
      }
    }
  }

  async #sendExtensions(batch: Batch<Extension>): Promise<void> {
    const args: Argument[] = [LEASE_MS];
    const result = await this.#run(EXTEND, batch, args, ({ lease }) => args.push(lease));
    let offset = 0;
    for (const jobs of batch.values()) {
      for (const job of jobs) {
        const code = result.readUInt8(offset);
        job.resolve(code === ACTIVE ? result.readDoubleLE(offset + 1) : rejectionFor(code));
        offset += 9;
      }
    }
  }

  async #sendReleases(batch: Batch<ReleaseJob>): Promise<void> {
    const args: Argument[] = [];
    await this.#run(RELEASE, batch, args, ({ lease, refund }) => args.push(lease, refund));
    for (const jobs of batch.values()) for (const job of jobs) job.resolve(undefined);
  }
}
