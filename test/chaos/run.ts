// One run: traffic, each fault in turn, and the verdict.
import { LEASE_MS } from '../../src/admission/ledger.ts';
import { keys } from '../../src/redis/keys.ts';
import { type SiteOptions, until } from '../support/index.ts';
import { isExact, isForgettable, violationsIn } from './checker.ts';
import { allHealthy, FAULTS } from './faults.ts';
import { type Fault, lasting } from './history.ts';
import { randomness } from './random.ts';
import { startTraffic, type Traffic } from './traffic.ts';
import { ORGS, startWorld, type TopologyName, tagOfOrg, type World } from './world.ts';

export interface Run {
  topology: TopologyName;
  seed: string;
  faults: string[];
  site?: Partial<SiteOptions>;
  say(line: string): void;
}

/** Compares what the steady agents ran during a fault with what they were charged. */
function audit({ history }: World, fault: Fault, before: any[], after: any[]) {
  fault.lostCharges = 0;
  for (const [index, org] of ORGS.entries()) {
    const [executed, charged, failed] = ['executed', 'charged', 'failed'].map(
      (n) => after[index][n] - before[index][n],
    );
    const steady = [...history.asks.values()].filter(
      ({ workload }) => workload.plan === 'steady' && workload.org === org,
    );
    const forgettable = steady.filter((ask) => ask.executions.some((run) => isForgettable([fault], ask, run))).length;
    fault.lostCharges += Math.max(0, executed - charged);
    // A request that failed in a fault may have been charged, but only once.
    if (executed - charged > forgettable || charged - executed > failed) {
      history.violations.push(`P2: in ${fault.name}, ${executed} ran, ${failed} failed and ${charged} were charged`);
    }
  }
}

async function suffer(world: World, traffic: Traffic, name: string, { seed, say }: Run) {
  const random = randomness(seed, 'fault', world.history.faults.length);
  const org = random.pick(ORGS);
  const [primary, before] = await Promise.all([world.redis.primaryOf(tagOfOrg(org)), traffic.balances()]);
  const fault: Fault = { ...lasting(), name, disruptive: !FAULTS[name].harmless };
  world.history.faults.push(fault);

  const afterwards = await FAULTS[name].inject({ world, random, fault, org, primary });
  await Promise.all([world.redis.settled(), allHealthy(world)]);
  await until(async () => (await world.site.metric('admitd_redis_unusable_primaries')) === 0);
  await traffic.isServed();
  if (typeof afterwards === 'function') await afterwards();
  fault.to = performance.now();

  const after = await traffic.balances();
  audit(world, fault, before, after);
  const failed = after.reduce((sum, each, index) => sum + each.failed - before[index].failed, 0);
  const lost = fault.unreplicated ? `, ${fault.lostCharges} charges lost` : '';
  say(
    `  ${name.padEnd(18)}${((fault.to - fault.from) / 1000).toFixed(1).padStart(5)} s, ${failed} steady requests failed${lost}`,
  );
}

/** A tenant's leases, with the time that each has left, and its count of them. */
async function slotsOf({ redis }: World, org: string) {
  const tag = tagOfOrg(org);
  const { admin } = await redis.primaryOf(tag);
  const scored = await admin.zrange(keys.leases(tag), '0', '-1', 'WITHSCORES');
  const account = await admin.hgetBuffer(keys.accounts(tag), 'tenant');
  const leftMs = scored.filter((_, index) => index % 2).map((score) => Number(score) - Date.now());
  return { leftMs, counted: account?.readDoubleLE(0) ?? 0 };
}

export async function slotsHeld(world: World) {
  const slots = await Promise.all(ORGS.map((org) => slotsOf(world, org)));
  return slots.reduce((sum, { leftMs, counted }) => sum + leftMs.length + counted, 0);
}

/** Waits for the traffic's last effects, and judges the whole. */
export async function verdictOn(world: World) {
  // A lapsed lease is freed by the next sweep, which may be a second away.
  await until(async () => (await slotsHeld(world)) === 0, LEASE_MS + 3000).catch(async () => {
    const left = await Promise.all(ORGS.map((org) => slotsOf(world, org)));
    const open = await world.site.metric('admitd_open_slots');
    world.history.violations.push(`P3: slots outlast their lease, ${open} in replicas: ${JSON.stringify(left)}`);
  });
  const judge = () => violationsIn(world.history, world.site.events());
  // The last events may still be on their way to the file.
  await until(() => !judge().some((line) => line.startsWith('P7')), 5000).catch(() => {});
  return judge();
}

export function describe({ history }: World) {
  const asks = [...history.asks.values()];
  const attempts = asks.flatMap(({ attempts }) => attempts);
  const counts = {
    requests: attempts.length,
    'ran at the origin': asks.flatMap(({ executions }) => executions).length,
    'keyed writes': asks.filter(({ kind }) => kind === 'keyed').length,
    aborts: attempts.filter(({ outcome }) => outcome === 'aborted').length,
    revocations: history.workloads.filter(({ revocation }) => revocation).length,
    'exact allowances': history.workloads.filter((workload) => isExact(workload, history.faults)).length,
  };
  return Object.entries(counts)
    .map(([what, count]) => `${count} ${what}`)
    .join(', ');
}

/** Resolves to the broken promises. */
export async function runChaos(run: Run): Promise<string[]> {
  const world = await startWorld(run.topology, run.site);
  try {
    const traffic = await startTraffic(world, run.seed);
    try {
      // The faults wait for one allowance to be spent in peace, so that its exactness is always tested.
      await until(() => world.history.workloads.some(({ plan, to }) => plan === 'exact' && to < Infinity), 60_000);
      for (const name of run.faults) await suffer(world, traffic, name, run);
    } catch (error) {
      world.history.violations.push(`service: no recovery from ${world.history.faults.at(-1)?.name}: ${error.stack}`);
    }
    await traffic.stop();
    const violations = await verdictOn(world);
    run.say(`  ${describe(world)}`);
    return violations;
  } finally {
    await world.stop();
  }
}
