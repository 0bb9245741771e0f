// The promises under the settings of Envoy Gateway and Istio. ADMITD_TEST_EDGE runs every other test so too.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { keyedWrite, OFFER, spent } from '../idempotency/writes.ts';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

const policy = {
  routes: [{ prefix: '/orders', methods: ['POST'], idempotency: 'required' }],
  offers: { all: OFFER },
};
const start = (options) => startSite({ policy, replicas: 1, wiring: 'both', ...options });

describe.each(['gateway', 'istio'])('under the settings of %s', (platform) => {
  let site: Site;
  beforeAll(async () => {
    site = await start({ platform });
  });
  afterAll(() => site?.stop());

  test("exactly the allowance gets through, and the client gets Check's own refusal", async () => {
    const { token } = await site.admit('all', { terms: { budget: { requests: 20 } } });
    const replies = await inParallel(30, 8, () => site.send('/counted', { token }));
    expect(tally(replies)).toEqual({ 200: 20, requests_exhausted: 10 });
    expect(site.origin.seen('/counted')).toHaveLength(20);
  });

  test('a slot is held to the last byte, and a revocation cuts the response', async () => {
    const { token, id } = await site.admit('all', { terms: { budget: { in_flight: 1 } } });
    const download = await site.open('/held?hold', { token });
    expect((await site.send('/held', { token })).json.reason).toBe('in_flight_exceeded');
    await site.revoke(id);
    expect(await download.ended).toBe('cut');
    await until(() => site.origin.seen('/held')[0].state === 'aborted');
  });

  test('a keyed write far larger than a 32 KiB buffer is finished for a client that left, and replayed', async () => {
    const { token } = await site.admit('all');
    const body = Buffer.alloc(512 * 1024, 'order ');
    const write = keyedWrite(site, token, '/orders', '?wait&echo', { body });
    (await write.abandon()).finish();
    const retry = await write.retry();
    expect([retry.status, retry.headers['idempotent-replayed'], retry.body.equals(body)]).toEqual([200, 'true', true]);
    expect(write.runs()).toHaveLength(1);
  });

  test('a keyed write that the origin refused to connect for runs on its retry', async () => {
    const write = keyedWrite(site, (await site.admit('all')).token);
    await site.origin.stop();
    expect((await write.send()).status).toBe(503);
    await site.origin.start();
    expect((await write.retry()).status).toBe(200);
    expect(write.runs()).toHaveLength(1);
  });
});

test("with Envoy Gateway's default buffer, a larger keyed write gets 413 and costs nothing", async (context) => {
  const site = await start({
    platform: 'gateway',
    editEnvoy({ static_resources }) {
      for (const listener of static_resources.listeners) listener.per_connection_buffer_limit_bytes = 32 * 1024;
    },
  });
  context.onTestFinished(() => site.stop());
  const { token, id } = await site.admit('all');
  const write = keyedWrite(site, token, '/orders', '?bytes=500000');
  expect((await write.send({ body: Buffer.alloc(100 * 1024) })).status).toBe(413);
  expect(await spent(site, id)).toMatchObject({ requests: 0, mutations: 0 });

  const [first, retry] = [await write.send(), await write.send()];
  expect([first.body.length, retry.body.length, write.runs().length]).toEqual([500_000, 500_000, 1]);
});
