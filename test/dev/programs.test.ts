import { existsSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { builtFile, scratchFolder } from '../../src/dev/leftovers.ts';
import { runProgram } from '../support/command.ts';

/** A machine whose PATH holds only the given shell scripts. */
function machine(scripts: Record<string, string>) {
  const [bin, tools] = [scratchFolder(), scratchFolder()];
  for (const [name, body] of Object.entries(scripts)) {
    writeFileSync(join(bin, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  }
  const find = (name: string) => {
    const code = `import('${pathToFileURL(builtFile('dev/programs.js'))}').then((m) => m.findProgram('${name}')).then(console.log)`;
    return runProgram(process.execPath, ['-e', code], { env: { PATH: bin, ADMITD_TOOLS: tools } });
  };
  return { bin, tools, find };
}

const MICROMAMBA =
  'until [ "$1" = --prefix ]; do shift; done; mkdir -p "$2/bin"; sleep 0.2; touch "$2/bin/redis-server"';

test('a recent enough program on PATH is used, and one that is too old is passed over', async () => {
  const { bin, find } = machine({
    'redis-server': 'echo Redis server v=6.0.16 sha=0',
    'valkey-server': 'echo Valkey server v=10.0.1 sha=0',
  });
  expect((await find('redis')).stdout.trim()).toBe(join(bin, 'valkey-server'));
});

test('processes that fetch at once get the same program, and one copy is kept', async () => {
  const { tools, find } = machine({ micromamba: MICROMAMBA });
  const runs = await Promise.all([find('redis'), find('redis'), find('redis')]);
  expect(runs.map(({ code }) => code)).toEqual([0, 0, 0]);
  expect(new Set(runs.map(({ stdout }) => stdout)).size).toBe(1);
  expect(readdirSync(tools, { withFileTypes: true }).filter((entry) => entry.isDirectory())).toHaveLength(1);
  expect((await find('redis')).stderr).toBe('');
});

test('a program whose folder was deleted is fetched again', async () => {
  const { find } = machine({ micromamba: MICROMAMBA });
  const file = (await find('redis')).stdout.trim();
  rmSync(realpathSync(join(file, '../../..')), { recursive: true });
  expect((await find('redis')).stdout.trim()).toBe(file);
  expect(existsSync(file)).toBe(true);
});

test('when a program cannot be fetched, the message gives the cause and what to install', async () => {
  const { tools, find } = machine({ pip3: 'echo the index is unreachable >&2; exit 1' });
  const [envoy, redis] = await Promise.all([find('envoy'), find('redis')]);
  expect(envoy.stderr).toMatch(/the index is unreachable\nPut Envoy/);
  expect(redis.stderr).toMatch(/none of micromamba, mamba, conda is on PATH\nPut Redis/);
  expect(readdirSync(tools)).toEqual([]);
});
