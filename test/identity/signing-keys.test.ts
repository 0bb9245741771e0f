import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { generateSigningKeys, rotateSigningKeys } from '../../src/identity/key-file.ts';
import { loadSigningKeys } from '../../src/identity/signing-keys.ts';
import { nowS, recordingLog, scratch } from './fixtures.ts';

const folder = scratch();
const first = generateSigningKeys();
const second = rotateSigningKeys(first);
const PATIENCE = { timeout: 10_000 };
afterAll(() => folder.remove());

function write(name, content) {
  writeFileSync(folder.path(name), typeof content === 'string' ? content : JSON.stringify(content));
  return folder.path(name);
}

async function load(file, log = recordingLog().log) {
  const keys = await loadSigningKeys(file, log);
  onTestFinished(() => keys.close());
  return keys;
}

test('replicas on either side of a rotation accept what the other signs', async () => {
  const replicas = [await load(write('first', first)), await load(write('second', second))];
  for (const [signer, checker] of [replicas, replicas.toReversed()]) {
    const jwt = await signer.sign('JWT', { sub: 'a', exp: nowS() + 60 });
    expect(await checker.verify(jwt, {})).toMatchObject({ sub: 'a' });
    expect(checker.secrets('relay')).toContainEqual(signer.secrets('relay')[0]);
  }
  expect(replicas[0].secrets('relay')[0]).not.toEqual(replicas[1].secrets('relay')[0]);
  expect(replicas[0].secrets('relay')).not.toContainEqual(replicas[0].secrets('other')[0]);
});

test('the published keys hold nothing private', async () => {
  const { keys } = (await load(write('first', first))).jwks();
  expect(keys.map((key) => Object.keys(key).sort().join())).toEqual(['alg,e,kid,kty,n,use', 'alg,e,kid,kty,n,use']);
});

test("a Secret's symlink swap is followed", async () => {
  for (const [version, content] of Object.entries({ v1: first, v2: second })) {
    mkdirSync(folder.path(version));
    write(`${version}/keys.json`, content);
  }
  symlinkSync('v1', folder.path('..data'));
  symlinkSync('..data/keys.json', folder.path('mounted'));
  const keys = await load(folder.path('mounted'));
  symlinkSync('v2', folder.path('..data_tmp'));
  renameSync(folder.path('..data_tmp'), folder.path('..data'));
  await expect.poll(() => keys.jwks().keys[0].kid, PATIENCE).toBe(second.keys[0].kid);
});

test('a broken file keeps the last good keys, and the log holds none of its text', async () => {
  const { log, lines } = recordingLog();
  const keys = await load(write('breaks', first), log);
  write('breaks', `{"keys": [{"d": ${first.keys[0].d}`);
  await expect.poll(() => lines, PATIENCE).toHaveLength(1);
  expect(lines[0].cause).toBe(`${folder.path('breaks')} is not a file of signing keys: it is not JSON`);
  expect(keys.jwks().keys[0].kid).toBe(first.keys[0].kid);
});

test('a file with a byte order mark and CRLF loads', async () => {
  const text = `\uFEFF${JSON.stringify(first, null, 2).replaceAll('\n', '\r\n')}\r\n`;
  expect((await load(write('windows', text))).jwks().keys).toHaveLength(2);
});

test.each([
  ['only public keys', { d: undefined }, 'these are not the private keys'],
  ['a foreign kid', { kid: 'mine' }, 'keys[1].kid: must start with "admitd-"'],
  ['two active keys', { status: 'active' }, 'exactly one must be active'],
  ['a damaged next key', { n: first.keys[0].n }, 'is damaged'],
])('a file with %s is refused at the start', async (_, change, message) => {
  const file = write('bad', { keys: [first.keys[0], { ...first.keys[1], ...change }] });
  await expect(load(file)).rejects.toThrow(message);
});

test('without a file there is no default key', async () => {
  await expect(load(folder.path('absent'))).rejects.toThrow('admitd keys generate');
});

describe('admitd keys', { timeout: 30_000 }, () => {
  const keys = (...args) =>
    new Promise<any>((resolve) => {
      execFile(process.execPath, ['dist/cli/main.js', 'keys', ...args, '--json'], (error, stdout, stderr) =>
        resolve(error ? { code: error.code, stderr } : JSON.parse(stdout)),
      );
    });
  const statuses = ({ keys }) => keys.map(({ status }) => status);

  test('generate writes a private file and never overwrites one unasked', async () => {
    const file = folder.path('generated');
    const report = await keys('generate', file);
    const text = readFileSync(file, 'utf8');
    expect(Object.keys(report.keys[0])).toEqual(['kid', 'status', 'since']);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect((await load(file)).jwks().keys[0].kid).toBe(report.keys[0].kid);
    expect(await keys('generate', file)).toEqual({ code: 1, stderr: expect.stringContaining('exists already') });
    expect(readFileSync(file, 'utf8')).toBe(text);
  });

  test('rotate promotes the next key, and will not promote one that replicas may lack', async () => {
    mkdirSync(folder.path('own'));
    const file = write('own/keys.json', first);
    const report = await keys('rotate', file);
    expect(statuses(report)).toEqual(['active', 'next', 'previous']);
    expect(report.keys[0].kid).toBe(first.keys[1].kid);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readdirSync(folder.path('own'))).toEqual(['keys.json']);
    expect(await keys('rotate', file)).toEqual({ code: 1, stderr: expect.stringContaining('10 minutes') });
  });

  test('retire removes only the keys that stopped signing long ago', async () => {
    const old = (key) => ({ ...key, since: '2020-01-01T00:00:00.000Z' });
    const [active, next, previous] = second.keys;
    const file = write('aged', { keys: [old(active), old(next), previous, old({ ...previous, kid: 'admitd-old' })] });
    expect((await keys('retire', file)).keys.map(({ kid }) => kid)).toEqual([active.kid, next.kid, previous.kid]);
    expect(JSON.parse(readFileSync(file, 'utf8')).keys).toHaveLength(3);
  });
});
