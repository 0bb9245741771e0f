import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { isWithin } from '../../src/policy/scope.ts';
import { type Site, startSite } from '../support/index.ts';

const OFFER = { in_flight: 4, requests: 14, mutations: 5 };
const UNITS = ['requests', 'mutations'] as const;

let site: Site;
beforeAll(async () => {
  site = await startSite({
    policy: { offers: { work: { scope: [{ prefix: '/' }], budget: OFFER, approval: 'auto' } } },
  });
});
afterAll(() => site.stop());

const pick = fc.nat(1000);
const budget = fc.record(
  { in_flight: fc.integer({ min: 1, max: 8 }), requests: fc.integer({ min: 1, max: 24 }), mutations: fc.nat(8) },
  { requiredKeys: [] },
);
const ttl = fc.constantFrom(undefined, '10m', '3h');
const scope = fc.constantFrom(undefined, [{ prefix: '/a' }], [{ prefix: '/a/b' }], [{ prefix: '/' }]);
const step = (weight, name, fields) => ({ weight, arbitrary: fc.record({ name: fc.constant(name), pick, ...fields }) });
const steps = fc.array(
  fc.oneof(
    step(3, 'negotiate', { budget, ttl }),
    step(6, 'delegate', { budget, ttl, scope }),
    step(10, 'spend', { count: fc.integer({ min: 1, max: 4 }), mutate: fc.boolean() }),
    step(2, 'renew', {}),
    step(2, 'amend', { budget, ttl }),
    step(1, 'end', {}),
    step(1, 'revoke', {}),
  ),
  { minLength: 15, maxLength: 30 },
);

/** One workload, with the books that the test keeps from what the origin saw. */
class Run {
  contracts: { id: string; token: string; parent?: any; over?: boolean; requests: number; mutations: number }[] = [];
  /** What the offer and the operator's raises allow, and what has been spent. */
  draw = { allowed: { ...OFFER }, requests: 0, mutations: 0, banned: false };
  jwt = '';

  line = (contract) => (contract ? [contract, ...this.line(contract.parent)] : []);
  isOver = (contract) => this.draw.banned || this.line(contract).some(({ over }) => over);
  read = async ({ id }) => (await site.operator(`/v1/contracts/${id}`)).json;
  call = ({ id }, action, how) => site.send(`/admission/contracts/${id}${action}`, { token: this.jwt, ...how });

  async keep({ status, json }, parent?) {
    if (status !== 201) return;
    this.contracts.push({
      id: json.id,
      token: await site.token(this.jwt, json.id, 'read mutate'),
      parent,
      requests: 0,
      mutations: 0,
    });
  }

  async negotiate(_, { budget, ttl }) {
    const reply = await site.negotiate(this.jwt, { offer: 'work', budget, ttl });
    expect(reply.status).toBe(this.draw.banned ? 403 : 201);
    await this.keep(reply);
  }

  async delegate(parent, { budget, ttl, scope }) {
    const reply = await this.call(parent, '/children', { json: { purpose: 'a part', budget, ttl, scope } });
    if (this.isOver(parent)) expect(reply.status).toBe(403);
    await this.keep(reply, parent);
  }

  async spend(contract, { count, mutate }) {
    const line = this.line(contract);
    const before = await Promise.all(line.map(this.read));
    site.origin.reset();
    const width = Math.min(count, before[0].budget.in_flight);
    await Promise.all(
      Array.from({ length: width }, () =>
        site.send('/a/b', { token: contract.token, method: mutate ? 'POST' : 'GET' }),
      ),
    );

    const ran = site.origin.requests.length;
    const { requests, mutations } = before[0].remaining;
    expect(ran).toBe(this.isOver(contract) ? 0 : Math.min(width, requests, mutate ? mutations : width));
    for (const unit of ran > 0 ? UNITS.slice(0, mutate ? 2 : 1) : []) {
      for (const account of [...line, this.draw]) account[unit] += ran;
      for (const [index, account] of line.entries())
        expect(account[unit]).toBeLessThanOrEqual(before[index].budget[unit]);
      expect(this.draw[unit]).toBeLessThanOrEqual(this.draw.allowed[unit]);
    }
  }

  async renew(contract) {
    const before = await this.read(contract);
    await this.call(contract, '/renew', { method: 'POST' });
    const { requests, mutations } = (await this.read(contract)).remaining;
    expect(before.remaining).toMatchObject({ requests, mutations });
  }

  async amend(contract, { budget, ttl }) {
    const before = await this.read(contract);
    const { status } = await site.operator(`/v1/contracts/${contract.id}/amend`, {
      json: { reason: 'a test', budget, ttl },
    });
    if (status !== 200 || contract.parent) return;
    for (const unit of UNITS) this.draw.allowed[unit] += Math.max(0, (budget[unit] ?? 0) - before.budget[unit]);
  }

  async end(contract) {
    await this.call(contract, '', { method: 'DELETE' });
    contract.over = true;
  }

  async revoke(contract) {
    await site.revoke(contract.id);
    contract.over = true;
    this.draw.banned ||= !contract.parent;
  }

  async expectNoChildWider() {
    const views = new Map(
      await Promise.all(this.contracts.map(async (contract) => [contract, await this.read(contract)] as const)),
    );
    for (const [contract, view] of views) {
      expect(view.state === 'active').toBe(!this.isOver(contract));
      const parent = views.get(contract.parent);
      if (!parent) continue;
      for (const unit of ['in_flight', ...UNITS]) expect(view.budget[unit]).toBeLessThanOrEqual(parent.budget[unit]);
      expect(view.expires_at <= parent.expires_at).toBe(true);
      expect(isWithin(view.scope, parent.scope)).toBe(true);
    }
  }
}

test('under any order of operations no account is overspent and no child is wider than its parent', async () => {
  let spent = 0;
  const property = fc.asyncProperty(steps, async (list) => {
    const run = new Run();
    run.jwt = await site.jwt();
    await run.negotiate(undefined, { budget: {}, ttl: undefined });
    for (const step of list) {
      await run[step.name](run.contracts[step.pick % run.contracts.length], step);
      if (step.name !== 'spend') await run.expectNoChildWider();
    }
    spent += run.draw.requests;
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 4), numRuns: Number(process.env.RUNS ?? 20) });
  expect(spent).toBeGreaterThan(50);
});
