import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

const offer = {
  scope: [{ prefix: '/' }],
  budget: { in_flight: 32, requests: 100000, mutations: 10 },
  approval: 'auto',
};
const policy = { offers: { open: offer, other: offer, doomed: offer, brief: { ...offer, ttl: '3s' } } };

let site: Site;
beforeAll(async () => {
  site = await startSite({ policy });
});
afterAll(() => site.stop());
beforeEach(() => site.origin.reset());

const reasons = async (token) => tally(await inParallel(6, 1, () => site.send('/after', { token })));

test('once a revocation has returned, no replica admits a request', async () => {
  const { id, token } = await site.admit('open');
  let revoked = false;
  const traffic = inParallel(16, 16, async () => {
    for (let late = 0; late < 5; late += Number(revoked)) await site.send(revoked ? '/after' : '/before', { token });
  });
  await until(() => site.origin.requests.length > 50);
  await site.revoke(id, 'too eager');
  revoked = true;
  await traffic;

  expect(site.origin.seen('/after')).toEqual([]);
  expect(await reasons(token)).toEqual({ contract_revoked: 6 });
  await until(() => site.events({ event: 'contract_revoked', contract: id, reason: 'too eager' }).length === 1);
});

test("a revocation cuts a download, an event stream and a WebSocket, and nobody else's", async () => {
  const [{ id, token }, bystander] = [await site.admit('open'), await site.admit('open')];
  const unrelated = await site.open('/other?hold', { token: bystander.token });
  const waiting = site.send('/a?wait', { token });
  const streams = [await site.open('/a?hold', { token }), await site.open('/a?sse', { token })];
  const socket = await site.openSocket('/a', { token });
  await until(() => site.origin.open === 5);

  await site.revoke(id);
  for (const { ended } of streams) expect(await ended).toBe('cut');
  expect(await socket.closed).toBe(1006);
  expect((await waiting).json.reason).toBe('contract_revoked');
  await until(() => site.origin.open === 1 && site.events({ event: 'request_cut', contract: id }).length === 4);
  site.origin.finishAll();
  expect(await unrelated.ended).toBe('complete');
});

test('a stream is cut even if the announcement of its revocation is lost', async () => {
  const { id, token } = await site.admit('open');
  const stream = await site.open('/a?sse', { token });
  const redis = site.redisClient();
  await redis.acl('SETUSER', 'default', '-subscribe');
  await redis.client('KILL', 'TYPE', 'pubsub');

  await site.revoke(id);
  expect(await stream.ended).toBe('cut');
  expect(await redis.pubsub('CHANNELS')).toEqual([]);
  await redis.acl('SETUSER', 'default', '+subscribe');
  await redis.client('KILL', 'TYPE', 'normal');
  await until(async () => (await redis.pubsub('NUMSUB', 'admitd:1:changes'))[1] === 2);
  const fresh = await until(() => site.admit('open').catch(() => undefined));
  await until(async () => (await reasons(fresh.token))[200] === 6);
});

test('a revocation takes the siblings too, and no new token or contract undoes it until the ban is lifted', async () => {
  const { jwt, id, token, contract } = await site.admit('open');
  const [sibling, elsewhere] = [await site.admit('open', { jwt }), await site.admit('other', { jwt })];
  await site.revoke(id);

  expect(await reasons(sibling.token)).toEqual({ contract_revoked: 6 });
  expect((await site.requestToken(jwt, { contract: id })).json.reason).toBe('contract_revoked');
  expect((await site.requestToken(jwt, { scope: 'offer:open' })).json.reason).toBe('contract_revoked');
  const again = await site.negotiate(jwt, { offer: 'open' });
  expect(again.json.reason).toBe('contract_revoked');
  expect(Date.parse(again.json.renewable_at)).toBeGreaterThanOrEqual(Date.parse(contract.expires_at));
  await until(
    () => site.events({ event: 'call_refused', reason: 'contract_revoked', workload: contract.workload }).length === 3,
  );
  expect(await reasons(elsewhere.token)).toEqual({ 200: 6 });

  const lifted = await site.operator('/v1/bans', {
    method: 'DELETE',
    json: { workload: contract.workload, reason: 'forgiven' },
  });
  expect(lifted.status).toBe(200);
  expect(await reasons((await site.admit('open', { jwt })).token)).toEqual({ 200: 6 });
  expect(await reasons(token)).toEqual({ contract_revoked: 6 });
  expect((await site.operator(`/v1/contracts/${sibling.id}`)).json.state).toBe('revoked');
});

