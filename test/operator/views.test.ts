import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { Refusals } from '../../src/oversight/refusals.ts';
import { loadPolicy } from '../../src/policy/load.ts';
import { busiest } from '../../src/protocol/display.ts';
import { accountOf, tagOf } from '../../src/redis/ids.ts';
import { keys } from '../../src/redis/keys.ts';
import { Store } from '../../src/redis/store.ts';
import { inParallel, open, type Site, send, startSite, until } from '../support/index.ts';
import { ask, delegate, POLICY, startCli, startWebhook, WEBHOOK_SECRET } from './fixtures.ts';

let site: Site;
let webhook: Awaited<ReturnType<typeof startWebhook>>;

beforeAll(async () => {
  // A purpose lists the statuses with which its notices are answered.
  webhook = await startWebhook(({ purpose }, attempt) => Number(purpose.split(' ')[attempt - 1] ?? 500));
  site = await startSite({ policy: POLICY, serveFlags: webhook.flags });
});
afterAll(async () => {
  await site?.stop();
  webhook?.stop();
});

const burst = (count: number, path: string, token: string) => inParallel(count, 4, () => site.send(path, { token }));
const refusalsOf = async (id: string) => (await site.operator(`/v1/contracts/${id}/refusals`)).json.refusals;
const stateOf = async (id: string) => (await site.operator(`/v1/contracts/${id}`)).json.state;
const counted = (id: string, reason: string, count: number) =>
  until(async () => (await refusalsOf(id))[reason] === count);

