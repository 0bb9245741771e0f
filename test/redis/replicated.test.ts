import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { NotReplicatedError } from '../../src/redis/replication.ts';
import { startCluster, startSentinel } from '../support/redis-topologies.ts';
import { until } from '../support/until.ts';
import { counterKey, failsAtOnce, openProbe } from './probe.ts';

const DURABLE = { durable: true };

const calls = async ({ admin }, command: string) =>
  Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await admin.info('commandstats'))?.[1] ?? 0);

describe('Sentinel', () => {
  let redis: Awaited<ReturnType<typeof startSentinel>>;
  let probe: Awaited<ReturnType<typeof openProbe>>;
  beforeAll(async () => {
    redis = await startSentinel({ proxied: true });
    probe = await openProbe(redis.flags);
  });
  afterAll(async () => {
    probe?.store.close();
    await redis?.stop();
  });

  test('a wrong name, password or URL form is refused at start', async () => {
    const open = (more: object) => openProbe({ ...redis.flags, ...more });
    await expect(open({ redis: redis.flags.redis.replace('/main', '/other') })).rejects.toThrow(/no sentinel knows/);
    await expect(open({ redisSentinelPassword: 'wrong' })).rejects.toThrow(/WRONGPASS/);
    await expect(open({ redis: `redis://${/@([^,]+)/.exec(redis.flags.redis)![1]}` })).rejects.toThrow(/a sentinel/);
  });

  test('sentinels that are down at start are found later, over mutual TLS', async () => {
    const secure = await startSentinel({ tls: true });
    await Promise.all(secure.sentinels.map((sentinel) => sentinel.kill()));
    const { store, count } = await openProbe(secure.flags);
    expect(await failsAtOnce(count('t'))).toBe(true);
    await secure.sentinels[2].start();
    expect(await until(() => count('t', DURABLE)).finally(() => Promise.all([store.close(), secure.stop()]))).toBe(1);
  });

  test('concurrent durable writes share their WAITs', async () => {
    const primary = await redis.primaryOf('');
    const counts = await Promise.all(Array.from({ length: 200 }, () => probe.count('shared', DURABLE)));
    expect(new Set(counts).size).toBe(200);
    expect(await calls(primary, 'wait')).toBe(2);
  });

  test('a write that replicas do not get is not acknowledged, and decisions overtake it', async () => {
    const primary = await redis.primaryOf('');
    primary.proxy.silence('replica');
    const finished: string[] = [];
    // Its first reply is lost, so the connection that waits is not the one that wrote.
    primary.proxy.loseReply(counterKey('held'));
    const durable = probe.count('held', DURABLE).catch((error) => finished.push('durable') && error);
    await until(async () => (await primary.admin.info('clients')).includes('blocked_clients:1'));
    await probe.count('held').then(() => finished.push('decision'));
    expect(await durable).toBeInstanceOf(NotReplicatedError);
    expect(finished).toEqual(['decision', 'durable']);
    primary.proxy.resume();
    expect(await probe.count('held', DURABLE)).toBe(3);
  });

  test('a primary that was replaced while it lives is left for the new one', async () => {
    const old = await redis.primaryOf('');
    const heard: string[] = [];
    probe.store.subscribe('admitd:news', (message) => heard.push(message));
    old.signal('SIGSTOP');
    const count = await until(() => probe.count('held', DURABLE));
    old.signal('SIGCONT');
    const promoted = await redis.primaryOf('');
    expect(promoted).not.toBe(old);
    expect(count).toBeGreaterThan(3);
    expect(await promoted.admin.hget(counterKey('held'), 'runs')).toBe(`${count}`);
    await until(async () => (await promoted.admin.publish('admitd:news', 'here')) && heard[0]);
  });
});

describe('Cluster', () => {
  const TAGS = ['a', 'b', 'c'];
  let redis: Awaited<ReturnType<typeof startCluster>>;
  let probe: Awaited<ReturnType<typeof openProbe>>;
  beforeAll(async () => {
    // No failover happens here unless a test asks for it.
    redis = await startCluster({ downAfterMs: 60_000 });
    probe = await openProbe(redis.flags);
  });
  afterAll(async () => {
    probe?.store.close();
    await redis?.stop();
  });

  test('one evicting primary, or a standalone URL, is refused at start', async () => {
    const node = await redis.primaryOf('a');
    await expect(openProbe({ redis: `redis://127.0.0.1:${node.port}` })).rejects.toThrow(/redis\+cluster/);
    await node.admin.config('SET', 'maxmemory-policy', 'allkeys-lfu');
    await expect(openProbe(redis.flags)).rejects.toThrow(/allkeys-lfu/);
    await node.admin.config('SET', 'maxmemory-policy', 'noeviction');
    // Durable writes have a connection of their own, which is inspected in its own time.
    for (const durable of [false, true]) await until(() => probe.drain('a', { durable }));
  });

  test('a durable write waits at the primary that owns its key', async () => {
    for (const tag of TAGS) {
      const owner = await redis.primaryOf(tag);
      const before = await calls(owner, 'wait');
      expect(await probe.count(tag, DURABLE)).toBe(1);
      expect(await calls(owner, 'wait')).toBe(before + 1);
    }
  });

  test('calls wait out a resharding, and each runs once and whole', async () => {
    await probe.count('moving');
    const source = await redis.primaryOf('moving');
    await source.admin.hset(counterKey('moving', 'drained'), 'runs', 0);
    const refusals = async () => (await source.admin.info('errorstats')).includes('TRYAGAIN');
    let waiting: Promise<number[]>;
    await redis.reshard('moving', async () => {
      // Both keys are still on this side, so Redis would let the script start.
      waiting = Promise.all([probe.drain('moving'), probe.drain('moving', DURABLE)]);
      await until(refusals);
    });
    expect((await waiting!).sort()).toEqual([1, 2]);
    expect(await redis.primaryOf('moving')).not.toBe(source);
    expect(await probe.count('moving', DURABLE)).toBe(1);
  });

  test('a dead shard fails its own tenants at once and no others, until its replica takes over', async () => {
    const dead = await redis.primaryOf('a');
    const port = Number((await dead.admin.role())[2]![0][1]);
    await dead.kill();
    await expect(probe.count('a')).rejects.toThrow(/unreachable/);
    expect(await failsAtOnce(probe.count('a'))).toBe(true);
    const late = await openProbe(redis.flags);
    expect([await probe.count('b', DURABLE), await late.count('c', DURABLE)]).toEqual([2, 2]);
    late.store.close();

    await redis.nodes.find((node) => node.port === port)!.admin.call('CLUSTER', 'FAILOVER', 'TAKEOVER');
    expect(await until(() => probe.count('a'))).toBe(2);
    await expect(probe.count('a', DURABLE)).rejects.toThrow(NotReplicatedError);
  });

  test('a cluster that is down altogether is found again, also by a replica that started meanwhile', async () => {
    await Promise.all(redis.nodes.map((node) => node.kill()));
    const late = await openProbe(redis.flags);
    expect(await failsAtOnce(late.count('b'))).toBe(true);
    await Promise.all(redis.nodes.map((node) => node.start()));
    const heard: string[] = [];
    for (const each of [probe, late]) {
      each.store.subscribe('admitd:news', () => heard.push(each === late ? 'late' : 'early'));
      for (const tag of TAGS) await until(() => each.count(tag));
    }
    await until(async () => (await late.store.client.publish('admitd:news', '')) >= 0 && new Set(heard).size === 2);
    late.store.close();
  });
});
