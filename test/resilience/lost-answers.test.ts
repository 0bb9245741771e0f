// An operator's change that Redis made, but whose answer never came, still has its one event.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { keyedWrite, OFFER } from '../idempotency/writes.ts';
import { type Site, startSite, until } from '../support/index.ts';
import { type Deployment, startStandalone } from '../support/redis-topologies.ts';

let redis: Deployment;
let site: Site;
beforeAll(async () => {
  redis = await startStandalone({ proxied: true });
  site = await startSite({ policy: { offers: { shop: OFFER } }, replicas: 1, redis: redis.flags.redis });
  site.origin.handle('/reset', (_, response) => response.destroy());
});
afterAll(() => Promise.all([site?.stop(), redis?.stop()]));

/** Makes the call while Redis's answers go missing, and gives the events that bear its reason once there is one. */
async function unanswered(path: string, json: object = {}) {
  const [{ proxy }] = redis.nodes;
  const reason = randomUUID();
  void proxy.loseReply(reason).then(() => proxy.silence());
  expect((await site.operator(path, { json: { ...json, reason } })).status).toBe(503);
  proxy.resume();
  await until(() => site.events({ reason }).length > 0);
  await until(async () => (await site.metric('admitd_redis_unusable_primaries')) === 0);
  return site.events({ reason });
}

test('a revocation, which has no second event when it is made again', async () => {
  const { id, contract, token } = await site.admit('shop');
  expect(await unanswered(`/v1/contracts/${id}/revoke`)).toMatchObject([
    { event: 'contract_revoked', contract: id, workload: contract.workload, actor: 'admin' },
  ]);
  await site.revoke(id);
  expect((await site.send('/a', { token })).json.reason).toBe('contract_revoked');
  await until(() => site.events({ contract: id, decision: 'deny' }).length > 0);
  expect(site.events({ contract: id, event: 'contract_revoked' })).toHaveLength(1);
  expect(site.origin.seen('/a')).toEqual([]);
});

test('a ban', async () => {
  const events = await unanswered('/v1/bans', { tenant: 'test:rogue', ttl: '1h' });
  const ban = (await site.operator('/v1/bans')).json.bans.find(({ name }) => name === 'test:rogue');
  expect(events).toMatchObject([{ event: 'ban_imposed', tenant: 'test:rogue', until: ban.until }]);
});

test("a key's release", async () => {
  const { token, id } = await site.admit('shop');
  await keyedWrite(site, token, '/reset').send();
  const key = await until(async () => (await site.operator('/v1/idempotency/unknown')).json.keys[0]);
  expect(await unanswered(`/v1/idempotency/unknown/${key.id}/release`)).toMatchObject([
    { event: 'idempotency_released', id: key.id, contract: id },
  ]);
});
