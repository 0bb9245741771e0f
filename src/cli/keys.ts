import { Argument, Command } from 'commander';
import type { KeyFile } from '../identity/key-file.ts';

/** Longer than Kubernetes takes to bring a changed Secret to every pod. */
const SPREAD_MS = 10 * 60_000;
/** Tokens last minutes, but a child's assertion lasts as long as its contract can. */
const DEFAULT_RETIREMENT = '7d';

interface Flags {
  readonly force?: boolean;
  readonly json?: boolean;
}

const fileArgument = (): Argument =>
  new Argument('[file]', 'the key file').default(
    process.env.ADMITD_SIGNING_KEYS || 'signing-keys.json',
    '$ADMITD_SIGNING_KEYS, or signing-keys.json',
  );

const ageMs = (key: { since: string }): number => Date.now() - Date.parse(key.since);

function report(file: string, content: KeyFile, { json }: Flags): void {
  const keys = content.keys.map(({ kid, status, since }) => ({ kid, status, since }));
  const lines = keys.map(({ kid, status, since }) => `  ${kid}  ${status.padEnd(8)}  since ${since}`);
  console.log(json ? JSON.stringify({ file, keys }) : [file, ...lines].join('\n'));
}

const generate = new Command('generate')
  .description('write a new key file, readable by its owner only; "-" prints it instead')
  .addArgument(fileArgument())
  .option('--force', 'replace an existing file, which voids every token and child assertion')
  .action(async (file: string, flags: Flags) => {
    const { generateSigningKeys, createKeyFile, replaceKeyFile } = await import('../identity/key-file.ts');
    const content = generateSigningKeys();
    if (file === '-') return console.log(JSON.stringify(content));
    await (flags.force ? replaceKeyFile : createKeyFile)(file, content);
    report(file, content, flags);
  });

const rotate = new Command('rotate')
  .description('start signing with the next key, and make a new next key')
  .addArgument(fileArgument())
  .option('--force', 'rotate although the last change may not have reached every replica')
  .action(async (file: string, flags: Flags) => {
    const { readKeyFile, replaceKeyFile, rotateSigningKeys } = await import('../identity/key-file.ts');
    const before = await readKeyFile(file);
    const next = before.keys.find((key) => key.status === 'next');
    const active = before.keys.find((key) => key.status === 'active');
    // Keys that were generated together have never been apart, so no replica has one without the other.
    const isFirst = before.keys.length === 2 && next?.since === active?.since;
    if (next && !isFirst && ageMs(next) < SPREAD_MS && !flags.force) {
      throw new Error(
        `the next key in ${file} is under ${SPREAD_MS / 60_000} minutes old, and a replica that lacks it would refuse ` +
          'its tokens: wait, or pass --force if every replica has this file',
      );
    }
    const content = rotateSigningKeys(before);
    await replaceKeyFile(file, content);
    report(file, content, flags);
  });

const retire = new Command('retire')
  .description('remove the keys that stopped signing long ago')
  .addArgument(fileArgument())
  .option('--older-than <duration>', 'at least the longest max_lifetime of any offer', DEFAULT_RETIREMENT)
  .action(async (file: string, flags: Flags & { olderThan: string }) => {
    const { readKeyFile, replaceKeyFile } = await import('../identity/key-file.ts');
    const { durationOf } = await import('./durations.ts');
    const limitMs = durationOf('--older-than', flags.olderThan);
    const { keys } = await readKeyFile(file);
    const content = { keys: keys.filter((key) => key.status !== 'previous' || ageMs(key) < limitMs) };
    if (content.keys.length < keys.length) await replaceKeyFile(file, content);
    report(file, content, flags);
  });

const list = new Command('list')
  .description('show each key and its status, and nothing secret')
  .addArgument(fileArgument())
  .action(async (file: string, flags: Flags) => {
    const { readKeyFile } = await import('../identity/key-file.ts');
    report(file, await readKeyFile(file), flags);
  });

export const keysCommand = new Command('keys').description('make and rotate the keys that sign tokens');
for (const command of [generate, rotate, retire, list]) keysCommand.addCommand(command.option('--json', 'print JSON'));
