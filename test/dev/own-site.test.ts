import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { MAIN, runAdmitd, runProgram } from '../support/command.ts';
import { startDev } from '../support/dev.ts';
import { send, startSite, until } from '../support/index.ts';

const HOSTED = `
site: https://shop.test
hosts: [docs.shop.test, shop.test]
issuers: [{ name: acme, issuer: https://id.acme.test, keys: ./missing.json }]
routes:
  - { host: shop.test, prefix: /status, access: public }
  - { host: shop.test, prefix: /orders, idempotency: required }
offers:
  orders:
    issuers: [acme]
    scope: [{ host: shop.test, prefix: /orders }]
    budget: { mutations: 5 }
    approval: auto
`;

function policyFile(text: string) {
  const file = join(scratchFolder(), 'policy.yaml');
  writeFileSync(file, text);
  return file;
}

async function clientOf({ edge, issuer }, offer: string) {
  return createClient({ site: edge, offer, credential: (await send(issuer, '/jwt')).text });
}

test("under dev a loopback address stands for the site's host, and no other name does", async () => {
  const file = policyFile(HOSTED);
  const dev = await startDev(['--policy', file, '--sample-issuer', '--json']);
  const statusAt = async (host: string, path = '/status') => (await send(dev.edge, path, { headers: { host } })).status;
  const hosts = ['127.0.0.1', 'localhost:8080', 'shop.test', 'docs.shop.test', 'other.test'];
  expect(await Promise.all(hosts.map((host) => statusAt(host)))).toEqual([200, 200, 200, 401, 401]);

  const api = await clientOf(dev, 'orders');
  expect((await api.fetch('/orders', { method: 'POST', body: 'paper' })).status).toBe(201);

  writeFileSync(file, HOSTED.replace('/status', '/health'));
  await until(async () => (await statusAt('localhost', '/health')) === 200);
});

test('under serve a loopback address is a host like any other, and its GET is logged as a read', async () => {
  const policy = { site: 'https://shop.test', hosts: ['shop.test'], routes: [{ prefix: '/', access: 'public' }] };
  const site = await startSite({ policy, replicas: 1 });
  onTestFinished(() => site.stop());
  expect((await site.send('/status')).status).toBe(401);
  await until(() => site.events({ path: '/status' }).length > 0);
  expect(site.events({ path: '/status' })).toMatchObject([{ decision: 'deny', class: 'read' }]);
});

test('the sample runs with ext_authz alone', async () => {
  const api = await clientOf(await startDev(['--wiring', 'authz', '--json']), 'docs');
  expect((await api.fetch('/docs')).status).toBe(200);
  expect((await api.status()).remaining.requests).toBe(999);
});

test("it says when it has started without Redis or an issuer's keys", async () => {
  const broken = createServer((_, response) => response.writeHead(500).end());
  await once(broken.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => broken.close().closeAllConnections());
  const address = `127.0.0.1:${(broken.address() as AddressInfo).port}`;
  const policy = policyFile(`site: https://shop.test\nissuers: [{ name: acme, issuer: "http://${address}" }]`);
  const { output } = await startDev(['--policy', policy, '--redis', `redis://${address}`, '--json']);
  await until(() => output.stderr.includes('cannot load issuer keys') && /"level":50.*Redis/.test(output.stderr));
  expect(output.stderr).not.toContain('"level":30');
});

test('the demo is refused under a wiring that cannot show it', async () => {
  const result = await runAdmitd('dev', '--demo', '--wiring', 'authz');
  expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/^admitd: --demo .* --wiring authz cannot/) });
});

test('the line that it prints lets the commands reach it', async () => {
  const { output } = await startDev([]);
  const exports = /Commands +(.*)/.exec(output.stdout)![1];
  const result = await runProgram('sh', ['-c', `${exports}; "$0" "$1" bans list --json`, process.execPath, MAIN]);
  expect(result).toMatchObject({ code: 0, stdout: '{"bans":[]}\n' });
});
