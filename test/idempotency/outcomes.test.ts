import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { tenantTag } from '../../src/redis/ids.ts';
import { runAdmitd } from '../support/command.ts';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';
import { expectExactlyOnceDespiteAborts } from './aborts.ts';
import { keyedWrite, OFFER, spent } from './writes.ts';

let site: Site;
let token: string;

beforeAll(async () => {
  site = await startSite({
    policy: {
      routes: [
        { prefix: '/deduplicating', on_unknown: 'forward' },
        { prefix: '/brief', retention: '3s' },
        { prefix: '/pool', access: 'public', retention: '4s', max_response: '16KiB' },
      ],
      offers: { shop: OFFER },
      limits: { public: { stored: '64KiB' } },
    },
    editEnvoy({ static_resources: { listeners } }) {
      const { routes } = listeners[1].filter_chains[0].filters[0].typed_config.route_config.virtual_hosts[0];
      const [usual] = routes;
      routes.unshift({
        ...usual,
        match: { ...usual.match, prefix: '/hasty' },
        route: { ...usual.route, timeout: '1s' },
      });
    },
  });
  ({ token } = await site.admit('shop'));
});
afterAll(() => site?.stop());

const dropsFirst = (write) =>
  site.origin.handle(write.path, (_seen, response) =>
    write.runs().length === 1 ? response.destroy() : response.end(),
  );
const unknownKeys = async (query = '') => (await site.operator(`/v1/idempotency/unknown${query}`)).json.keys;

test('200 writes with random aborts each run exactly once', async () => {
  await expectExactlyOnceDespiteAborts(site, 200);
});

test("a client that gives up after 100 ms on a write of a second gets the origin's answer on its retry", async () => {
  const write = keyedWrite(site, token, '/orders', '?delay=1000');
  await expect(write.send({ signal: AbortSignal.timeout(100) })).rejects.toThrow('aborted');
  const { json } = await write.retry();
  expect(write.runs()).toMatchObject([{ serial: json.serial, state: 'finished' }]);
});

describe('an outcome that cannot be known', () => {
  test('after a route times out, the retry gets 424 and does not run', async () => {
    const write = keyedWrite(site, token, '/hasty', '?wait');
    expect((await write.send()).status).toBe(504);
    expect((await write.send()).json).toMatchObject({ status: 424, reason: 'idempotency_outcome_unknown' });
    expect(write.runs()).toHaveLength(1);
    await until(() => site.events({ path: write.path, event: 'idempotency_unknown', reason: 'response_timeout' })[0]);
  });

  test('an answer that breaks off leaves its status, and the retry does not run', async () => {
    const write = keyedWrite(site, token);
    let breakOff;
    site.origin.handle(write.path, (_seen, response) => {
      response.writeHead(201).write('half');
      breakOff = () => response.destroy();
    });
    const reply = await write.open();
    breakOff();
    expect(await reply.ended).toBe('cut');
    expect((await write.retry()).json).toMatchObject({ reason: 'idempotency_response_not_kept', first_status: 201 });
  });

  test('where the origin deduplicates, the retry is forwarded and charged', async () => {
    const { id, token } = await site.admit('shop');
    const write = keyedWrite(site, token, '/deduplicating');
    dropsFirst(write);
    expect([await write.send(), await write.send(), await write.send()].map(({ status }) => status)).toEqual([
      503, 200, 200,
    ]);
    expect(write.runs()).toHaveLength(2);
    expect((await spent(site, id)).mutations).toBe(2);
  });

  test('an operator lists the key and releases it, which is audited, and then the retry runs', async () => {
    const { id, token } = await site.admit('shop', { claims: { org: 'audited' } });
    const write = keyedWrite(site, token);
    dropsFirst(write);
    await write.send();
    const running = keyedWrite(site, token, '/orders', '?wait');
    const held = await running.abandon();

    const cli = (...args) =>
      runAdmitd('idempotency', ...args, '--url', site.replicas[1].operator, '--token', site.operatorToken);
    const { keys } = JSON.parse((await cli('list', '--tenant', 'test:audited', '--json')).stdout);
    expect(keys).toMatchObject([{ key: write.key, contract: id, method: 'POST', path: write.path }]);
    expect(await unknownKeys()).toContainEqual(keys[0]);
    expect((await cli('release', keys[0].id, '--reason', 'no such order')).stdout).toContain(keys[0].id);
    held.finish();

    const release = (id) => site.operator(`/v1/idempotency/unknown/${id}/release`, { json: { reason: 'again' } });
    expect([(await release(keys[0].id)).status, (await release('nonsense')).status]).toEqual([404, 404]);
    expect((await write.send()).status).toBe(200);
    expect((await release(keys[0].id)).json.reason).toBe('state_conflict');
    expect(Object.values((await site.operator('/v1/audit?tenant=test:audited')).json)[0]).toMatchObject([
      { event: 'idempotency_released', actor: expect.any(String), reason: 'no such order', terms: { key: write.key } },
    ]);
  });
});

