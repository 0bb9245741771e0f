import { parseList } from 'structured-headers';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

let site: Site;
beforeAll(async () => {
  site = await startSite({
    policy: `
routes:
  - { prefix: /export, cost: 10 }
  - { prefix: /search, methods: [POST], class: read }
offers:
  reads: { scope: [{ prefix: / }], budget: { in_flight: 64, requests: 1000 } }
  writes: { scope: [{ prefix: / }], budget: { in_flight: 64, requests: 5000, mutations: 1000 }, approval: auto }
  four: { scope: [{ prefix: / }], budget: { in_flight: 4, requests: 1000 } }
  one: { scope: [{ prefix: / }], budget: { in_flight: 1, requests: 20000 } }
  small: { scope: [{ prefix: / }], budget: { in_flight: 2, requests: 25, mutations: 2 }, approval: auto }
  paced: { scope: [{ prefix: / }], budget: { in_flight: 8, requests: 100, rate: 5/h } }
`,
  });
});
afterAll(() => site.stop());
beforeEach(() => site.origin.reset());

const remaining = async ({ id, jwt }) => (await site.send(`/admission/contracts/${id}`, { token: jwt })).json.remaining;

test('64 parallel clients put exactly the request allowance on the origin, through both replicas', async () => {
  const { token, id } = await site.admit('reads');
  const replies = await inParallel(1200, 64, () => site.send('/a', { token }));

  expect(tally(replies)).toEqual({ 200: 1000, requests_exhausted: 200 });
  expect(site.origin.requests).toHaveLength(1000);
  for (const { metrics } of site.replicas) {
    expect(await (await fetch(`${metrics}/metrics`)).text()).toMatch(
      /admitd_decisions_total\{.*offer="reads".*\} [1-9]/,
    );
  }
  await until(() => site.events({ event: 'decision', contract: id }).length === 1200);
  expect(site.events({ contract: id, decision: 'allow' })).toHaveLength(1000);
});

test('64 parallel clients put exactly the mutation allowance on the origin, and the refusals cost nothing', async () => {
  const held = await site.admit('writes');
  const replies = await inParallel(1200, 64, () => site.send('/a', { token: held.token, json: {} }));

  expect(tally(replies)).toEqual({ 200: 1000, mutations_exhausted: 200 });
  expect(site.origin.requests).toHaveLength(1000);
  expect(await remaining(held)).toMatchObject({ requests: 4000, mutations: 0 });
  expect((await site.send('/a', { token: held.token })).status).toBe(200);
});

test('with in_flight 4 and slow bodies the origin reaches four open requests and never five', async () => {
  const held = await site.admit('four');
  const replies = await inParallel(300, 24, () => site.send('/a?slow=30', { token: held.token }));

  expect(site.origin.peak).toBe(4);
  expect(Object.keys(tally(replies)).sort()).toEqual(['200', 'in_flight_exceeded']);
  await until(async () => (await remaining(held)).in_flight === 4);
  expect((await remaining(held)).requests).toBe(1000 - site.origin.requests.length);
});

test('a serial client at in_flight 1 is never throttled', async () => {
  const { token } = await site.admit('one');
  expect(tally(await inParallel(1000, 1, () => site.send('/a', { token })))).toEqual({ 200: 1000 });
});

test('a slot outlives its first lease while the response is open, and an abort frees it', async () => {
  const { token } = await site.admit('one');
  const stream = await site.open('/a?sse', { token });
  const leases = (await site.redisClient().keys('*:leases'))[0]!;
  const lapsesAt = async () => Number((await site.redisClient().zrange(leases, '-1', '-1', 'WITHSCORES')).flat()[1]);
  const first = await lapsesAt();
  await until(async () => (await lapsesAt()) > first);

  const throttled = await site.send('/a', { token });
  expect(throttled).toMatchObject({ status: 429, json: { reason: 'in_flight_exceeded', retryable: true } });
  expect(throttled.headers['retry-after']).toBe('1');
  stream.abort();
  await until(async () => (await site.metric('admitd_open_slots')) === 0);
  expect((await site.send('/a', { token })).status).toBe(200);
});

test("a route's cost is spent whole or not at all", async () => {
  const held = await site.admit('small');
  const replies = await inParallel(3, 1, () => site.send('/export/x', { token: held.token }));

  expect(tally(replies)).toEqual({ 200: 2, requests_exhausted: 1 });
  expect(replies[2]!.json).toMatchObject({ retryable: false, renewable_at: held.contract.expires_at });
  expect((await remaining(held)).requests).toBe(5);
});

test('a rate lets its count through, then says how long to wait', async () => {
  const { token } = await site.admit('paced');
  const replies = await inParallel(8, 8, () => site.send('/a', { token }));

  expect(tally(replies)).toEqual({ 200: 5, rate_exceeded: 3 });
  const waitS = Number(replies.find(({ status }) => status === 429)!.headers['retry-after']);
  expect(waitS).toBeGreaterThan(600);
  expect(waitS).toBeLessThanOrEqual(720);
});

test('with two rates spent, the wait is for the slower', async () => {
  const { token } = await site.admit('paced', { terms: { budget: { rate: '5/d' } } });
  const replies = await inParallel(6, 1, () => site.send('/a', { token }));
  expect(Number(replies[5]!.headers['retry-after'])).toBeGreaterThan(17_000);
});

test('a response says what is left, in structured fields', async () => {
  const { token } = await site.admit('small');
  const { headers } = await site.send('/a', { token, json: {} });
  const read = (field) =>
    Object.fromEntries(parseList(field).map(([name, given]) => [name, Object.fromEntries(given)]));

  expect(read(headers.ratelimit)).toMatchObject({ requests: { r: 24 }, mutations: { r: 1 } });
  expect(read(headers['ratelimit-policy'])).toEqual({
    requests: { q: 25 },
    mutations: { q: 2 },
    in_flight: { q: 2, qu: 'concurrent-requests' },
  });
});

test('a read token cannot mutate although its contract could, but may POST where the route says that is a read', async () => {
  const { token } = await site.admit('small', { scope: 'read' });

  for (const method of ['POST', 'PUT', 'PATCH', 'DELETE']) {
    expect((await site.send('/a', { token, method })).json.reason).toBe('class_not_granted');
  }
  expect((await site.send('/search', { token, json: {} })).json.headers['admission-class']).toBe('read');
  expect(site.origin.requests).toHaveLength(1);
});

test('a new token or a new contract refills nothing', async () => {
  const { jwt, id, token } = await site.admit('small');
  await inParallel(20, 1, () => site.send('/a', { token }));
  await site.send(`/admission/contracts/${id}`, { token: jwt, method: 'DELETE' });

  const [second, third] = [await site.admit('small', { jwt }), await site.admit('small', { jwt })];
  expect(second.contract.budget.requests).toBe(5);
  const tokens = [token, second.token, third.token, await site.token(jwt, second.id)];
  await inParallel(40, 1, (index) => site.send('/a', { token: tokens[index % 4] }));
  expect(site.origin.requests).toHaveLength(25);
});

test('a new token or a new contract adds no slots', async () => {
  const { jwt, id, token } = await site.admit('one');
  const stream = await site.open('/a?hold', { token });

  for (const other of [await site.token(jwt, id), (await site.admit('one', { jwt })).token]) {
    expect((await site.send('/a', { token: other })).json.reason).toBe('in_flight_exceeded');
  }
  expect(site.origin.peak).toBe(1);
  stream.abort();
});
