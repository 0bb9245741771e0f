import { execFile } from 'node:child_process';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

const run = (command: string, args: string[]) => promisify(execFile)(command, args, { maxBuffer: 2 ** 24 });

/** Unpacks packages, and what they need that this machine lacks, into a folder. It takes no privileges. */
export async function unpackDebian(root: string, packages: string[]) {
  const apt = join(root, 'apt');
  for (const folder of ['lists', 'archives']) await mkdir(join(apt, folder, 'partial'), { recursive: true });
  const own = [`Dir::State::lists=${apt}/lists`, `Dir::Cache=${apt}`, 'Debug::NoLocking=1'].flatMap((o) => ['-o', o]);
  await run('apt-get', [...own, 'update']);
  const flags = ['--yes', '--download-only', '--reinstall', '--no-install-recommends'];
  await run('apt-get', [...own, 'install', ...flags, ...packages]);
  for (const file of await readdir(join(apt, 'archives'))) {
    if (file.endsWith('.deb')) await run('dpkg-deb', ['--extract', join(apt, 'archives', file), root]);
  }
  await rm(apt, { recursive: true });
}