test('ending a contract and making another does not dodge its revocation', async () => {
  const { jwt, id } = await site.admit('open');
  await site.send(`/admission/contracts/${id}`, { token: jwt, method: 'DELETE' });
  const successor = await site.admit('open', { jwt });

  await site.revoke(id);
  expect(await reasons(successor.token)).toEqual({ contract_revoked: 6 });
});

test.each(['workload', 'subject', 'tenant'])(
  'a ban on a %s works as a revocation does, and can be lifted',
  async (level) => {
    const { jwt, token, contract } = await site.admit('open', { claims: { org: `banned-${level}` } });
    const name = { workload: contract.workload, subject: contract.workload.split('#')[0], tenant: contract.tenant }[
      level
    ];
    const stream = await site.open('/a?sse', { token });

    const json = { [level]: name, reason: 'a test' };
    expect((await site.operator('/v1/bans', { json })).status).toBeLessThan(300);
    expect(await stream.ended).toBe('cut');
    expect(await reasons(token)).toEqual({ contract_revoked: 6 });
    expect((await site.negotiate(jwt, { offer: 'other' })).json.reason).toBe('contract_revoked');
    const stranger = await site.negotiate(await site.jwt({ org: `banned-${level}` }), { offer: 'open' });
    expect(stranger.status).toBe(level === 'tenant' ? 403 : 201);

    await site.operator('/v1/bans', { method: 'DELETE', json });
    expect(await reasons((await site.admit('open', { jwt })).token)).toEqual({ 200: 6 });
    expect(await reasons(token)).toEqual({ contract_revoked: 6 });
  },
);

test("a contract's expiry cuts its streams, unless it was renewed", async () => {
  const [renewed, lapsing] = [await site.admit('brief'), await site.admit('brief')];
  const renewal = await site.send(`/admission/contracts/${renewed.id}/renew`, { token: renewed.jwt, method: 'POST' });
  expect(Date.parse(renewal.json.expires_at)).toBe(Date.parse(renewed.contract.expires_at) + 3000);
  const [kept, cut] = [
    await site.open('/kept?hold', { token: renewed.token }),
    await site.open('/a?sse', { token: lapsing.token }),
  ];

  expect(await cut.ended).toBe('cut');
  site.origin.finishAll();
  expect(await kept.ended).toBe('complete');
  expect(await reasons(lapsing.token)).toEqual({ contract_expired: 6 });
  await until(() => site.events({ event: 'contract_expired', contract: lapsing.id }).length === 1);
});

test('the refusals of a revoked contract need no Redis, once each replica has learnt of it', async () => {
  const { id, token } = await site.admit('open');
  await site.revoke(id);
  const calls = () => site.metric('admitd_redis_duration_seconds_count', { script: 'admit' });
  const before = await calls();

  expect(tally(await inParallel(50, 1, () => site.send('/after', { token })))).toEqual({ contract_revoked: 50 });
  expect((await calls()) - before).toBeLessThanOrEqual(site.replicas.length);
});

test('taking an offer out of the policy stops its contracts', async () => {
  const { jwt, id, token } = await site.admit('doomed');
  const stream = await site.open('/a?sse', { token });

  site.writePolicy({ offers: { open: offer } });
  expect(await stream.ended).toBe('cut');
  await until(async () => (await reasons(token)).contract_inactive === 6);
  expect((await site.requestToken(jwt, { contract: id })).json.reason).toBe('contract_inactive');
});
