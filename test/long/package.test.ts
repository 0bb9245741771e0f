// The package as users get it, installed far from the checkout.
import { cpSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { runProgram } from '../support/command.ts';
import { startDev } from '../support/dev.ts';
import { send } from '../support/index.ts';

async function npm(args: string[], cwd?: string) {
  const { code, stderr } = await runProgram('npm', args, { cwd });
  expect(code, stderr).toBe(0);
}

/** Packs a copy of the checkout: packing builds `dist/` anew, and other tests are running from this one's. */
async function tarball() {
  const [copy, folder] = [scratchFolder(), scratchFolder()];
  for (const name of readdirSync('.').filter((name) => !/^(\.|dist$|node_modules$)/.test(name))) {
    cpSync(name, join(copy, name), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  await npm(['pack', '--pack-destination', folder], copy);
  return join(folder, readdirSync(folder)[0]);
}

const cache = scratchFolder();

test.each([
  ['npm pack', tarball],
  ['a git URL', () => `git+${pathToFileURL(process.cwd())}`],
])('the package from %s runs the demo, serves the console and exports the client', async (_, source) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'package.json'), '{}');
  await npm(['install', '--no-audit', '--no-fund', '--prefer-offline', await source()], cwd);

  const main = join(cwd, 'node_modules/.bin/admitd');
  const { child, output, exited } = await startDev(['--demo'], { main, cwd, env: { XDG_CACHE_HOME: cache } });
  expect(output.stdout).toContain('403 contract_revoked');
  const page = await send(/Console +(\S+)\/#/.exec(output.stdout)![1], '/');
  expect(page).toMatchObject({ status: 200, text: expect.stringContaining('<script') });
  child.kill('SIGINT');
  expect(await exited).toBe(0);

  const client = await runProgram(
    process.execPath,
    ['-e', "import('admitd/client').then((m) => console.log(typeof m.createClient))"],
    { cwd },
  );
  expect(client.stdout).toBe('function\n');
});
