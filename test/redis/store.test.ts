import { inspect } from 'node:util';
import { describe, expect, type TestContext, test } from 'vitest';
import { NotReplicatedError } from '../../src/redis/replication.ts';
import { PASSWORD, writeCertificates } from '../support/redis-node.ts';
import { startStandalone, type TopologyOptions } from '../support/redis-topologies.ts';
import { until } from '../support/until.ts';
import { counterKey, failsAtOnce, openProbe } from './probe.ts';

async function server({ onTestFinished }: TestContext, options?: TopologyOptions) {
  const deployment = await startStandalone(options);
  onTestFinished(async () => void (await deployment.stop()));
  const [node] = deployment.nodes;
  async function open(more = {}, lines?: string[]) {
    const probe = await openProbe({ ...deployment.flags, ...more }, lines);
    onTestFinished(() => probe.store.close());
    return probe;
  }
  return { node, open, url: deployment.flags.redis, runs: () => node.admin.hget(counterKey('t'), 'runs') };
}

describe('a standalone Redis', () => {
  test('is refused at start when it may evict keys', async (context) => {
    const { open } = await server(context, { settings: ['maxmemory-policy volatile-lru'] });
    await expect(open()).rejects.toThrow(/maxmemory-policy is volatile-lru.*noeviction/);
  });

  test('is refused at start when the URL does not fit it, and the password appears nowhere', async (context) => {
    const { open, url } = await server(context);
    const lines: string[] = [];
    const refusalOf = (flags: object) => open(flags, lines).catch((error) => inspect(error, { depth: 9 }));
    const cluster = url.replace('redis:', 'redis+cluster:');
    const refusals = await Promise.all(
      [{ redisPassword: 'hunter2' }, { redis: cluster, redisPassword: 'hunter2' }, { redis: cluster }].map(refusalOf),
    );
    expect(refusals).toEqual(
      [/WRONGPASS/, /WRONGPASS/, /not part of a cluster/].map((re) => expect.stringMatching(re)),
    );
    expect(await refusalOf({ redis: `${url}/99` })).toMatch(/no database/);
    for (const password of ['hunter2', PASSWORD]) expect([...refusals, ...lines].join()).not.toContain(password);
    expect(await (await open({ redis: `${url}/2`, redisPassword: `${PASSWORD}\n` })).count('t')).toBe(1);
  });

  test('is trusted only with the right authority and name, and gets the client certificate', async (context) => {
    const { open, url } = await server(context, { tls: true });
    const stranger = await writeCertificates();
    const wrong = [
      [{ redisCa: stranger.ca }, /certificate/],
      [{ redisServerName: 'other.example' }, /other\.example/],
      [{ redisCert: undefined, redisKey: undefined }, /unreachable/],
      [{ redis: url.replace('rediss', 'redis'), redisCa: '', redisCert: '', redisKey: '' }, /unreachable/],
    ] as const;
    for (const [flags, cause] of wrong) await expect((await open(flags)).count('t')).rejects.toThrow(cause);
    await expect(open({ redisKey: stranger.key })).rejects.toThrow(/not a usable pair/);
    expect(await (await open({ redisServerName: 'localhost' })).count('t')).toBe(1);
  });

  test('that is down at start fails calls at once, and is checked when it comes and when it changes', async (context) => {
    const { node, open, runs } = await server(context, { settings: ['maxmemory-policy allkeys-lru'] });
    await node.kill();
    const probe = await open();
    expect(await failsAtOnce(probe.count('t'))).toBe(true);

    await node.start();
    await until(() => probe.logged().includes('allkeys-lru'));
    await expect(probe.count('t')).rejects.toThrow(/may evict keys/);
    await node.admin.config('SET', 'maxmemory-policy', 'noeviction');
    await until(() => probe.store.connected);
    expect(await runs()).toBeNull();
    expect(await probe.count('t')).toBe(1);

    await node.admin.config('SET', 'maxmemory-policy', 'volatile-ttl');
    await until(() => !probe.store.connected);
    expect(await probe.registry.metrics()).toContain('admitd_redis_unusable_primaries 1');
  });

  test('that dies fails calls at once, runs none of them later, and is listened to again', async (context) => {
    const { node, open, runs } = await server(context);
    const probe = await open();
    const heard: string[] = [];
    probe.store.subscribe('admitd:news', (message) => heard.push(message));
    await node.kill();
    await expect(probe.count('t')).rejects.toThrow(/unreachable/);
    expect(await failsAtOnce(probe.count('t'))).toBe(true);
    await node.start();
    await until(async () => probe.store.connected && (await node.admin.publish('admitd:news', 'back')) && heard[0]);
    expect(await runs()).toBeNull();
  });

  test('runs a script once when its reply is lost, and again after SCRIPT FLUSH', async (context) => {
    const { node, open, runs } = await server(context, { proxied: true });
    const probe = await open();
    const lost = node.proxy.loseReply(counterKey('t'));
    expect(await probe.count('t')).toBe(1);
    await lost;
    expect(await runs()).toBe('1');
    await node.admin.script('FLUSH');
    expect(await probe.count('t')).toBe(2);
  });

  test('whose sockets go silent gets new ones, and does not run what the old ones deliver late', async (context) => {
    const { node, open, runs } = await server(context, { proxied: true });
    const probe = await open();
    const heard: string[] = [];
    probe.store.subscribe('admitd:news', (message) => heard.push(message));
    await probe.count('t');
    const scriptCalls = async () => /cmdstat_evalsha:calls=(\d+)/.exec(await node.admin.info('commandstats'))?.[1];

    node.proxy.silence('admitd', { onlyOpen: true });
    await expect(probe.count('t')).rejects.toThrow(/timed out|in time/);
    await until(async () => (await node.admin.publish('admitd:news', 'back')) && heard[0]);
    await until(() => probe.count('other'));
    const before = await scriptCalls();
    node.proxy.resume();
    await until(async () => (await scriptCalls()) !== before);
    expect(await runs()).toBe('1');
  });

  test('that refused a script on its second sending does not run the first when it arrives', async (context) => {
    const { node, open, runs } = await server(context, { proxied: true });
    const probe = await open();
    const scriptCalls = async () => /cmdstat_eval:calls=(\d+)/.exec(await node.admin.info('commandstats'))?.[1];
    node.proxy.silence('admitd', { onlyOpen: true });
    const answer = probe.gate('t');
    probe.store.client.disconnect(true);
    expect(await answer).toBe('shut');

    await node.admin.hset(counterKey('t'), 'open', 1);
    node.proxy.resume();
    await until(async () => (await scriptCalls()) === '2');
    expect(await runs()).toBeNull();
  });

  test('that is demoted is not written to, even if it would allow that, until it is promoted', async (context) => {
    const [{ node, open }, other] = await Promise.all([server(context), server(context)]);
    const probe = await open();
    await node.admin.replicaof('127.0.0.1', other.node.port);
    await expect(probe.count('t')).rejects.toThrow(/needs the primary/);
    await node.admin.config('SET', 'replica-read-only', 'no');
    await expect(probe.count('t')).rejects.toThrow(/needs the primary/);
    await node.admin.replicaof('NO', 'ONE');
    expect(await until(() => probe.count('t'))).toBe(1);
  });

  test('needs no replica unless told to, and then reports a short count with what was written', async (context) => {
    const { open } = await server(context);
    expect(await (await open()).count('t', { durable: true })).toBe(1);
    const probe = await open({ redisReplicas: 1 });
    const error = await probe.count('t', { durable: true }).catch((error) => error);
    expect(error).toBeInstanceOf(NotReplicatedError);
    expect([error.message, `${error.result}`]).toEqual([expect.stringContaining('0 of the 1 required'), '2']);
    expect(await probe.count('t', { durable: (result) => `${result}` !== '3' })).toBe(3);
    expect(await probe.registry.metrics()).toContain('admitd_redis_unreplicated_total 1');
  });
});
