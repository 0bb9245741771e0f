// Each way of running Redis that admitd supports, started for real.
import slotOf from 'cluster-key-slot';
import type { RedisFlags } from '../../src/cli/redis-options.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import {
  type NodeOptions,
  PASSWORD,
  type RedisNode,
  SENTINEL_PASSWORD,
  startNode,
  writeCertificates,
} from './redis-node.ts';
import { until } from './until.ts';

export interface TopologyOptions extends Pick<NodeOptions, 'program' | 'proxied'> {
  tls?: boolean;
  settings?: string[];
  /** How long a primary may be silent before it is replaced. */
  downAfterMs?: number;
}

export interface Deployment {
  flags: RedisFlags;
  /** The same flags, as `admitd serve` reads them from its environment. */
  env: Record<string, string>;
  nodes: RedisNode[];
  /** The primary that holds a tenant's keys. */
  primaryOf(tag: string): Promise<RedisNode>;
  /** Resolves when every running replica follows a running primary, and a failover could begin. */
  settled(): Promise<unknown>;
  stop(): Promise<unknown>;
}

const times = <T>(count: number, make: (index: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, index) => make(index)));

const running = (nodes: RedisNode[]) => nodes.filter((node) => node.running);

async function prepare({ tls, program, proxied, settings = [] }: TopologyOptions) {
  const certificates = tls ? await writeCertificates() : undefined;
  const started: RedisNode[] = [];
  return {
    async start(more: (port: number) => string[] = () => [], sentinel = false) {
      const lines = (port: number) => [...(sentinel ? [] : settings), ...more(port)];
      const node = await startNode({ program, certificates, sentinel, proxied: proxied && !sentinel, settings: lines });
      started.push(node);
      return node;
    },
    describe(kind: string, seeds: RedisNode[], path = '', more = {}) {
      const hosts = seeds.map(({ port }) => `${LOOPBACK}:${port}`).join(',');
      const flags: RedisFlags = {
        redis: `redis${tls ? 's' : ''}${kind}://admitd:${encodeURIComponent(PASSWORD)}@${hosts}${path}`,
        ...(certificates && { redisCa: certificates.ca, redisCert: certificates.cert, redisKey: certificates.key }),
        ...more,
      };
      const variable = (name: string) => `ADMITD_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
      const env = Object.fromEntries(Object.entries(flags).map(([name, value]) => [variable(name), `${value}`]));
      return { flags, env, stop: () => Promise.all(started.map((node) => node.dispose())) };
    },
  };
}

/** Whether each of the running nodes is a primary or has caught up with one, and how many are primaries. */
async function replicating(nodes: RedisNode[], primaries: number) {
  const infos = await Promise.all(running(nodes).map(({ admin }) => admin.info('replication')));
  const count = (pattern: RegExp) => infos.join('').match(pattern)?.length ?? 0;
  const replicas = infos.length - primaries;
  // A replica is sent nothing after its first copy until it has acknowledged that.
  const following = count(/state=online,offset=[1-9]/g) === replicas && count(/master_link_status:up/g) === replicas;
  return count(/role:master/g) === primaries && following;
}

/** A write on each primary, so that replicas have something to acknowledge. */
const nudge = (primaries: RedisNode[], key: (node: RedisNode) => string = () => 'nudge') =>
  Promise.all(primaries.map((node) => node.admin.set(key(node), '', 'PX', 1)));

export async function startStandalone(options: TopologyOptions = {}): Promise<Deployment> {
  const { start, describe } = await prepare(options);
  const node = await start();
  return { ...describe('', [node]), nodes: [node], primaryOf: async () => node, settled: async () => {} };
}

/** A primary, two replicas and three sentinels. */
export async function startSentinel(options: TopologyOptions = {}) {
  const { start, describe } = await prepare(options);
  const first = await start();
  const nodes = [first, ...(await times(2, () => start(() => [`replicaof ${LOOPBACK} ${first.port}`])))];
  const sentinels = await times(3, async () => {
    const watching = () => [
      `sentinel monitor main ${LOOPBACK} ${first.port} 2`,
      `sentinel down-after-milliseconds main ${options.downAfterMs ?? 1500}`,
      'sentinel failover-timeout main 3000',
      'sentinel parallel-syncs main 2',
    ];
    const sentinel = await start(watching, true);
    // By default sentinels take ten seconds to notice things, and stand down for thirty if the machine is busy.
    const pace = ['info-period', 200, 'ping-period', 200, 'publish-period', 200, 'ask-period', 200];
    await sentinel.admin.call('SENTINEL', 'DEBUG', ...pace, 'tilt-trigger', 60_000);
    return sentinel;
  });

  const primaryOf = (_tag?: string) =>
    until(async () => {
      const named = sentinels.map(({ admin }) => admin.call('SENTINEL', 'get-master-addr-by-name', 'main'));
      const ports = (await Promise.all(named)).map((address) => Number((address as string[])[1]));
      const node = nodes.find(({ port }) => ports.every((other) => other === port));
      return (await node?.isPrimary()) && node;
    }, 40_000);
  const isWatching = async ({ admin }: RedisNode) => {
    const [primary, replicas] = await Promise.all(
      ['master', 'replicas'].map((what) => admin.call('SENTINEL', what, 'main')),
    );
    const healthy = `${replicas}`.match(/flags,slave,.*?master-link-status,ok/g)?.length;
    return /flags,master,link.*num-other-sentinels,2/.test(`${primary}`) && healthy === running(nodes).length - 1;
  };
  const settled = () =>
    until(async () => {
      await nudge([await primaryOf()]);
      return (await replicating(nodes, 1)) && (await Promise.all(sentinels.map(isWatching))).every(Boolean);
    }, 40_000);
  await settled();
  const credentials = { redisSentinelUser: 'admitd-sentinel', redisSentinelPassword: SENTINEL_PASSWORD };
  return { ...describe('+sentinel', sentinels, '/main', credentials), nodes, sentinels, primaryOf, settled };
}

const SHARDS = 3;

/** Three primaries with a replica each. */
export async function startCluster(options: TopologyOptions = {}) {
  const { start, describe } = await prepare(options);
  const busPorts = await times(2 * SHARDS, freePort);
  const nodes = await times(2 * SHARDS, (index) =>
    start((port) => [
      'cluster-enabled yes',
      `cluster-port ${busPorts[index]}`,
      `cluster-announce-ip ${LOOPBACK}`,
      `cluster-announce-${options.tls ? 'tls-' : ''}port ${port}`,
      `cluster-node-timeout ${options.downAfterMs ?? 1500}`,
      'cluster-require-full-coverage no',
      'cluster-allow-replica-migration no',
    ]),
  );
  const cluster = (node: RedisNode, ...args: (string | number)[]) => node.admin.call('CLUSTER', ...args);
  const ids = new Map(await Promise.all(nodes.map(async (node) => [node, `${await cluster(node, 'MYID')}`] as const)));
  await times(nodes.length, async (index) => {
    const node = nodes[index];
    await cluster(node, 'SET-CONFIG-EPOCH', index + 1);
    const edge = (shard: number) => Math.floor((shard * 16_384) / SHARDS);
    if (index < SHARDS) await cluster(node, 'ADDSLOTSRANGE', edge(index), edge(index + 1) - 1);
  });
  await times(nodes.length, async (index) => {
    await times(index, (other) => cluster(nodes[index], 'MEET', LOOPBACK, nodes[other].port, busPorts[other]));
    if (index >= SHARDS) await until(() => cluster(nodes[index], 'REPLICATE', ids.get(nodes[index - SHARDS])!));
  });

  /** The owner of a slot, if every running node names the same one. */
  async function ownerOf(slot: number) {
    const maps = (await Promise.all(running(nodes).map((node) => cluster(node, 'SLOTS')))) as any[][];
    const owners = maps.map((ranges) => ranges.find(([from, to]) => from <= slot && slot <= to)?.[2][2]);
    return running(nodes).find((node) => owners.every((id) => id === ids.get(node)));
  }
  const primaryOf = (tag: string) => until(() => ownerOf(slotOf(tag)), 40_000);
  const settled = () =>
    until(async () => {
      // These tags fall in one third of the slots each.
      for (const tag of ['b', 'c', 'a']) await nudge([await primaryOf(tag)], () => tag);
      const views = await Promise.all(running(nodes).map((node) => cluster(node, 'NODES')));
      const agreed = views.every((view) => `${view}`.match(/[ ,]slave /g)?.length === running(nodes).length - SHARDS);
      return agreed && (await replicating(nodes, SHARDS));
    }, 40_000);
  await settled();

  /** Moves a tenant's slot to another primary. `midway` runs once the move has been announced. */
  async function reshard(tag: string, midway: () => Promise<unknown> = async () => {}) {
    const slot = slotOf(tag);
    const source = await primaryOf(tag);
    const others = await Promise.all(['a', 'b', 'c'].map(primaryOf));
    const target = others.find((node) => node !== source)!;
    await cluster(target, 'SETSLOT', slot, 'IMPORTING', ids.get(source)!);
    await cluster(source, 'SETSLOT', slot, 'MIGRATING', ids.get(target)!);
    await midway();
    // The first few go one by one, so that the tenant's keys are split between the nodes for a while.
    for (let count = 1; ; count *= 2) {
      const keys = (await cluster(source, 'GETKEYSINSLOT', slot, count)) as string[];
      if (keys.length === 0) break;
      await source.admin.call('MIGRATE', LOOPBACK, target.admin.options.port!, '', 0, 5000, 'KEYS', ...keys);
    }
    for (const node of [target, source]) await cluster(node, 'SETSLOT', slot, 'NODE', ids.get(target)!);
  }

  return { ...describe('+cluster', nodes.slice(0, 3)), nodes, primaryOf, settled, reshard } satisfies Deployment & {
    reshard: unknown;
  };
}
