import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { ServerCredentials } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { startEnvoy } from '../../src/dev/envoy.ts';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { findProgram } from '../../src/dev/programs.ts';
import { createAuthority } from '../support/certificates.ts';
import { runAdmitd, runProgram } from '../support/command.ts';
import { freePort, send } from '../support/index.ts';
import { startStandIn } from '../support/stand-in.ts';

const folder = scratchFolder();

function file(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const POLICY = file('policy.yaml', 'site: https://site.test\nroutes: [{ prefix: /on, access: bypass }]\n');

test('Envoy takes the YAML with no warning, the JSON says the same, and the parts are those of the whole', async () => {
  const flags = ['envoy-config', '--policy', POLICY, '--admitd', 'no,::1', '--admin-port', '9901'];
  const [yaml, json, parts] = await Promise.all(
    [[], ['--json'], ['--parts']].map((more) => runAdmitd(...flags, ...more)),
  );
  const validate = ['--mode', 'validate', '--log-level', 'warn', '-c', file('envoy.yaml', yaml.stdout)];
  expect(await runProgram(await findProgram('envoy'), validate)).toMatchObject({ code: 0, stderr: '' });

  const whole = JSON.parse(json.stdout);
  expect(parse(yaml.stdout, { version: '1.1' })).toEqual(whole);
  expect(whole.admin.address.socket_address.address).toBe('127.0.0.1');
  const { http_filters, clusters, routes, delayed_close_timeout } = parse(parts.stdout);
  const manager = whole.static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
  expect(http_filters).toEqual(manager.http_filters.slice(0, -1));
  expect(delayed_close_timeout).toBe(manager.delayed_close_timeout);
  expect(routes).toEqual(manager.route_config.virtual_hosts[0].routes);
  expect(clusters).toEqual(whole.static_resources.clusters.filter(({ name }) => name !== 'origin'));
});

test('TLS works on every hop, to a replica found by name, and a wrong certificate is refused on each', async ({
  onTestFinished,
}) => {
  const [authority, stranger] = await Promise.all([createAuthority(), createAuthority()]);
  const [server, envoyId, agentId] = await Promise.all([
    authority.server(),
    authority.client('spiffe://site.test/envoy'),
    authority.client('spiffe://site.test/agent'),
  ]);
  const pair = { cert_chain: Buffer.from(server.cert), private_key: Buffer.from(server.key) };
  const admitd = await startStandIn(ServerCredentials.createSsl(Buffer.from(authority.ca), [pair], true));
  const originPort = await freePort();
  const origin = createServer(server, ({ headers }, response) => response.end(headers.host)).listen(
    originPort,
    '127.0.0.1',
  );
  onTestFinished(() => {
    admitd.stop();
    origin.close();
  });

  const ca = file('ca.pem', authority.ca);
  const flags = [
    ...[
      '--tls-cert',
      file('server.pem', server.cert),
      '--tls-key',
      file('server.key', server.key),
      '--tls-client-ca',
      ca,
    ],
    ...['--grpc', `localhost:${admitd.endpoint.port}`, '--grpc-ca', ca],
    ...['--grpc-client-cert', file('envoy.pem', envoyId.cert), '--grpc-client-key', file('envoy.key', envoyId.key)],
    ...['--origin', `https://127.0.0.1:${originPort}`, '--origin-ca', ca, '--rewrite-host'],
    ...['--agent', `127.0.0.1:${await freePort()}`],
  ];
  async function edgeWith(...more: string[]) {
    const port = await freePort();
    const { stdout } = await runAdmitd('envoy-config', '--json', '--listen', String(port), ...flags, ...more);
    const envoy = await startEnvoy(JSON.parse(stdout));
    onTestFinished(async () => void (await envoy.kill()));
    return (client = {}) =>
      send(`https://127.0.0.1:${port}`, '/', { agent: false, tls: { ca: authority.ca, ...client } });
  }
  const [right, wrongName, wrongCa] = await Promise.all([
    edgeWith(),
    edgeWith('--grpc-name', 'other.site.test'),
    edgeWith('--origin-ca', file('stranger.pem', stranger.ca)),
  ]);

  expect(await right()).toMatchObject({ status: 200, text: `127.0.0.1:${originPort}` });
  await right(agentId);
  await expect(right(await stranger.client('spiffe://site.test/agent'))).rejects.toThrow();
  expect((await wrongName()).json.reason).toBe('unavailable');
  expect(admitd.checks.map(({ source }) => source!.principal)).toEqual([undefined, 'spiffe://site.test/agent']);
  expect((await wrongCa()).status).toBe(503);
});

test.concurrent.each([
  [['--origin', 'http://localhost:3000/api'], 'give the origin alone: http://localhost:3000'],
  [['--origin', '3000'], 'such as http://localhost:3000'],
  [['--tls-client-ca', 'ca.pem'], '--tls-client-ca needs --tls-cert'],
  [['--grpc-client-cert', 'a.pem', '--grpc-client-key', 'a.key'], '--grpc-client-cert needs --grpc-ca'],
  [['--admitd', 'admitd:9001'], 'use --grpc, --agent and --relay'],
  [['--policy', ''], '--policy is empty'],
  [['--grpc-ca='], '--grpc-ca is empty'],
  [['--listen', 'site.test:80'], 'an IP address'],
])('%j is refused with the reason, and nothing is printed', async (flags, message) => {
  expect(await runAdmitd('envoy-config', ...flags)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});
