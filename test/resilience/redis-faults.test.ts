// What goes wrong with a standalone Redis, as clients and the origin see it through Envoy.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { runAdmitd } from '../support/command.ts';
import { freePort, inParallel, type Site, startSite, tally, until } from '../support/index.ts';
import type { RedisNode } from '../support/redis-node.ts';
import { type Deployment, startStandalone } from '../support/redis-topologies.ts';
import { clockOffBy } from '../support/sabotage.ts';
import { remaining } from './traffic.ts';

const POLICY = `
routes: [{ prefix: /status, access: public }]
offers:
  work: { scope: [{ prefix: / }], budget: { in_flight: 32, requests: 1000, mutations: 10 }, approval: auto }
  last: { scope: [{ prefix: / }], budget: { in_flight: 32, requests: 1 } }
  paced: { scope: [{ prefix: / }], budget: { in_flight: 2, requests: 100, rate: 6/min } }
`;

let redis: Deployment;
let node: RedisNode;
let site: Site;
beforeAll(async () => {
  redis = await startStandalone({ proxied: true });
  [node] = redis.nodes;
  // Every test here runs with one replica's clock ten seconds ahead, and another's ten seconds behind.
  const env = (index: number) => ({ NODE_OPTIONS: clockOffBy([0, 10_000, -10_000][index]) });
  site = await startSite({ policy: POLICY, replicas: 3, redis: redis.flags.redis, env });
});
afterAll(() => Promise.all([site?.stop(), redis?.stop()]));
const allConnected = () => until(async () => (await site.metric('admitd_redis_unusable_primaries')) === 0);
beforeEach(async () => {
  await allConnected();
  site.origin.reset();
});

const ask = (token: string, count = 6) => inParallel(count, count, () => site.send('/a', { token }));

test('one request wins the last unit, however many replicas race for it', async () => {
  for (let round = 1; round <= 5; round++) {
    expect(tally(await ask((await site.admit('last')).token, 24))).toEqual({ 200: 1, requests_exhausted: 23 });
    expect(site.origin.requests).toHaveLength(round);
  }
});

test("a replica's clock has no effect on a rate or on a slot", async () => {
  const { token } = await site.admit('paced');
  const streams = [await site.open('/a?hold', { token }), await site.open('/a?hold', { token })];
  expect(tally(await ask(token))).toEqual({ in_flight_exceeded: 6 });
  expect(streams.map(({ isOpen }) => isOpen)).toEqual([true, true]);
  site.origin.finishAll();
  await Promise.all(streams.map(({ ended }) => ended));
  // Ten seconds are worth one request of this rate.
  const replies = await inParallel(12, 1, () => site.send('/a', { token }));
  expect(tally(replies)).toEqual({ 200: 4, rate_exceeded: 8 });
});

test('a request whose reply from Redis was lost is charged once', async () => {
  const held = await site.admit('work');
  const lost = node.proxy.loseReply(':receipt:');
  expect((await site.send('/a', { token: held.token })).status).toBe(200);
  await lost;
  await until(async () => (await remaining(site, held)).in_flight === 32);
  expect(await remaining(site, held)).toMatchObject({ requests: 999 });
});

test("a key's claim whose reply from Redis was lost does not conflict with itself", async () => {
  const held = await site.admit('work');
  const lost = node.proxy.loseReply('"fingerprint"');
  const reply = await site.send('/a', { token: held.token, json: {}, headers: { 'idempotency-key': 'one' } });
  await lost;
  expect([reply.status, site.origin.requests.length]).toEqual([200, 1]);
  expect(await remaining(site, held)).toMatchObject({ requests: 999, mutations: 9 });
});

test('SCRIPT FLUSH fails no request', async () => {
  const { token } = await site.admit('work');
  await ask(token);
  await node.admin.script('FLUSH');
  expect(tally(await ask(token))).toEqual({ 200: 6 });
});

test('a demoted primary admits nothing, and service resumes when it is promoted', async () => {
  const { token } = await site.admit('work');
  await node.admin.replicaof('127.0.0.1', await freePort());
  expect(tally(await ask(token))).toEqual({ unavailable: 6 });
  await node.admin.replicaof('NO', 'ONE');
  expect(site.origin.requests).toEqual([]);
  await until(async () => tally(await ask(token))[200] === 6);
});

