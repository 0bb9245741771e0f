import { accessSync, constants } from 'node:fs';
import { join, resolve } from 'node:path';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { type PeerPaths, type Scenario, scoped } from './context.ts';
import { describeMachine } from './machine.ts';
import { type Result, renderTable, renderTargets } from './report.ts';
import { apis } from './scenarios/apis.ts';
import { check } from './scenarios/check.ts';
import { cli } from './scenarios/cli.ts';
import { client } from './scenarios/client.ts';
import { consolePage } from './scenarios/console.ts';
import { decisions } from './scenarios/decisions.ts';
import { edge } from './scenarios/edge.ts';
import { idempotency } from './scenarios/idempotency.ts';
import { mcp } from './scenarios/mcp.ts';
import { refusals } from './scenarios/refusals.ts';
import { revocation } from './scenarios/revocation.ts';
import { routes } from './scenarios/routes.ts';
import { scale } from './scenarios/scale.ts';
import { streams } from './scenarios/streams.ts';
import { FULL, QUICK } from './settings.ts';

const SCENARIOS: readonly Scenario[] = [
  check,
  edge,
  refusals,
  decisions,
  scale,
  streams,
  revocation,
  idempotency,
  mcp,
  apis,
  routes,
  client,
  cli,
  consolePage,
];

interface Flags extends PeerPaths {
  readonly quick?: boolean;
  readonly runs?: number;
  readonly json?: boolean;
  readonly profile?: string;
}

/** npm runs a script in the package's folder, wherever it was called from. */
const typedPath = (path: string): string => resolve(process.env.INIT_CWD ?? '.', path);

function binary(path: string): string {
  try {
    accessSync(typedPath(path), constants.X_OK);
  } catch {
    throw new InvalidArgumentError('There is no program at this path.');
  }
  return typedPath(path);
}

function count(text: string): number {
  if (!/^[1-9]\d?$/.test(text)) throw new InvalidArgumentError('Give a number from 1 to 99.');
  return Number(text);
}

async function bench(names: readonly string[], { quick, runs, json, profile, ...peers }: Flags): Promise<void> {
  if (process.platform !== 'linux') program.error('error: the benchmark reads /proc, so it needs Linux');
  if (peers.opa && !peers.ratelimit) program.error('error: peer A needs --ratelimit as well as --opa');
  const base = quick ? QUICK : FULL;
  const settings = { ...base, runs: runs ?? base.runs };
  const machine = await describeMachine();
  // With --json the tables still show progress, out of the document's way.
  const show = json ? console.error : console.log;
  show(`${Object.values(machine).join('; ')}\n`);

  const results: Record<string, (Result & { elapsedS: number }) | { error: string }> = {};
  for (const { name, run } of SCENARIOS.filter((scenario) => names.length === 0 || names.includes(scenario.name))) {
    const start = performance.now();
    try {
      const result = await scoped({ settings, peers, profileFolder: profile && join(profile, name) }, run);
      results[name] = { ...result, elapsedS: Math.round((performance.now() - start) / 1000) };
      for (const table of result.tables) show(renderTable(table));
    } catch (error) {
      results[name] = { error: (error as Error).message };
      console.error(`The scenario ${name} failed: ${(error as Error).message}\n`);
      process.exitCode = 1;
    }
  }

  const targets = Object.values(results).flatMap((result) => ('error' in result ? [] : (result.targets ?? [])));
  // A quick run's cold figures would miss them all.
  if (targets.length > 0 && !quick) show(renderTargets(targets));
  if (json) console.log(JSON.stringify({ machine, settings, results }, undefined, 2));
}

const program = new Command('npm run bench --')
  .description('Measures admitd. A wrong answer fails the run; a missed target does not.')
  .addArgument(new Argument('[scenario...]', 'all of them if none is named').choices(SCENARIOS.map(({ name }) => name)))
  .option('--quick', 'one short run of each, at small sizes: proves that it works, and measures little')
  .option('--runs <count>', `runs of each row (default: ${FULL.runs})`, count)
  .option('--json', 'print JSON, and the tables on stderr')
  .option('--profile <folder>', 'save a CPU profile of admitd under the load of each row', typedPath)
  .option('--opa <binary>', 'opa-envoy-plugin, for peer A', binary)
  .option('--ratelimit <binary>', 'envoyproxy/ratelimit, for peers A and B', binary)
  .option('--limitador <binary>', "Limitador's server, for peer B", binary)
  .addHelpText('after', `\nScenarios:\n${SCENARIOS.map((s) => `  ${s.name.padEnd(12)} ${s.summary}`).join('\n')}`)
  .action(bench);

await program.parseAsync();