describe('a revocation', () => {
  test('lets a write that the origin has finish, and keeps its answer for the subject', async () => {
    const { id, token } = await site.admit('shop', { claims: { sub: 'revoked' } });
    const write = keyedWrite(site, token, '/orders', '?wait');
    const first = write.send();
    const seen = await until(() => write.runs()[0]);
    const download = await site.open('/orders?hold', { token });
    await site.revoke(id);
    await download.ended;
    expect((await write.send()).json.reason).toBe('contract_revoked');
    seen.finish();
    expect((await first).json.serial).toBe(seen.serial);
    const successor = await site.admit('shop', { claims: { sub: 'revoked' } });
    expect((await write.send({ headers: { 'admission-token': successor.token } })).json.serial).toBe(seen.serial);
  });

  test.concurrent.each(['?sse', '?hold'])('cuts the endless answer %s all the same', async (query) => {
    const { id, token } = await site.admit('shop');
    const reply = await keyedWrite(site, token, '/orders', query).open();
    await site.revoke(id);
    expect(await reply.ended).toBe('cut');
  });
});

describe('stored bytes', () => {
  const storedBytes = async (pool) => (await site.metric('admitd_idempotency_stored_bytes', { pool })) / 2;

  test('at the cap a write is refused before it runs, a replay is not, and room returns as keys expire', async () => {
    const writes = Array.from({ length: 12 }, () => keyedWrite(site, undefined, '/pool', '?bytes=16384&delay=50'));
    const replies = await Promise.all(writes.map((write) => write.send()));
    expect(tally(replies)).toEqual({ 200: 4, storage_exceeded: 8 });
    expect(site.origin.seen('/pool')).toHaveLength(4);
    const [kept, refused] = [200, 429].map((wanted) => writes[replies.findIndex(({ status }) => status === wanted)]);
    expect([(await kept.send()).status, (await refused.send()).status]).toEqual([200, 429]);
    expect(await storedBytes('public')).toBeGreaterThan(4 * 16384);
    expect((await keyedWrite(site, token).send()).status).toBe(200);
    await until(async () => (await storedBytes('public')) === 0);
    expect((await refused.send()).status).toBe(200);
  });

  test('when many keys have come and gone, nothing of them is left', async () => {
    const { token } = await site.admit('shop', { claims: { org: 'passing' } });
    const keysOfTenant = async () =>
      (await site.redisClient().keys(`*{${tenantTag('test:passing')}}*`)).filter((key) =>
        /:(entry|stored|reserved|unsettled)/.test(key),
      );
    const before = await storedBytes('tenants');
    await inParallel(60, 6, async (index) => {
      const write = keyedWrite(site, token, '/brief', ['', '?status=429', '?bytes=1100000'][index % 3]);
      if (index % 10 === 0) dropsFirst(write);
      await write.send();
    });
    expect(await storedBytes('tenants')).toBeGreaterThan(before);
    await until(async () => (await keysOfTenant()).length === 0);
    expect(await storedBytes('tenants')).toBe(before);
    expect(await site.metric('admitd_relay_open')).toBe(0);
  });
});

describe('faults', () => {
  test('an answer that arrives while Redis is silent reaches its caller, and is kept once Redis is back', async () => {
    const write = keyedWrite(site, token, '/orders', '?wait');
    const first = write.send();
    const seen = await until(() => write.runs()[0]);
    site.redis!.signal('SIGSTOP');
    seen.finish();
    const { text } = await first.finally(() => site.redis!.signal('SIGCONT'));
    await until(async () => (await site.metric('admitd_redis_unusable_primaries')) === 0);
    await until(async () => (await write.send()).text === text);
    expect(write.runs()).toHaveLength(1);
  });

  test('a drain waits for a write whose client has gone', async () => {
    const write = keyedWrite(site, token, '/orders', '?wait');
    const seen = await write.abandon();
    const stopped = Promise.all(site.replicas.map((replica) => replica.stop()));
    // Envoy's own 503 stays bare for a write that meets a connection as it closes, and always under Envoy Gateway.
    await until(async () => {
      const { status, json } = await keyedWrite(site, token).send();
      return status === 503 && (json?.reason === 'unavailable' || process.env.ADMITD_TEST_EDGE === 'gateway');
    });
    seen.finish();
    await stopped;
    await Promise.all(site.replicas.map((replica) => replica.start()));
    await site.settle();
    expect((await write.send()).json.serial).toBe(seen.serial);
  });

  test('when its replica dies, a claim lapses to unknown and never to free', async () => {
    const write = keyedWrite(site, token, '/orders', '?wait');
    await write.abandon();
    await Promise.all(site.replicas.map((replica) => replica.kill()));
    await Promise.all(site.replicas.map((replica) => replica.start()));
    await site.settle();
    expect((await write.retry()).json.reason).toBe('idempotency_outcome_unknown');
    await until(async () => (await unknownKeys()).some(({ key }) => key === write.key));
    expect(write.runs()).toHaveLength(1);
  });
});
