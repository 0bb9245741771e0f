// Shadow mode and shared routes: the ways to turn admitd on for a site that has other visitors.
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

const offers = { open: { scope: [{ prefix: '/' }], budget: { requests: 20 } } };
let site: Site;

function useSite(policy) {
  beforeAll(async () => {
    site = await startSite({ policy: { offers, ...policy } });
  });
  afterAll(() => site.stop());
  beforeEach(() => site.origin.reset());
}

const sendMany = async (count, path, how = {}) => tally(await inParallel(count, 1, () => site.send(path, how)));

describe('a site with a shared route and a shadow route', () => {
  useSite({
    routes: [
      { prefix: '/shop', access: 'shared' },
      { prefix: '/trial', mode: 'shadow' },
    ],
    anonymous: {
      per_address: '3/h',
      total: '20/h',
      trusted_proxies: 1,
      pools: { crawler: { ranges: ['198.51.100.0/24'], rate: '5/h' } },
    },
  });
  const from = (forwarded) => ({ headers: { 'x-forwarded-for': forwarded } });

  test('an address gets its rate, is pointed to negotiation, and a contract behind it is unaffected', async () => {
    expect(await sendMany(4, '/shop', from('192.0.2.1'))).toEqual({ 200: 3, rate_exceeded: 1 });
    const { json, headers } = await site.send('/shop', from('192.0.2.1'));
    expect(json.admission).toBe(`${site.edge}/.well-known/admission`);
    expect(Number(headers['retry-after'])).toBeGreaterThan(60);

    const { token } = await site.admit('open');
    expect(await sendMany(21, '/shop', { token, ...from('192.0.2.1') })).toEqual({ 200: 20, requests_exhausted: 1 });
  });

  test('neither an invented hop nor another address in the same /64 gains anything', async () => {
    const invented = await inParallel(5, 1, (index) => site.send('/shop', from(`203.0.113.${index}, 192.0.2.2:4000`)));
    const neighbours = await inParallel(5, 1, (index) => site.send('/shop', from(`2001:db8:0:1::${index}`)));
    expect([tally(invented), tally(neighbours)]).toEqual(Array(2).fill({ 200: 3, rate_exceeded: 2 }));
  });

  test('spreading over addresses stops at the total, which leaves a named range its own pool', async () => {
    const spread = await inParallel(40, 4, (index) => site.send('/shop', from(`203.0.113.${index}`)));
    expect(tally(spread)).toEqual({ 200: 20 - 9, rate_exceeded: 29 });
    const crawler = await inParallel(7, 1, (index) => site.send('/shop', from(`198.51.100.${index}`)));
    expect(tally(crawler)).toEqual({ 200: 5, rate_exceeded: 2 });
  });

  test('a shadow route refuses and cuts nothing, and logs what it would have done', async () => {
    const { id, token } = await site.admit('open');
    const stream = await site.open('/trial?hold', { token });
    const enforced = await site.open('/real?hold', { token });
    expect(await sendMany(2, '/trial')).toEqual({ 200: 2 });
    expect(await sendMany(20, '/trial', { token })).toEqual({ 200: 20 });
    await site.revoke(id);
    expect(await enforced.ended).toBe('cut');
    expect((await site.send('/trial', { token })).json.headers).not.toHaveProperty('authorization');

    site.origin.finishAll();
    expect(await stream.ended).toBe('complete');
    const logged = () =>
      site
        .events({ event: 'decision', decision: 'deny', shadow: true })
        .map(({ reason }) => reason)
        .sort();
    await until(() => logged().length === 5);
    expect(logged()).toEqual([
      'contract_revoked',
      'requests_exhausted',
      'requests_exhausted',
      'token_missing',
      'token_missing',
    ]);
    expect(await site.metric('admitd_decisions_total', { mode: 'shadow', decision: 'deny' })).toBe(5);
  });

  test('with Redis down a shadow route still passes, and each replica limits anonymous traffic by itself', async () => {
    const { token } = await site.admit('open');
    await site.redis.kill();

    expect(await sendMany(2, '/trial', { token })).toEqual({ 200: 2 });
    expect(await sendMany(2, '/shop', { token })).toEqual({ unavailable: 2 });
    expect(await sendMany(30, '/shop', from('192.0.2.9'))).toEqual({ 200: 2 * 3, rate_exceeded: 24 });
  });
});

describe('a whole site in shadow', () => {
  useSite({ mode: 'shadow' });

  test('passes even an ambiguous request, and passes with every replica dead', async () => {
    expect(await sendMany(1, '/a?_method=DELETE')).toEqual({ 200: 1 });
    await until(() => site.events({ reason: 'request_ambiguous', shadow: true }).length === 1);

    await Promise.all(site.replicas.map((replica) => replica.kill()));
    expect(await sendMany(4, '/a')).toEqual({ 200: 4 });
  });
});
