import { Redis } from 'ioredis';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { chainOf } from '../../src/admission/chain.ts';
import { Ledger, newLease } from '../../src/admission/ledger.ts';
import { Book } from '../../src/contracts/book.ts';
import { Negotiator } from '../../src/contracts/negotiator.ts';
import { Overseer } from '../../src/contracts/overseer.ts';
import { sweepTenant } from '../../src/contracts/sweeper.ts';
import { nameWorkload } from '../../src/identity/workload.ts';
import { parsePolicy } from '../../src/policy/load.ts';
import { tenantTag } from '../../src/redis/ids.ts';
import { keys } from '../../src/redis/keys.ts';
import { Store } from '../../src/redis/store.ts';
import { Recorder } from '../../src/telemetry/recorder.ts';
import { inParallel, startRedis, until } from '../support/index.ts';

const current = parsePolicy(
  `
site: https://api.example
issuers: [{ name: acme, issuer: https://id.example }]
offers:
  brief: { issuers: acme, scope: [{ prefix: / }], ttl: 3s }
  long: { issuers: acme, scope: [{ prefix: / }], budget: { requests: 2 } }
  gated: { issuers: acme, scope: [{ prefix: / }], approval: human, approval_timeout: 1s }
  patient: { issuers: acme, scope: [{ prefix: / }], approval: human }
limits:
  workload: { requests: 100/s, pending: 1 }
  subject: { requests: 100/s }
  tenant: { requests: 100/s, contracts: 50 }
`,
  'policy.yaml',
);
const policy = { current, onChange() {} };
const tag = tenantTag('acme');
const author = { actor: 'a test', reason: 'a test' };
const workload = (sub) => ({ ...nameWorkload('acme', sub), sub, claims: {} });

let server, redis, store, ledger, agents, operators, sweep;
beforeAll(async () => {
  const [log, registry] = [pino({ enabled: false }), new Registry()];
  server = await startRedis();
  redis = new Redis(server.url);
  store = await Store.open(server.url, log, registry);
  const [book, recorder] = [new Book(store, policy), new Recorder(log, registry)];
  ledger = new Ledger(store, policy, registry);
  agents = new Negotiator(book, store, policy, recorder);
  operators = new Overseer(book, store, policy, recorder);
  sweep = async (retentionMs?) => {
    while (await sweepTenant({ book, store, policy, recorder, lapsed: ledger.lapsed }, tag, retentionMs));
  };
});
afterAll(() => {
  redis.disconnect();
  store.close();
  return server.stop();
});
beforeEach(() => redis.flushall());

const spend = ({ grant }) => ledger.admit(newLease(chainOf(grant), 'none'), { cost: 1, mutations: 0 });
const delegate = (holder, { contract }) => agents.delegate(holder, contract.id, { purpose: 'a part' }, {});

test('when everything is over and its periods have run out, only the audit stream is left', async () => {
  const [a, b, c] = ['a', 'b', 'c'].map(workload);
  const root = await agents.negotiate(a, 'brief', undefined, {});
  const grandchild = await delegate(a, await delegate(a, root));
  expect(await spend(grandchild)).toMatchObject({ requestsLeft: 99 });
  await agents.negotiate(b, 'gated', undefined, {});
  await operators.revoke((await agents.negotiate(c, 'brief', undefined, {})).contract.id, author);

  const left = async () => (await redis.keys(`*{${tag}}*`)).join();
  await until(async () => {
    await sweep(0);
    return (await left()) === keys.audit(tag);
  });
  expect(await spend(grandchild)).toMatchObject({ refused: 'contract_inactive' });
});

test('forgetting a contract forgets neither what its draw has spent nor its ban', async () => {
  const [spender, banned] = ['a', 'b'].map(workload);
  const first = await agents.negotiate(spender, 'long', undefined, {});
  await spend(first);
  await agents.end(spender, first.contract.id);
  await operators.revoke((await agents.negotiate(banned, 'long', undefined, {})).contract.id, author);
  await sweep(0);
  await sweep(0);

  expect(await operators.read([first.contract.id])).toEqual([]);
  expect((await agents.negotiate(spender, 'long', undefined, {})).contract.budget.requests).toBe(1);
  expect(await agents.negotiate(banned, 'long', undefined, {})).toMatchObject({ refused: 'contract_revoked' });
});

test("ending a parent frees its children's places at once, and a tenant keeps no more old contracts than live ones", async () => {
  const holder = workload('a');
  for (let round = 0; round < 3; round++) {
    const root = await agents.negotiate(holder, 'long', undefined, {});
    const children = await inParallel(50, 1, () => delegate(holder, root));
    expect(children.map(({ refused }) => refused).filter(Boolean)).toEqual(['contracts_exceeded']);
    for (const { contract } of children.slice(0, 30)) await agents.end(holder, contract.id);
    await agents.end(holder, root.contract.id);
    await sweep();
  }
  expect(await redis.zcard(keys.retired(tag))).toBe(50);
});

test('a request that nobody answers lapses, and makes room for another', async () => {
  const holder = workload('a');
  const { contract } = await agents.negotiate(holder, 'gated', undefined, {});
  const answered = await agents.awaitAnswer(holder, contract.id, new AbortController().signal);
  expect(answered.contract.state).toBe('expired');
  expect(await operators.approve(contract.id, author, {})).toMatchObject({ refused: 'state_conflict' });

  await sweep();
  expect((await agents.negotiate(holder, 'gated', undefined, {})).contract.state).toBe('pending');
});

test('the descendants of a contract that has ended count among the old contracts that a tenant keeps', async () => {
  const holder = workload('a');
  for (let round = 0; round < 3; round++) {
    const root = await agents.negotiate(holder, 'long', undefined, {});
    const child = await delegate(holder, root);
    await inParallel(40, 1, () => delegate(holder, child));
    await agents.end(holder, root.contract.id);
    await sweep();
  }
  expect(await redis.zcard(keys.created(tag))).toBe(50);
});

test.each(['revocation', 'workload', 'subject', 'tenant'])(
  'the contracts that a ban (%s) takes give up their places, and those made after it keep theirs',
  async (level) => {
    const [hog, other] = ['a', 'b'].map(workload);
    await agents.negotiate(hog, 'patient', undefined, {});
    const roots = await inParallel(49, 1, () => agents.negotiate(hog, 'long', undefined, {}));
    expect(await agents.negotiate(other, 'long', undefined, {})).toMatchObject({ refused: 'contracts_exceeded' });

    const ban = level === 'revocation' ? { level: 'workload', name: hog.workload } : { level, name: hog[level] };
    await (level === 'revocation' ? operators.revoke(roots[0].contract.id, author) : operators.ban(ban, author));
    await operators.lift(ban, author);
    await sweep();
    const later = await inParallel(45, 1, () => agents.negotiate(hog, 'long', undefined, {}));
    await sweep();
    const views = await operators.read(later.map(({ contract }) => contract?.id ?? ''));
    expect(views.map(({ state }) => state)).toEqual(Array(45).fill('active'));
  },
);