test('requests refused over silent sockets cost nothing, even when Redis gets them later', async () => {
  const held = await site.admit('work');
  const connections = async () =>
    `${await node.admin.client('LIST', 'TYPE', 'NORMAL')}`.match(/^id=\d+(?= .* user=admitd )/gm) ?? [];
  const silent: string[] = await connections();
  expect(silent).toHaveLength(site.replicas.length);
  node.proxy.silence('admitd', { onlyOpen: true });
  expect(tally(await ask(held.token))).toEqual({ unavailable: 6 });
  await until(async () => (await connections()).length === 2 * silent.length);
  await until(async () => tally(await ask(held.token))[200] === 6);
  node.proxy.resume();
  await until(async () => !(await connections()).some((id) => silent.includes(id)));
  expect((await remaining(site, held)).requests).toBe(1000 - site.origin.requests.length);
});

test('a full Redis refuses new work, but frees slots, revokes and bans', async () => {
  const [held, revoked, banned] = await Promise.all([site.admit('work'), site.admit('work'), site.admit('work')]);
  const streams = await Promise.all([held, revoked, banned].map(({ token }) => site.open('/a?hold', { token })));
  await node.admin.config('SET', 'maxmemory', '1');
  try {
    expect(tally(await ask(held.token))).toEqual({ unavailable: 6 });
    expect((await site.negotiate(await site.jwt(), { offer: 'work' })).status).toBe(503);
    streams[0].abort();
    await until(async () => (await remaining(site, held)).in_flight === 32);
    await site.revoke(revoked.id);
    const ban = await site.operator('/v1/bans', { json: { workload: banned.contract.workload, reason: 'a test' } });
    expect(ban.status).toBeLessThan(300);
    expect(await Promise.all(streams.map(({ ended }) => ended))).toEqual(['cut', 'cut', 'cut']);
  } finally {
    await node.admin.config('SET', 'maxmemory', '0');
  }
  expect(tally(await ask(held.token))).toEqual({ 200: 6 });
  expect(tally(await ask(revoked.token))).toEqual({ contract_revoked: 6 });
});

test('serve refuses to start on a Redis that evicts keys, and says why', async () => {
  await node.admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
  const files = ['--policy', site.policyFile, '--signing-keys', site.signingKeysFile];
  const run = await runAdmitd('serve', ...files, '--redis', redis.flags.redis, '--operator-token', site.operatorToken);
  await node.admin.config('SET', 'maxmemory-policy', 'noeviction');
  expect(run).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/allkeys-lru.*set maxmemory-policy to noeviction/),
  });
  expect(run.stderr).not.toContain('w0rd');
});

test('with Redis down contract requests get 503 unasked and public ones pass; back empty, it honours no old token', async () => {
  const held = await site.admit('work');
  const stream = await site.open('/a?hold', { token: held.token });
  await node.kill();
  await until(async () => (await site.metric('admitd_redis_unusable_primaries')) === 3);
  const refusals = await ask(held.token);
  expect(tally(refusals)).toEqual({ unavailable: 6 });
  // Each is admitd's own refusal, and not Envoy's after a time-out.
  await until(() => site.events({ contract: held.id, reason: 'unavailable', event: 'decision' }).length === 6);
  expect((await site.send('/status')).status).toBe(200);

  await node.start();
  await allConnected();
  expect(tally(await ask(held.token))).toEqual({ contract_inactive: 6 });
  stream.abort();
  await until(async () => (await site.metric('admitd_open_slots')) === 0);
  expect((await site.requestToken(held.jwt, { contract: held.id })).status).toBe(400);
  expect(await node.admin.keys('*:accounts')).toEqual([]);
  expect(await node.admin.keys('*:leases')).toEqual([]);
  expect(site.origin.seen('/a')).toHaveLength(1);
  expect(tally(await ask((await site.admit('work')).token))).toEqual({ 200: 6 });
});
