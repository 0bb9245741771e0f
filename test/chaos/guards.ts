// Tests the checker: each guard is cut out of a copy of the built product, and the run must then break its promise.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { type Run, runChaos } from './run.ts';
import type { TopologyName } from './world.ts';

interface Guard {
  breaks: string[];
  /** A file under dist/, the guard's text, and what takes its place. */
  cut: [file: string, text: string | RegExp, replacement: string];
  faults?: string[];
  topology?: TopologyName;
}

export const GUARDS: Record<string, Guard> = {
  'fail-closed': {
    breaks: ['P1'],
    cut: ['admission/decider.js', 'outcome = UNAVAILABLE', 'outcome = plainPass(request)'],
    faults: ['full-memory'],
  },
  allowance: { breaks: ['P2'], cut: ['admission/accounts.lua', 'cost > requestsLeft', 'cost > requestsLeft + 1'] },
  receipt: { breaks: ['P2'], cut: ['redis/once.lua', 'if earlier then', 'if false then'], faults: ['lost-replies'] },
  'in-flight': { breaks: ['P3'], cut: ['admission/leases.lua', '>= account[MAX_OPEN]', '> account[MAX_OPEN]'] },
  cut: { breaks: ['P4'], cut: ['admission/tenancy.js', 'this.#holder.cut(refusal)', 'void 0'] },
  wait: {
    breaks: ['P4', 'P6'],
    cut: ['redis/replication.js', 'confirmed >= this.#required', 'true'],
    faults: ['lagging-failover'],
    topology: 'sentinel',
  },
  draw: {
    breaks: ['P5'],
    cut: [
      'admission/accounts.lua',
      /(?<=local function remainingOf.*\n.*\n {2}for place = )1/,
      'math.min(ROOT, #chain)',
    ],
  },
  replay: { breaks: ['P6'], cut: ['idempotency/claim.lua', "outcome = 'done'", "outcome = 'claimed'"] },
  event: { breaks: ['P7'], cut: ['admission/decider.js', 'recorder.refused(outcome, facts)', 'void 0'] },
};

/** A script that runs the copy, and ignores the real entry point that follows it on the command line. */
function buildWithout({ cut: [file, text, replacement] }: Guard) {
  const folder = scratchFolder();
  cpSync('dist', join(folder, 'dist'), { recursive: true });
  cpSync('package.json', join(folder, 'package.json'));
  for (const shared of ['node_modules', 'proto']) symlinkSync(resolve(shared), join(folder, shared));
  const source = readFileSync(join('dist', file), 'utf8');
  const mutated = source.replace(text, replacement);
  if (mutated === source) throw new Error(`dist/${file} no longer has ${text}`);
  writeFileSync(join(folder, 'dist', file), mutated);
  writeFileSync(join(folder, 'run.js'), "process.argv.splice(2, 1);\nawait import('./dist/cli/main.js');\n");
  return join(folder, 'run.js');
}

/** Resolves to the broken promises that the checker missed. */
export async function runWithout(name: string, { seed, say }: Pick<Run, 'seed' | 'say'>) {
  const guard = GUARDS[name];
  const { topology = 'standalone', faults = [] } = guard;
  const found = await runChaos({ topology, seed, faults, site: { nodeArgs: [buildWithout(guard)] }, say: () => {} });
  return guard.breaks.flatMap((promise) => {
    const caught = found.find((line) => line.split(':')[0].includes(promise));
    if (caught) say(`  caught ${caught}`);
    return caught ? [] : [`without the guard "${name}" the checker found no breach of ${promise}`];
  });
}
