import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readAddress } from '../../src/redis/address.ts';
import { faultIn } from '../../src/redis/inspection.ts';
import { documentedAcl } from '../support/redis-node.ts';
import { openProbe } from './probe.ts';

test.each([
  ['redis://cache', { topology: 'standalone', tls: false, endpoints: [{ host: 'cache', port: 6379 }], db: 0 }],
  [' REDISS://[::1]:7000/3\n', { tls: true, endpoints: [{ host: '::1', port: 7000 }], db: 3 }],
  ['valkey://:secret@cache/', { username: undefined, password: 'secret', db: 0 }],
  ['redis://me:p%40ss@cache', { username: 'me', password: 'p@ss' }],
  ['redis://me:a@b/c+d:#?100%@cache', { password: 'a@b/c+d:#?100%', endpoints: [{ host: 'cache' }] }],
  ['rediss+sentinel://a, b:5000/main/2', { name: 'main', db: 2, endpoints: [{ port: 26379 }, { port: 5000 }] }],
  ['redis+cluster://a,b', { topology: 'cluster', endpoints: [{ host: 'a' }, { host: 'b', port: 6379 }] }],
])('the URL %j is read as it was meant', (url, address) => {
  expect(readAddress(url)).toMatchObject(address);
});

test.each([
  [{ redis: ':hunter2@cache:6379' }, /must start with redis:\/\//],
  [{ redis: 'redis://:hunter2@' }, /needs a host/],
  [{ redis: 'redis://me:hunter2' }, /needs a host/],
  [{ redis: 'redis://hunter2@cache' }, /user but no password/],
  [{ redis: 'redis://:hunter2@cache:70000' }, /port outside/],
  [{ redis: 'redis://:hunter2@a,b' }, /several hosts/],
  [{ redis: 'redis://cache?password=hunter2' }, /takes no query/],
  [{ redis: 'redis://cache/hunter2' }, /database number/],
  [{ redis: 'redis+sentinel://:hunter2@a' }, /primary's name/],
  [{ redis: 'redis+cluster://:hunter2@a/1' }, /only database 0/],
  [{ redis: 'redis://cache', redisServerName: 'cache' }, /does not start with rediss/],
  [{ redis: 'rediss://cache', redisCert: 'client.pem' }, /go together/],
  [{ redis: 'rediss://cache', redisCa: 'missing.pem' }, /--redis-ca: ENOENT/],
  [{ redis: 'rediss://cache', redisCa: 'package.json' }, /--redis-ca: package.json is not a PEM file/],
])('%j is refused with the cause and without the password', async (flags, cause) => {
  const { message } = await openProbe(flags).then(
    () => new Error('it opened'),
    (error) => error,
  );
  expect(message).toMatch(cause);
  expect(message).not.toContain('hunter2');
});

test('a server older than 7.0 is unfit, and one with a two-digit version is not', () => {
  const info = (version: string) => `# Server\r\nredis_version:${version}\r\nmaxmemory_policy:noeviction\r\n`;
  expect(faultIn(info('6.2.6'), false)).toEqual({ kind: 'unfit', message: expect.stringContaining('6.2.6') });
  expect(faultIn(info('10.0.0'), false)).toBeUndefined();
});

test('the ACL in docs/redis.md allows every command that the source sends', () => {
  const source = readdirSync('src', { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.(lua|ts)$/.test(file))
    .map((file) => readFileSync(`src/${file}`, 'utf8'))
    .join('\n');
  const inCode = [...source.matchAll(/redis\.p?call\(\s*'(\w+)'|store\.client\s*\.(\w+?)(?:Buffer)?\(/gi)];
  const ofConnections = 'info select wait eval evalsha cluster|slots readonly readwrite subscribe unsubscribe';
  const sent = new Set([...inCode.map(([, lua, plain]) => (lua ?? plain).toLowerCase()), ...ofConnections.split(' ')]);
  const allowed = new Set(documentedAcl('admitd').match(/(?<=\+)\S+/g));
  expect([...sent].filter((command) => !allowed.has(command))).toEqual([]);
});
