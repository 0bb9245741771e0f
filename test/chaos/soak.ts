// Mixed traffic for a long time, after which everything must be as it was before.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { keys as names } from '../../src/redis/keys.ts';
import { until } from '../support/index.ts';
import { allHealthy } from './faults.ts';
import { describe, slotsHeld, verdictOn } from './run.ts';
import { startTraffic } from './traffic.ts';
import { ORGS, policyFor, startWorld, type TopologyName, tagOfOrg, type World } from './world.ts';

const KEPT_S = 15;
const KEPT_CONTRACTS = 60;

/** What is kept for a day by default is kept for seconds, so that a soak sees it go. */
const period = { requests: `100000000/${KEPT_S}s`, mutations: `100000000/${KEPT_S}s` };
const POLICY = {
  ...policyFor(`${KEPT_S}s`),
  idempotency: { retention: `${KEPT_S}s` },
  limits: { workload: period, subject: period, tenant: { ...period, contracts: KEPT_CONTRACTS } },
};

/** Capped by length or kept for a fixed time, on purpose: the audit streams, and usage by the minute. */
const BOUNDED = /:audit$|\{usage\}/;

/** How far above its first reading each may end. Compiled code and a tenant's last retired contracts vary a little. */
const SLACK = {
  'heap MiB': 12,
  'open files': 6,
  'handles and timers': 12,
  'Redis keys': 3,
  'Redis elements': 300,
  slots: 0,
};

function collectOnSignal() {
  const file = join(scratchFolder(), 'collect.cjs');
  writeFileSync(file, "process.on('SIGUSR2', () => { gc(); gc(); console.error('collected'); });");
  return ['--expose-gc', '--require', file];
}

async function redisContents({ redis }: World) {
  const counters = { hash: 'HLEN', zset: 'ZCARD', set: 'SCARD', stream: 'XLEN', list: 'LLEN' };
  let [keys, elements] = [0, 0];
  for (const node of redis.nodes) {
    for (const key of (await node.isPrimary()) ? await node.admin.keys('*') : []) {
      if (BOUNDED.test(key)) continue;
      const counter = counters[await node.admin.type(key)];
      keys++;
      elements += counter ? Number(await node.admin.call(counter, key)) : 1;
    }
  }
  return { 'Redis keys': keys, 'Redis elements': elements };
}

/** Lasts until each tenant has as many contracts on record as it keeps. */
async function warmUp({ redis }: World) {
  for (const tag of ORGS.map(tagOfOrg)) {
    const { admin } = await redis.primaryOf(tag);
    await until(async () => (await admin.zcard(names.created(tag))) >= KEPT_CONTRACTS, 300_000);
  }
}

/** Lets all that is kept for a while run out, and reads what is left. Figures are summed over the replicas. */
async function atRest(world: World): Promise<Record<keyof typeof SLACK, number>> {
  const { site } = world;
  await sleep((KEPT_S + 5) * 1000);
  // Verified tokens are cached until they expire, or until the site's name changes.
  for (const policy of [{ ...POLICY, site: 'https://elsewhere.test' }, POLICY]) {
    const reloads = () => site.metric('admitd_policy_reloads_total', { result: 'loaded' });
    const before = await reloads();
    site.writePolicy(policy);
    await until(async () => (await reloads()) >= before + site.replicas.length);
  }
  // This closes the connections that Envoy keeps for reuse.
  await world.envoy.restart();
  await allHealthy(world);
  for (const replica of site.replicas) {
    const collections = () => replica.output.split('collected').length;
    const before = collections();
    replica.signal('SIGUSR2');
    await until(() => collections() > before);
  }
  return {
    'heap MiB': Math.round((await site.metric('nodejs_heap_size_used_bytes')) / 2 ** 20),
    'open files': await site.metric('process_open_fds'),
    'handles and timers': await site.metric('nodejs_active_resources_total'),
    ...(await redisContents(world)),
    slots: (await slotsHeld(world)) + (await site.metric('admitd_open_slots')),
  };
}

export async function runSoak(topology: TopologyName, soakMs: number, seed: string, say: (line: string) => void) {
  const world = await startWorld(topology, { policy: POLICY, nodeArgs: collectOnSignal() });
  try {
    const readings: Awaited<ReturnType<typeof atRest>>[] = [];
    for (const [round, keepOn] of [() => warmUp(world), () => sleep(soakMs)].entries()) {
      const traffic = await startTraffic(world, `${seed}-${round}`, round * 1_000_000);
      await keepOn();
      await traffic.stop();
      readings.push(await atRest(world));
    }
    const [before, after] = readings;
    say(`  ${describe(world)}`);
    for (const name in SLACK) say(`  ${name.padEnd(20)}${`${before[name]}`.padStart(6)} before, ${after[name]} after`);
    const leaks = Object.keys(SLACK).filter((name) => after[name] > before[name] + SLACK[name]);
    return [...(await verdictOn(world)), ...leaks.map((name) => `leak: ${name}`)];
  } finally {
    await world.stop();
  }
}
