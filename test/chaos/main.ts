// `npm run chaos`. See docs/testing.md.
import { randomBytes } from 'node:crypto';
import { Command, Option } from 'commander';
import { wholeNumber } from '../../src/cli/flags.ts';
import { duration } from '../../src/policy/units.ts';
import { FAULTS, faultsOn } from './faults.ts';
import { GUARDS, runWithout } from './guards.ts';
import { runFlood, runOverload } from './overload.ts';
import { randomness } from './random.ts';
import { runChaos } from './run.ts';
import { runSoak } from './soak.ts';
import { TOPOLOGIES, type TopologyName } from './world.ts';

const SHOWN = 20;

const command = new Command('npm run chaos --')
  .option('--seed <text>', "decides the agents' choices and the order of the faults", randomBytes(4).toString('hex'))
  .addOption(new Option('--topology <name...>', 'of Redis (default: each)').choices(Object.keys(TOPOLOGIES)))
  .addOption(new Option('--fault <name...>', 'only these (default: all)').choices(Object.keys(FAULTS)))
  .option('--rounds <count>', 'how often to inject each fault', wholeNumber(1, 1000), 1)
  .addOption(new Option('--guards [name...]', 'test the checker, by removing guards').choices(Object.keys(GUARDS)))
  .option('--overload', 'offer far more than a replica can decide, and then flood it with refused requests')
  .option('--soak <duration>', 'run without faults for this long, and look for leaks');
const flags = command.parse().opts();
const { seed } = flags;
const say = console.log;

const runs: [title: string, run: () => Promise<string[]>][] = [];
if (flags.guards) {
  for (const name of flags.guards === true ? Object.keys(GUARDS) : flags.guards) {
    runs.push([`without the guard "${name}"`, () => runWithout(name, { seed, say })]);
  }
} else if (flags.overload) {
  runs.push(
    ['overload, with the defaults', () => runOverload(say, false)],
    ['overload of a slowed replica', () => runOverload(say, true)],
    ['a flood of refused requests', () => runFlood(say)],
  );
} else if (flags.soak) {
  const { data: soakMs, error } = duration.safeParse(flags.soak);
  if (error) command.error(`error: --soak ${error.issues[0].message}`);
  runs.push([`a soak of ${flags.soak}`, () => runSoak(flags.topology?.[0] ?? 'standalone', soakMs!, seed, say)]);
} else {
  for (const topology of (flags.topology ?? Object.keys(TOPOLOGIES)) as TopologyName[]) {
    const chosen = faultsOn(topology).filter((name) => flags.fault?.includes(name) ?? true);
    const random = randomness(seed, topology);
    const faults = Array.from({ length: flags.rounds }, () => random.shuffle(chosen)).flat();
    if (faults.length > 0) runs.push([topology, () => runChaos({ topology, seed, faults, say })]);
  }
  if (runs.length === 0) command.error('error: none of those faults applies to that topology');
}

for (const [title, run] of runs) {
  say(`${title}, seed ${seed}`);
  const failures = await run();
  for (const line of failures.slice(0, SHOWN)) say(`  FAILED ${line}`);
  say(failures.length > 0 ? `  ${failures.length} failures` : '  passed');
  if (failures.length > 0) process.exitCode = 1;
}
