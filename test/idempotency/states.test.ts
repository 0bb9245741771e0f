// The scripts against a model. Time passes by the shortest lease there is, so no case waits long.
import fc from 'fast-check';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ceilingsOf, chainOf } from '../../src/admission/chain.ts';
import { Custody } from '../../src/idempotency/custody.ts';
import { Entries } from '../../src/idempotency/entries.ts';
import { loadPolicy } from '../../src/policy/load.ts';
import { keys } from '../../src/redis/keys.ts';
import { Store } from '../../src/redis/store.ts';
import { type Site, startSite } from '../support/index.ts';
import { OFFER, spent } from './writes.ts';

const HOUR_MS = 3_600_000;
const MUTATIONS = 6;
const COST = 2;
const RESERVED_BYTES = 1000;
const IDS = ['a', 'b'].map((letter) => letter.repeat(32));

let site: Site;
let store: Store;
let entries: Entries;
let custody: Custody;

beforeAll(async () => {
  site = await startSite({ replicas: 1, policy: { offers: { shop: OFFER } } });
  store = await Store.open(site.redisUrl, pino({ enabled: false }), new Registry());
  const { limits } = loadPolicy(site.policyFile, { wiring: 'both' });
  entries = new Entries(store, { ceilings: JSON.stringify(ceilingsOf(limits)) });
  custody = new Custody(store, { change() {} });
});
afterAll(async () => {
  store?.close();
  await site?.stop();
});

const rarely = fc.nat(5).map((n) => n === 0);
const step = (weight, name, fields = {}) => ({
  weight,
  // `age` picks who moves: 0 is the key's latest claimant, and more an earlier one.
  arbitrary: fc.record({
    name: fc.constant(name),
    id: fc.constantFrom(...IDS),
    age: fc.constantFrom(0, 0, 0, 1, 2),
    ...fields,
  }),
});
const steps = fc.array(
  fc.oneof(
    step(10, 'claim', { otherBody: rarely, otherCaller: rarely, retake: rarely }),
    step(2, 'complete', { body: fc.option(fc.uint8Array()) }),
    step(3, 'free'),
    step(2, 'abandon'),
    step(2, 'renew'),
    step(2, 'lapse'),
    step(3, 'release'),
  ),
  { minLength: 10, maxLength: 30 },
);

class Run {
  keys = new Map<string, any>();
  claimants = new Map(IDS.map((id) => [id, [] as string[]]));
  charged = 0;
  serial = 0;
  chain;

  constructor(chain) {
    this.chain = chain;
  }

  hold = (id, owner) => ({ tag: this.chain.tag, chain: this.chain.name, id, owner });

  /** Makes a move twice, as after a lost reply, and gives the model's key if the move was its owner's. */
  async move({ id, age }, make) {
    const owner = this.claimants.get(id)!.at(-1 - age) ?? 'nobody';
    await make(this.hold(id, owner));
    await make(this.hold(id, owner));
    const key = this.keys.get(id);
    return key?.owner === owner && key.state !== 'done' ? key : undefined;
  }

  expectedOutcome(key, terms) {
    if (key && key.fingerprint !== terms.fingerprint) return 'reused';
    if (key && key.credentials !== terms.credentials) return 'foreign';
    if (key && !(key.state === 'unknown' && terms.retakeUnknown)) return key.state;
    return this.charged < MUTATIONS ? 'claimed' : 'refused';
  }

  async claim({ id, otherBody, otherCaller, retake }) {
    const owner = `owner-${this.serial++}`;
    const terms = { fingerprint: `${otherBody}`, credentials: `${otherCaller}`, retakeUnknown: retake };
    const sizes = { leaseMs: HOUR_MS, retentionMs: HOUR_MS, reservedBytes: RESERVED_BYTES, capBytes: 1e9 };
    const finding = await entries.claim(this.hold(id, owner), {
      ...terms,
      ...sizes,
      about: '{}',
      cost: COST,
      mutations: 1,
    });
    const key = this.keys.get(id);
    expect(finding.outcome).toBe(this.expectedOutcome(key, terms));
    if (finding.outcome === 'done') expect(finding.answer).toEqual(key.answer);
    if (finding.outcome !== 'claimed') return;
    this.keys.set(id, { ...terms, owner, state: 'running', retaken: key !== undefined });
    this.claimants.get(id)!.push(owner);
    this.charged++;
  }

  async complete(step) {
    const head = { status: 200 + (this.serial++ % 100), headers: [] };
    const body = step.body ? Buffer.from(step.body) : undefined;
    const key = await this.move(step, (hold) => entries.complete(hold, head, body && [body]));
    if (key) Object.assign(key, { state: 'done', answer: { ...head, body } });
  }

  async free(step) {
    const key = await this.move(step, (hold) => entries.free(hold, { cost: COST, mutations: 1 }));
    if (!key) return;
    this.charged--;
    if (key.retaken) Object.assign(key, { state: 'unknown', owner: undefined });
    else this.keys.delete(step.id);
  }

  async abandon(step) {
    const key = await this.move(step, (hold) => entries.abandon(hold));
    if (key) Object.assign(key, { state: 'unknown', abandoned: true });
  }

  async renew(step, leaseMs = HOUR_MS) {
    const key = await this.move(step, (hold) => entries.renew(hold, leaseMs));
    if (key && !key.abandoned) key.state = leaseMs > 0 ? 'running' : 'unknown';
  }

  lapse = (step) => this.renew(step, -1000);

  async release({ id }) {
    const outcome: any = await custody.release(`${this.chain.tag}-${id}`, { actor: 'a test', reason: 'a test' });
    const state = this.keys.get(id)?.state;
    expect(outcome.refused).toBe(state === 'unknown' ? undefined : state ? 'state_conflict' : 'not_found');
    if (state === 'unknown') this.keys.delete(id);
  }

  async expectBooksToAgree(tenant) {
    const { tag } = this.chain;
    const inState = (state) => IDS.filter((id) => this.keys.get(id)?.state === state);
    const listed = await custody.listUnknown(10, tenant);
    expect(listed.map(({ id }) => id.slice(-32)).sort()).toEqual(inState('unknown'));
    const lengths = await Promise.all(IDS.map((id) => store.client.strlen(keys.entry(tag, id))));
    expect(await custody.storedBytes(tag)).toBe(lengths.reduce((sum, length) => sum + (length && length + 200), 0));
    const reserved = Object.entries(await store.client.hgetall(keys.reserved(tag)));
    const live = reserved
      .filter(([until]) => Number(until) > Date.now())
      .reduce((sum, [, bytes]) => sum + Number(bytes), 0);
    expect(live).toBe(inState('running').length * RESERVED_BYTES);
  }
}

test('under any order of moves, only its owner moves a key, and charges, bytes and the index agree', async () => {
  let runs = 0;
  await fc.assert(
    fc.asyncProperty(steps, async (steps) => {
      const terms = { budget: { mutations: MUTATIONS } };
      const { id, contract } = await site.admit('shop', { claims: { org: `run-${runs++}` }, terms });
      const run = new Run(chainOf({ contract: id, ancestors: [], workload: contract.workload, offer: 'shop' }));
      for (const step of steps) {
        await run[step.name](step);
        await run.expectBooksToAgree(contract.tenant);
      }
      expect(await spent(site, id)).toMatchObject({ requests: run.charged * COST, mutations: run.charged });
    }),
    { seed: Number(process.env.SEED ?? 3), numRuns: 60 },
  );
});
