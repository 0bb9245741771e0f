// The image and the base's three workloads, run as plain processes. The tests follow one another.
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { findProgram } from '../../../src/dev/programs.ts';
import { JWT_BEARER_GRANT } from '../../../src/protocol/names.ts';
import { open, type SendOptions, send, startOrigin, tally, until } from '../../support/index.ts';
import { documented, startCluster } from './cluster.ts';
import { startDns } from './dns.ts';
import { buildImage } from './image.ts';
import { podAddress, startPod } from './pod.ts';

/** How long CoreDNS, as kubeadm sets it up, may repeat an answer. */
const DNS_CACHE_MS = 30_000;
const envoyAddress = podAddress();
const pods: Awaited<ReturnType<typeof startPod>>[] = [];
let [cluster, image, imageFiles, origin, dns, redis, admitd, envoy]: any[] = [];

const filesOf = (root) => readdirSync(root, { recursive: true }).length;
const call = (path: string, how?: SendOptions) => send(envoy.url('http'), path, how);

async function start(workload: string, options) {
  const { spec } = await cluster.api(`/apis/apps/v1/namespaces/admitd/${workload}`);
  pods.push(await startPod(spec.template.spec, { api: cluster.api, ...options }));
  return pods.at(-1);
}

const stockImage = async (program) => ({
  env: { PATH: dirname(await findProgram(program)) + delimiter + process.env.PATH },
});

async function accountToken(namespace: string, account: string, spec: object) {
  return (await cluster.api(`/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`, { spec })).status.token;
}

async function startAdmitd() {
  const tokenFile = join(scratchFolder(), 'token');
  writeFileSync(tokenFile, await accountToken('admitd', 'admitd', {}));
  const keys = `keys: "${cluster.url}/openid/v1/jwks", ca_file: ${cluster.caFile}, token_file: ${tokenFile}`;
  const edits = {
    'policy.yaml': (text) => text.replace('kind: kubernetes', `$&, ${keys}`),
    ADMITD_REDIS: (url) => url.replace('//redis:', `//${redis.address}:`),
    ADMITD_RELAY_RETURN: (url) => url.replace('//envoy-return:', `//${envoyAddress}:`),
  };
  return start('deployments/admitd', { image, edits });
}

function withLocalDns(text: string) {
  const bootstrap = parse(text.replace(/port_value: 80$/m, `port_value: ${new URL(origin.url).port}`));
  for (const { cluster_type } of bootstrap.static_resources.clusters) {
    if (cluster_type) cluster_type.typed_config.typed_dns_resolver_config = dns.resolver;
  }
  return stringify(bootstrap, { aliasDuplicateObjects: false });
}

/** A new pod of an agent takes up an offer with the token that Kubernetes gives it. */
async function admit(offer: string, scope = 'read') {
  const { metadata } = await cluster.api('/api/v1/namespaces/agents/pods', {
    metadata: { generateName: 'agent-' },
    spec: { containers: [{ name: 'agent', image: 'agent' }] },
  });
  const boundObjectRef = { kind: 'Pod', name: metadata.name, uid: metadata.uid };
  const jwt = await accountToken('agents', 'default', { audiences: ['https://api.example.com'], boundObjectRef });
  const { id, state } = (await call('/admission/contracts', { token: jwt, json: { offer, purpose: 'a test' } })).json;
  if (state === 'pending') await operate('approve', id);
  const form = { grant_type: JWT_BEARER_GRANT, assertion: jwt, contract: id, scope };
  return { id, token: (await call('/admission/token', { form })).json.access_token };
}

/** As `kubectl exec` would. */
async function operate(action: string, id: string) {
  const { code, stderr } = await admitd.exec([
    'admitd',
    'contracts',
    action,
    id,
    '--reason',
    'a test',
    '--url',
    'http://127.0.0.1:9003',
  ]);
  expect(code, stderr).toBe(0);
}

beforeAll(async () => {
  [cluster, image, origin] = await Promise.all([startCluster(), buildImage(), startOrigin()]);
  imageFiles = filesOf(image.root);
  await cluster.api('/api/v1/namespaces', { metadata: { name: 'agents' } });
  await cluster.api('/api/v1/namespaces/agents/serviceaccounts', { metadata: { name: 'default' } });
  redis = await start('statefulsets/redis', { image: await stockImage('redis') });
  admitd = await startAdmitd();
  dns = await startDns({ admitd: [admitd.address], origin: ['127.0.0.1'] });
  const edits = { 'envoy.yaml': withLocalDns };
  envoy = await start('deployments/envoy', { image: await stockImage('envoy'), address: envoyAddress, edits });
}, 600_000);

