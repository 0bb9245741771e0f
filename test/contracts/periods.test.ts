import { afterAll, beforeAll, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

const scope = [{ prefix: '/' }];
const offers = {
  shift: { scope, budget: { requests: 6 }, ttl: '7s' },
  gated: { scope, budget: { requests: 100, mutations: 6 }, ttl: '8s' },
  fast: { scope, budget: { requests: 1000, rate: '100/h' } },
  plain: { scope, budget: { requests: 1000 } },
};

let site: Site;
beforeAll(async () => {
  site = await startSite({ replicas: 1, policy: { offers, limits: { workload: { requests: '60/d' } } } });
});
afterAll(() => site.stop());

const spend = async (token, count, method = 'GET') =>
  tally(await inParallel(count, 1, () => site.send('/a', { token, method })));
const renew = ({ id, jwt }) => site.send(`/admission/contracts/${id}/renew`, { token: jwt, method: 'POST' });
const change = (id, action, terms) =>
  site.operator(`/v1/contracts/${id}/${action}`, { json: { reason: 'a test', ...terms } });
const passed = (time) => until(() => Date.now() > Date.parse(time));

async function approved(jwt, budget) {
  const { id } = (await site.negotiate(jwt, { offer: 'gated' })).json;
  const contract = (await change(id, 'approve', { budget })).json;
  return { jwt, id, contract, token: await site.token(jwt, id, 'mutate') };
}

test.concurrent('a contract that was lowered to what was left gets what it asked for in the next period', async () => {
  const first = await site.admit('shift');
  await spend(first.token, 6);
  const second = await site.admit('shift', { jwt: first.jwt, terms: { budget: { requests: 4 } } });
  expect(second.contract.budget.requests).toBe(0);
  const refusal = (await site.send('/a', { token: second.token })).json;
  expect((await renew(second)).json.remaining.requests).toBe(0);

  await passed(first.contract.expires_at);
  expect(await spend(second.token, 6)).toEqual({ 200: 4, requests_exhausted: 2 });
  expect(refusal).toMatchObject({ reason: 'requests_exhausted', renewable_at: first.contract.expires_at });
});

test.concurrent("renewal does not undo an operator's lowering of such a contract", async () => {
  const first = await site.admit('shift');
  await spend(first.token, 3);
  const second = await site.admit('shift', { jwt: first.jwt });
  await change(second.id, 'amend', { budget: { requests: 2 } });
  await renew(second);

  await passed(first.contract.expires_at);
  expect(await spend(second.token, 6)).toEqual({ 200: 2, requests_exhausted: 4 });
});

test.concurrent('what a person approved for one ttl is not given again because it spans two periods', async () => {
  const first = await approved(await site.jwt(), { mutations: 5 });
  await spend(first.token, 5, 'POST');
  await until(() => Date.now() > Date.parse(first.contract.expires_at) - 4000);
  const second = await approved(first.jwt, { mutations: 3 });
  expect(await spend(second.token, 2, 'POST')).toEqual({ 200: 1, mutations_exhausted: 1 });
  await renew(second);

  await passed(first.contract.expires_at);
  expect(await spend(second.token, 4, 'POST')).toEqual({ 200: 2, mutations_exhausted: 2 });
});

test('after a rate is lowered, the wait is no longer than the new rate makes it', async () => {
  const { id, token } = await site.admit('fast');
  await spend(token, 20);
  await change(id, 'amend', { budget: { rate: '1/min' } });

  const { status, headers } = await site.send('/a', { token });
  expect(status).toBe(429);
  expect(Number(headers['retry-after'])).toBeLessThanOrEqual(60);
});

test('a reload reaches a spent ceiling, and a draw whose contract was only lowered', async () => {
  const [spent, lowered] = [await site.admit('plain'), await site.admit('plain')];
  expect(await spend(spent.token, 61)).toEqual({ 200: 60, requests_exhausted: 1 });
  await change(lowered.id, 'amend', { budget: { in_flight: 2 } });

  site.writePolicy({
    offers: { plain: { scope, budget: { requests: 3 } } },
    limits: { workload: { requests: '60/s' } },
  });
  await until(async () => (await site.send('/a', { token: spent.token })).status === 200);
  await renew(lowered);
  expect(await spend(lowered.token, 5)).toEqual({ 200: 3, requests_exhausted: 2 });
});