describe('usage', () => {
  test('each replica shows the exact counts of both, by contract and by workload', async () => {
    const [spender, offender] = [await site.admit('docs'), await site.admit('docs')];
    const child = await delegate(site, spender.jwt, spender.id);
    await burst(60, '/docs', spender.token);
    await burst(15, '/docs', await site.token(child.assertion, child.id));
    await burst(5, '/docs', offender.token);
    await burst(40, '/admin', offender.token);
    await site.send('/docs');

    for (const replica of site.replicas) {
      expect((await send(replica.metrics, '/metrics')).text).toMatch(/^admitd_decisions_total{decision="allow"/m);
      for (const window of ['1m', '1h']) {
        const usage = await until(async () => {
          const { json } = await send(replica.operator, `/v1/usage?window=${window}`, { token: site.operatorToken });
          return json.allowed + json.refused === 121 && json;
        });
        const rows = (list) => list.map(({ contract, allowed, refused }) => [contract.id, allowed, refused]);
        expect(usage).toMatchObject({ allowed: 80, reasons: { out_of_scope: 40, token_missing: 1 } });
        expect(rows(usage.spenders)).toEqual([
          [spender.id, 60, 0],
          [child.id, 15, 0],
          [offender.id, 5, 40],
        ]);
        expect(rows(usage.offenders)).toEqual([[offender.id, 5, 40]]);
        expect(usage.workloads[0]).toEqual({ workload: spender.contract.workload, allowed: 75, refused: 0 });
        expect(usage.series.reduce((sum, { refused }) => sum + refused, 0)).toBe(41);
      }
    }
    await counted(offender.id, 'out_of_scope', 40);
    const stored = await site.redisClient().keys('*{usage}*');
    expect(stored).not.toEqual([]);
    // Only a key with no expiry gives -1. A receipt may have expired since it was listed.
    for (const key of stored) expect(await site.redisClient().pttl(key)).not.toBe(-1);
  });

  test('a storm ranks first, though others have sent far more', async () => {
    const [heavy, stormer] = [await site.admit('docs'), await site.admit('docs')];
    await burst(100, '/docs', heavy.token);
    const ranked = await until(async () => {
      await burst(10, '/admin', stormer.token);
      const usage = await until(async () => {
        const { json } = await site.operator('/v1/usage');
        return json.offenders.some(({ contract }) => contract.id === stormer.id) && json;
      });
      return usage.storms.some(({ contract }) => contract.id === stormer.id) && busiest(usage);
    });
    const order = ranked.map(({ contract }) => contract.id).filter((id) => [heavy.id, stormer.id].includes(id));
    expect(order).toEqual([stormer.id, heavy.id]);
  });

  test('nothing is stored for a contract that is no longer on record', async () => {
    const claims = { org: 'forgetting' };
    const [gone, kept] = [await site.admit('docs', { claims }), await site.admit('docs', { claims })];
    const redis = site.redisClient();
    await burst(2, '/admin', gone.token);
    await counted(gone.id, 'out_of_scope', 2);
    await site.operator('/v1/contracts');
    await site.revoke(gone.id);
    await redis.zadd(keys.retired(tagOf(gone.id)), 0, accountOf(gone.id));
    await until(async () => (await site.operator(`/v1/contracts/${gone.id}`)).status === 404);

    await burst(8, '/admin', gone.token);
    await burst(8, '/admin', kept.token);
    await counted(kept.id, 'out_of_scope', 8);
    expect(await redis.hkeys(keys.refusals(tagOf(gone.id)))).toEqual([accountOf(kept.id)]);
    expect((await site.operator('/v1/contracts?tenant=test:forgetting')).json.contracts).toMatchObject([
      { id: kept.id },
    ]);
  });
});

describe.concurrent('retry storms', () => {
  test('the refusal that reaches the limit over both replicas revokes the contract, once, and says why', async () => {
    const { id, token } = await site.admit('strict');
    const stream = await site.open('/docs/feed?sse', { token });
    await burst(19, '/admin', token);
    await counted(id, 'out_of_scope', 19);
    expect(await stateOf(id)).toBe('active');

    await site.send('/admin', { token });
    expect(await stream.ended).toBe('cut');
    expect((await site.send('/docs', { token })).json.reason).toBe('contract_revoked');
    const reason = "Retry storm: 20 refusals within 1m; the offer's limit is 20";
    await until(() => site.events({ event: 'contract_revoked', contract: id }).length);
    expect(site.events({ event: 'contract_revoked', contract: id })).toMatchObject([{ actor: 'admitd', reason }]);
    expect((await site.operator('/v1/audit?tenant=test:acme')).json.changes).toMatchObject([{ contract: id, reason }]);
    expect((await site.operator('/v1/contracts?state=revoked&offer=strict')).json.contracts).toMatchObject([{ id }]);
    expect(await site.redisClient().xlen(keys.audit(tagOf(id)))).toBe(0);
  });

  test("refusals that are the site's trouble, or that a token's finder could cause, do not count", async () => {
    const { id } = await site.admit('brief');
    const log = pino({ enabled: false });
    const store = await Store.open(site.redisUrl, log, new Registry());
    const revoke = vi.fn();
    const refusals = new Refusals(store, { revoke }, { current: loadPolicy(site.policyFile), onChange() {} }, log);
    const reasons = ['unavailable', 'storage_exceeded', 'proof_invalid', 'token_expired'];
    for (const reason of reasons)
      for (let n = 0; n < 6; n++) refusals.count(reason, { contract: id, offer: 'brief' } as any);
    await refusals.close();
    store.close();
    expect(await refusalsOf(id)).toEqual(Object.fromEntries(reasons.map((reason) => [reason, 6])));
    expect(revoke).not.toHaveBeenCalled();
  });

  test('refusals that have left the window, and those in shadow, do not count', async () => {
    const { id, token } = await site.admit('brief');
    await burst(5, '/admin', token);
    await counted(id, 'out_of_scope', 5);
    await sleep(1000);
    await burst(10, '/trial', token);
    await burst(5, '/admin', token);
    await counted(id, 'out_of_scope', 10);
    expect(await stateOf(id)).toBe('active');
  });
});

describe('the live feed', () => {
  const publishes = async () => /cmdstat_publish:calls=(\d+)/.exec(await site.redisClient().info('commandstats'))?.[1];

  test('nothing is published while nobody follows', async () => {
    const { id, token } = await site.admit('docs');
    const before = await publishes();
    await burst(20, '/admin', token);
    await counted(id, 'out_of_scope', 20);
    expect(await publishes()).toBe(before);
  });

  test("a follower gets every one of its contract's events from both replicas, and nobody else's", async () => {
    const [followed, other] = [await site.admit('docs'), await site.admit('docs')];
    const { child, output } = startCli(site, ['events', '--follow', '--contract', followed.id, '--json']);
    const quiet = await open(site.replicas[1].operator, '/v1/events?allows=false', { token: site.operatorToken });
    try {
      await until(() => output.stderr.includes('Following'));
      await Promise.all([burst(30, '/docs?secret=1', followed.token), burst(10, '/docs', other.token)]);
      await site.send('/admin', { token: other.token });
      await site.revoke(followed.id, 'enough');

      const eventsIn = (text: string) =>
        text
          .split('\n')
          .filter(Boolean)
          .map((line) => JSON.parse(line));
      await until(() => eventsIn(output.stdout).length >= 31 && eventsIn(quiet.text).length >= 2);
      const events = eventsIn(output.stdout);
      expect(events.filter(({ contract }) => contract !== followed.id)).toEqual([]);
      expect(events.filter(({ decision, path }) => decision === 'allow' && path === '/docs')).toHaveLength(30);
      expect(
        eventsIn(quiet.text)
          .map(({ reason }) => reason)
          .sort(),
      ).toEqual(['enough', 'out_of_scope']);
    } finally {
      child.kill();
      quiet.abort();
    }
    await until(async () => ((await site.redisClient().pubsub('CHANNELS', '*:events:*')) as string[]).length === 0);
  });
});

describe('the approval webhook', () => {
  test('a notice is signed, sent by one replica, and repeated only until it is taken or answered', async () => {
    const [taken, retried, denied] = [await ask(site, '204'), await ask(site, '307 200'), await ask(site, '500')];
    await until(() => webhook.about(denied.id).length);
    await site.operator(`/v1/contracts/${denied.id}/deny`, { json: { reason: 'no' } });
    const notices = () => site.redisClient().zrange(keys.notices(tagOf(taken.id)), 0, -1, 'WITHSCORES');
    const settled = [taken, retried]
      .map(({ id }) => accountOf(id))
      .sort()
      .flatMap((account) => [account, 'inf']);
    await until(async () => String(await notices()) === String(settled));

    expect([taken, retried].map(({ id }) => webhook.about(id).length)).toEqual([1, 2]);
    const [first, second] = webhook.about(retried.id);
    expect(second.headers['webhook-id']).toBe(first.headers['webhook-id']);
    expect(new Webhook(WEBHOOK_SECRET).verify(second.body, second.headers as any)).toMatchObject({
      type: 'contract.pending',
      data: { id: retried.id, state: 'pending', budget: { mutations: 10 } },
    });

    for (const { id } of [taken, retried])
      await site.operator(`/v1/contracts/${id}/approve`, { json: { reason: 'yes' } });
    await until(async () => (await notices()).length === 0);
  });
});