afterAll(async () => {
  await Promise.all([...pods.map((pod) => pod.kill()), cluster?.stop(), origin?.stop()]);
  dns?.stop();
});

test('the image runs Node 24 as a numbered user, and holds no source and no tools', async () => {
  expect((await admitd.exec(['node', '--version'])).stdout).toMatch(/^v2[4-9]\./);
  expect(image).toMatchObject({ user: '1000:1000', cmd: ['serve'] });
  const has = (path) => existsSync(join(image.root, image.workdir, path));
  expect(['src', 'node_modules/typescript', 'node_modules/vitest', 'dist/console/main.js'].filter(has)).toEqual([
    'dist/console/main.js',
  ]);
  expect(statSync(join(image.root, 'var/lib/admitd')).isDirectory()).toBe(true);
});

test("every probe passes, and Envoy's probe port gives away nothing else of its admin interface", async () => {
  for (const pod of pods) expect([await pod.probe('readiness'), await pod.probe('liveness')]).toEqual([true, true]);
  const status = async (path, method = 'GET') => (await send(envoy.url('probes'), path, { method })).status;
  expect([await status('/stats/prometheus'), await status('/config_dump'), await status('/ready', 'POST')]).toEqual([
    200, 404, 404,
  ]);
});

test('Redis wants its password', async () => {
  const { stdout, stderr } = await redis.exec(['env', '-u', 'REDISCLI_AUTH', 'redis-cli', '-h', '127.0.0.1', 'ping']);
  expect(stdout + stderr).toContain('NOAUTH');
});

test('an approved keyed write runs once, and its answer and a revocation outlive a killed Redis', async () => {
  const [writer, reader] = [await admit('orders', 'mutate'), await admit('docs')];
  const write = () => call('/orders', { token: writer.token, json: {}, headers: { 'idempotency-key': 'order-1' } });
  const first = await write();
  expect(first.status).toBe(200);
  await operate('revoke', reader.id);

  await redis.kill();
  expect([await admitd.probe('readiness'), (await call('/status')).status]).toEqual([true, 200]);
  await redis.start();
  const retry = await until(async () => {
    const reply = await write();
    return reply.status !== 503 && reply;
  });
  expect([retry.text, origin.seen('/orders').length]).toEqual([first.text, 1]);
  expect((await call('/docs', reader)).json.reason).toBe('contract_revoked');
});

test('a changed ConfigMap and the documented key rotation take effect with no restart', async () => {
  const { token } = await admit('docs');
  const { data } = await cluster.api('/api/v1/namespaces/admitd/configmaps/admitd-policy');
  const patch = {
    data: { 'policy.yaml': data['policy.yaml'].replace('routes:\n', '$&  - { prefix: /news, access: public }\n') },
  };
  await cluster.kubectl(['-n', 'admitd', 'patch', 'configmap', 'admitd-policy', '--patch', JSON.stringify(patch)]);
  const rotation = await cluster.shell(documented('operations.md', 'keys rotate'), scratchFolder());
  expect(rotation.code, rotation.stderr).toBe(0);
  await admitd.remount();

  await until(async () => (await call('/news')).status === 200);
  await until(async () => (await call('/admission/jwks.json')).json.keys.length === 3);
  expect((await call('/docs', { token })).status).toBe(200);
});

test('replacing the only replica fails no request, although DNS is as stale as it can be', async () => {
  const { token } = await admit('docs');
  const download = await open(envoy.url('http'), '/docs/long?hold', { token });
  const old = admitd;
  admitd = await startAdmitd();
  const stale = sleep(DNS_CACHE_MS).then(() => {
    dns.records.admitd = [admitd.address];
  });
  const ended = old.terminate();
  const replies = [];
  while (old.running) {
    replies.push(await call('/docs', { token }), await call('/.well-known/admission'));
    if (!(await old.probe('readiness'))) origin.finishAll();
    await sleep(50);
  }
  await stale;
  expect([await ended, await download.ended]).toEqual(['exit code 0', 'complete']);
  expect(tally([...replies, await call('/docs', { token })])).toEqual({ 200: replies.length + 1 });
});

test("Envoy's preStop hook sends clients elsewhere, and lets open responses end", async () => {
  const { token } = await admit('docs');
  const download = await open(envoy.url('http'), '/docs/long?hold', { token });
  const ended = envoy.terminate();
  await until(async () => !(await envoy.probe('readiness')));
  expect(await call('/docs', { token })).toMatchObject({ status: 200, headers: { connection: 'close' } });
  origin.finishAll();
  expect([await download.ended, await ended]).toEqual(['complete', 'exit code 0']);
});

test('nothing has written to the image', () => expect(filesOf(image.root)).toBe(imageFiles));
