// The whole product on each way of running Redis, always as the documented ACL user.
import { expect, type TestContext, test } from 'vitest';
import { tagOf, tenantTag } from '../../src/redis/ids.ts';
import { keys } from '../../src/redis/keys.ts';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';
import { type Deployment, startCluster, startSentinel, startStandalone } from '../support/redis-topologies.ts';

const POLICY = `
offers:
  work: { scope: [{ prefix: / }], budget: { in_flight: 8, requests: 40, mutations: 10 }, approval: auto }
`;

const KEYED = { 'idempotency-key': 'order-1' };

async function serveOn<D extends Deployment>({ onTestFinished }: TestContext, starting: Promise<D>) {
  const redis = await starting;
  onTestFinished(async () => void (await redis.stop()));
  const site = await startSite({ policy: POLICY, replicas: 1, redis: redis.flags.redis, env: redis.env });
  onTestFinished(() => site.stop());
  return { redis, site };
}

async function keepsItsPromises(site: Site, redis: Deployment) {
  for (const org of ['north', 'south', 'east']) {
    const { id, token } = await site.admit('work', { claims: { org } });
    const stream = await site.open('/a?sse', { token });
    const write = () => site.send('/write', { token, json: {}, headers: KEYED });
    expect((await write()).text).toBe((await write()).text);
    const replies = await inParallel(50, 6, () => site.send(`/${org}`, { token }));
    expect(tally(replies)).toEqual({ 200: 38, requests_exhausted: 12 });
    expect(site.origin.seen(`/${org}`)).toHaveLength(38);
    await site.revoke(id);
    expect(await stream.ended).toBe('cut');
    expect((await site.send('/a', { token })).json.reason).toBe('contract_revoked');
  }
  await until(async () => (await site.operator('/v1/contracts?state=revoked')).json.contracts.length === 3);
  expect((await site.operator('/v1/bans')).json.bans).toHaveLength(3);
  expect(await site.metric('admitd_idempotency_stored_bytes')).toBeGreaterThan(0);
  for (const { admin } of redis.nodes) {
    const denials = (await admin.call('ACL', 'LOG')) as string[][];
    expect(denials.filter((denial) => !denial.includes('client|setinfo'))).toEqual([]);
  }
  expect(site.replicas[0].output).not.toMatch(/w0rd|watchword|"level":50/);
}

/** The primary is killed once a revocation is acknowledged, and while the origin has a keyed write. */
async function survivesItsPrimary(site: Site, redis: Deployment) {
  const [kept, revoked] = [await site.admit('work'), await site.admit('work')];
  const primary = await redis.primaryOf(tagOf(revoked.id));
  const write = () => site.send('/order?wait', { token: kept.token, json: {}, headers: KEYED });

  primary.proxy.silence('replica');
  // In turn, because two WAITs in a row take most of a call's time-out.
  const revocation = await site.operator(`/v1/contracts/${revoked.id}/revoke`, { json: { reason: 'a test' } });
  const claim = await write();
  expect([revocation.status, claim.status]).toEqual([503, 503]);
  expect(revocation.json.detail).toContain('too few Redis replicas');
  expect(site.origin.seen('/order')).toEqual([]);
  await until(() => site.events({ event: 'contract_revoked', contract: revoked.id }).length === 1);
  await until(async () => (await primary.admin.zcard(keys.unsettled(tagOf(kept.id)))) === 0);

  primary.proxy.resume();
  await redis.settled();
  const writing = write().catch(() => {});
  await until(() => site.origin.seen('/order').length === 1);
  await site.revoke(revoked.id);
  await primary.kill();

  await until(async () => (await site.send('/after', { token: kept.token })).status === 200);
  expect((await site.send('/after', { token: revoked.token })).json.reason).toBe('contract_revoked');
  expect(site.origin.seen('/after')).toHaveLength(1);
  const retry = await until(() => write().then(({ status, json }) => status !== 503 && json.reason));
  expect(retry).toMatch(/^idempotency_(in_progress|outcome_unknown)$/);
  site.origin.finishAll();
  await writing;
  expect(site.origin.seen('/order')).toHaveLength(1);
}

// One at a time: the proxies run in this process, and another test's start-up would hold their replication back.
test('standalone Redis with mutual TLS keeps the promises', async (context) => {
  const { site, redis } = await serveOn(context, startStandalone({ tls: true }));
  await keepsItsPromises(site, redis);
});

test('Valkey under Sentinel keeps them, and a revocation and a claim outlive the primary', async (context) => {
  const { site, redis } = await serveOn(context, startSentinel({ program: 'valkey', proxied: true }));
  await keepsItsPromises(site, redis);
  await survivesItsPrimary(site, redis);
});

test('a cluster keeps them, and a revocation and a claim outlive the primary', async (context) => {
  const { site, redis } = await serveOn(context, startCluster({ proxied: true }));
  await keepsItsPromises(site, redis);
  await survivesItsPrimary(site, redis);
});

test("over TLS, a cluster's dead shard stops only its own tenants, even if it held the list of them", async (context) => {
  const { site, redis } = await serveOn(context, startCluster({ tls: true, downAfterMs: 60_000 }));
  const dead = await redis.primaryOf(keys.tenants);
  const orgs = Array.from({ length: 12 }, (_, index) => `org${index}`);
  const owners = await Promise.all(orgs.map((org) => redis.primaryOf(tenantTag(`test:${org}`))));
  const [unlucky, lucky] = [orgs[owners.indexOf(dead)], orgs[owners.findIndex((owner) => owner !== dead)]];
  const stopped = await site.admit('work', { claims: { org: unlucky } });
  await dead.kill();

  const { id, token } = await site.admit('work', { claims: { org: lucky } });
  expect((await site.send('/a', { token })).status).toBe(200);
  expect((await site.send('/a', { token: stopped.token })).json.reason).toBe('unavailable');
  await site.revoke(id);

  await dead.start();
  await until(() => dead.admin.zscore(keys.tenants, tagOf(id)));
});
