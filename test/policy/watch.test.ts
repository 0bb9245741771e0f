import { appendFileSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'vitest';
import { watchPolicy } from '../../src/policy/watch.ts';
import { until } from '../support/until.ts';
import { SITE, targetOf } from './fixtures.ts';

const costing = (cost, bypass = '/static') =>
  `${SITE}routes:\n  - { prefix: ${bypass}, access: bypass }\n  - prefix: /a\n    cost: ${cost}\n`;

function watching(onTestFinished, lay = (file) => writeFileSync(file, costing(100))) {
  const folder = mkdtempSync(join(tmpdir(), 'admitd-watch-'));
  const file = join(folder, 'policy.yaml');
  lay(file);
  const reloads = [];
  const source = watchPolicy(file, { onReload: (error) => reloads.push(error?.message ?? 'ok') });
  onTestFinished(async () => {
    await source.close();
    rmSync(folder, { recursive: true });
  });
  const cost = () => source.current.rulesFor(targetOf('/a')).cost;
  return { file, source, cost, next: () => until(() => reloads.shift()) };
}

test.concurrent('a write in place and a save by rename both reload', async ({ expect, onTestFinished }) => {
  const { file, source, cost, next } = watching(onTestFinished);
  const seen = [];
  source.onChange((policy) => seen.push(policy === source.current));
  writeFileSync(file, costing(200));
  expect([await next(), cost()]).toEqual(['ok', 200]);
  for (const value of [300, 400]) {
    writeFileSync(`${file}.tmp`, costing(value));
    renameSync(`${file}.tmp`, file);
    expect([await next(), cost()]).toEqual(['ok', value]);
  }
  expect(seen).toEqual([true, true, true]);
});

test.concurrent("a ConfigMap's swap of the link above the file reloads", async ({ expect, onTestFinished }) => {
  function publish(file, value) {
    const at = (name) => join(file, '..', name);
    mkdirSync(at(`..${value}`));
    writeFileSync(at(`..${value}/policy.yaml`), costing(value));
    symlinkSync(`..${value}`, at('..data_tmp'));
    renameSync(at('..data_tmp'), at('..data'));
  }
  const { file, cost, next } = watching(onTestFinished, (link) => {
    publish(link, 1);
    symlinkSync('..data/policy.yaml', link);
  });
  for (const value of [2, 3]) {
    publish(file, value);
    expect([await next(), cost()]).toEqual(['ok', value]);
  }
});

test.concurrent('a bad or missing file keeps the last good policy until a good one comes', async ({
  expect,
  onTestFinished,
}) => {
  const { file, cost, next } = watching(onTestFinished);
  writeFileSync(file, costing('lots'));
  expect([await next(), cost()]).toEqual([expect.stringContaining('policy.yaml:5:5: routes[1].cost'), 100]);
  rmSync(file);
  expect([await next(), cost()]).toEqual([expect.stringContaining('no such file'), 100]);
  writeFileSync(file, costing(5));
  expect([await next(), cost()]).toEqual(['ok', 5]);
});

test.concurrent('a file that is cut short within a line is not taken, though it is valid', async ({
  expect,
  onTestFinished,
}) => {
  const { file, cost, next } = watching(onTestFinished);
  writeFileSync(file, costing(100).slice(0, -2));
  expect([await next(), cost()]).toEqual([expect.stringContaining('half-written'), 100]);
  appendFileSync(file, '1\n');
  expect([await next(), cost()]).toEqual(['ok', 101]);
});

test.concurrent('the last lines of a policy can be removed', async ({ expect, onTestFinished }) => {
  const { file, cost, next } = watching(onTestFinished);
  writeFileSync(file, costing(100).split('  - prefix: /a')[0]);
  expect([await next(), cost()]).toEqual(['ok', 1]);
});

test.concurrent('a reload that changes bypass routes is refused with the reason', async ({
  expect,
  onTestFinished,
}) => {
  const { file, cost, next } = watching(onTestFinished);
  writeFileSync(file, costing(7, '/assets'));
  expect(await next()).toContain('cannot change bypass routes (prefix /static; prefix /assets)');
  expect(cost()).toBe(100);
});
