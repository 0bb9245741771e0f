// Each fault breaks something, and puts back only what a supervisor would: admitd must recover by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { accountOf } from '../../src/redis/ids.ts';
import { rollEnvoy } from '../support/envoy-roll.ts';
import { freePort, send, until } from '../support/index.ts';
import type { RedisNode } from '../support/redis-node.ts';
import { prepareDurableWrites } from './episodes.ts';
import type { Fault } from './history.ts';
import type { Random } from './random.ts';
import { ORGS, type TopologyName, tagOfOrg, type World } from './world.ts';

/** How far behind a healthy Redis replica is taken to be at most. It is reached through a proxy in this busy process. */
const REPLICATION_LAG_MS = 100;

interface Scene {
  world: World;
  random: Random;
  fault: Fault;
  /** The tenant to aim at, and its primary. */
  org: string;
  primary: RedisNode;
}

interface Recipe {
  /** No request may fail because of it. */
  harmless?: true;
  on?: TopologyName[];
  /** May resolve to something to do once there is service again. */
  inject(scene: Scene): Promise<unknown>;
}

/** Waits until Envoy takes every replica for healthy. */
export const allHealthy = (world: World) =>
  until(async () => {
    const { text } = await send(world.envoy.admin, '/stats?filter=^cluster.admitd.*membership_healthy$');
    return /^(.*: 3\n)+$/.test(text);
  });

async function setFor(primary: RedisNode, setting: string, value: string, usual: string, ms: number) {
  await primary.admin.config('SET', setting, value);
  await sleep(ms);
  await primary.admin.config('SET', setting, usual);
}

/** Kills the primary, and notes which writes may have gone with it. */
async function lose({ world, fault, primary }: Scene, behindSince = performance.now()) {
  const owners = await Promise.all(ORGS.map((org) => world.redis.primaryOf(tagOfOrg(org))));
  await primary.kill();
  const orgs = ORGS.filter((_, index) => owners[index] === primary);
  if (world.topology !== 'standalone') {
    fault.unreplicated = { from: behindSince - REPLICATION_LAG_MS, to: performance.now(), orgs };
  }
}

async function failOver(scene: Scene, behindSince?: number) {
  const { world, org, primary } = scene;
  await lose(scene, behindSince);
  primary.proxy.resume();
  await world.redis.primaryOf(tagOfOrg(org));
  await primary.start();
}

export const FAULTS: Record<string, Recipe> = {
  'kill-replica': {
    async inject({ world, random, fault }) {
      const replica = random.pick(world.site.replicas);
      fault.crash = true;
      await replica.kill();
      await replica.start();
    },
  },
  'kill-envoy': {
    async inject({ world }) {
      await world.envoy.kill();
      await world.envoy.start();
    },
  },
  'roll-replicas': {
    harmless: true,
    async inject({ world }) {
      for (const replica of world.site.replicas) {
        await replica.restart();
        await allHealthy(world);
      }
    },
  },
  'roll-envoy': {
    harmless: true,
    async inject({ world }) {
      world.envoy = await rollEnvoy(world.envoy, world.bootstrap);
    },
  },
  'restart-redis': {
    async inject(scene) {
      await lose(scene);
      await scene.primary.start();
    },
  },
  failover: { on: ['sentinel', 'cluster'], inject: (scene) => failOver(scene) },
  'lagging-failover': {
    on: ['sentinel', 'cluster'],
    async inject(scene) {
      const { world, org, primary } = scene;
      const writes = await prepareDurableWrites(world, org);
      await primary.admin
        .pipeline()
        .set(`{${tagOfOrg(org)}}`, '', 'PX', 1)
        .wait(1, 0)
        .exec();
      const behindSince = performance.now();
      primary.proxy.silence('replica');
      await writes.provoke();
      await failOver(scene, behindSince);
      return writes.probe;
    },
  },
  'planned-failover': {
    on: ['cluster'],
    async inject({ world, org, primary }) {
      const port = Number((await primary.admin.role())[2]![0][1]);
      await world.redis.nodes.find((node) => node.port === port)!.admin.call('CLUSTER', 'FAILOVER');
      await until(async () => (await world.redis.primaryOf(tagOfOrg(org))) !== primary);
    },
  },
  demotion: {
    on: ['standalone'],
    async inject({ primary }) {
      await primary.admin.replicaof('127.0.0.1', await freePort());
      await sleep(500);
      await primary.admin.replicaof('NO', 'ONE');
    },
  },
  resharding: {
    on: ['cluster'],
    harmless: true,
    inject: ({ world, org }) => (world.redis as any).reshard(tagOfOrg(org), () => sleep(100)),
  },
  'lost-replies': {
    harmless: true,
    async inject({ world, org, primary }) {
      // The steady agent's charges are counted one by one, so most of the losses are its.
      const steady = [...world.history.asks.values()].find(
        ({ workload }) => workload.plan === 'steady' && workload.org === org,
      );
      const account = accountOf(steady!.attempts[0].contract);
      for (let lost = 0; lost < 16; lost++) {
        await primary.proxy.loseReply([account, ':receipt:', account, 'evalsha'][lost % 4]);
        await sleep(50);
      }
    },
  },
  'script-flush': { harmless: true, inject: ({ primary }) => primary.admin.script('FLUSH') },
  'silent-socket': {
    async inject({ primary, random }) {
      primary.proxy.silence('admitd', { onlyOpen: random.pick([true, false]) });
      await sleep(2500);
      primary.proxy.resume();
    },
  },
  'full-memory': { inject: ({ primary }) => setFor(primary, 'maxmemory', '1', '0', 800) },
  eviction: { inject: ({ primary }) => setFor(primary, 'maxmemory-policy', 'allkeys-lru', 'noeviction', 1200) },
};

export const faultsOn = (topology: TopologyName) =>
  Object.keys(FAULTS).filter((name) => FAULTS[name].on?.includes(topology) ?? true);
