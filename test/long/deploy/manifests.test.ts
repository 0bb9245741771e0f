import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { findProgram } from '../../../src/dev/programs.ts';
import { duration } from '../../../src/policy/units.ts';
import { runProgram } from '../../support/command.ts';
import { documented, startCluster } from './cluster.ts';

let cluster: Awaited<ReturnType<typeof startCluster>>;
beforeAll(async () => {
  cluster = await startCluster();
}, 600_000);
afterAll(() => cluster?.stop());

const render = async (folder: string) =>
  parseAllDocuments((await cluster.kubectl(['kustomize', folder])).stdout).map((document) => document.toJS());
const ofKind = (objects, ...kinds: string[]) => objects.filter(({ kind }) => kinds.includes(kind));
const workloadsOf = (objects) => ofKind(objects, 'Deployment', 'StatefulSet');
const settingsOf = (objects) => objects.find(({ metadata }) => metadata.name.startsWith('admitd-settings')).data;

/** Pod Security only warns of a workload. It judges pods, so make the one that a controller would. */
function createPod({ spec: { template, volumeClaimTemplates = [] } }) {
  const claims = volumeClaimTemplates.map(({ metadata: { name } }) => ({
    name,
    persistentVolumeClaim: { claimName: name },
  }));
  return cluster.api('/api/v1/namespaces/admitd/pods?fieldValidation=Strict', {
    metadata: { ...template.metadata, generateName: 'pod-' },
    spec: { ...template.spec, volumes: [...(template.spec.volumes ?? []), ...claims] },
  });
}

test('the documented commands bring up the base with no warning, and never replace the secrets', async () => {
  expect(cluster.applied.stderr).toBe('');
  const secret = () => cluster.api('/api/v1/namespaces/admitd/secrets/admitd');
  const before = await secret();
  expect((await cluster.shell(documented('deployment.md', 'create secret'))).stderr).toContain('already exists');
  expect(await secret()).toEqual(before);
});

test('the namespace refuses a pod that is not restricted', async () => {
  const [workload] = workloadsOf(await render('deploy/base'));
  workload.spec.template.spec.containers[0].securityContext.allowPrivilegeEscalation = true;
  await expect(createPod(workload)).rejects.toThrow(/403.*violates PodSecurity \\"restricted/);
});

const OVERLAYS = {
  'external-redis': ['admitd', 'envoy'],
  'envoy-gateway': ['admitd', 'redis'],
  istio: ['admitd', 'envoy', 'redis'],
  prometheus: ['admitd', 'envoy', 'redis'],
};

describe.each([
  ['base', OVERLAYS.prometheus],
  ...Object.entries(OVERLAYS).map(([name, pods]) => [`overlays/${name}`, pods]),
])('deploy/%s', (folder, names) => {
  let objects: any[];
  beforeAll(async () => {
    objects = await render(`deploy/${folder}`);
  });

  test('has no secret, and every object of a built-in kind is valid', async () => {
    expect(ofKind(objects, 'Secret')).toEqual([]);
    const builtIn = objects.filter(({ apiVersion }) => !/gateway|istio|coreos/.test(apiVersion));
    const input = builtIn.map((object) => stringify(object)).join('---\n');
    const { stderr } = await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', '-f', '-'], input);
    expect(stderr).toBe('');
  });

  test('has pods that Pod Security admits, whose ConfigMaps exist', async () => {
    const workloads = workloadsOf(objects);
    expect(workloads.map(({ metadata }) => metadata.name)).toEqual(names);
    const wanted = [];
    for (const workload of workloads) {
      const { spec } = await createPod(workload);
      expect(spec.containers.map(({ securityContext }) => securityContext.readOnlyRootFilesystem)).toEqual([true]);
      wanted.push(
        ...spec.volumes.map(({ configMap }) => configMap?.name),
        spec.containers[0].envFrom?.[0].configMapRef.name,
      );
    }
    const made = ofKind(objects, 'ConfigMap').map(({ metadata }) => metadata.name);
    expect(made.filter((name) => name !== 'admitd-dashboard').sort()).toEqual(wanted.filter(Boolean).sort());
  });
});

test('the components combine', async () => {
  const root = scratchFolder();
  cpSync('deploy', root, { recursive: true });
  const components = ['external-redis', 'envoy-gateway', 'prometheus'].map((name) => `../components/${name}`);
  mkdirSync(join(root, 'site'));
  writeFileSync(
    join(root, 'site/kustomization.yaml'),
    stringify({ namespace: 'admitd', resources: ['../base'], components }),
  );
  expect(settingsOf(await render(join(root, 'site')))).toMatchObject({
    ADMITD_POLICY: '/etc/admitd/policy.yaml',
    ADMITD_REDIS: expect.stringMatching(/^rediss:/),
    ADMITD_RELAY_RETURN: expect.stringContaining('admitd-gateway'),
  });
});

test('the NetworkPolicies open each port to its one caller', async () => {
  const open = ofKind(await render('deploy/base'), 'NetworkPolicy').flatMap(({ spec }) => {
    const name = (selector) => Object.values(selector.matchLabels).join().replace('true', 'origin');
    return spec.ingress.map(({ from, ports }) => {
      const callers = from?.map((peer) => name(peer.namespaceSelector ?? peer.podSelector)) ?? 'anyone';
      return `${callers} > ${name(spec.podSelector)} ${ports?.map(({ port }) => port) ?? 'any'}`;
    });
  });
  expect(open).toEqual([
    'envoy > admitd 9001,9002,9004',
    'monitoring > admitd 9090',
    'anyone > envoy 8080',
    'admitd > envoy 9005',
    'monitoring > envoy 9902',
    'envoy > origin any',
    'admitd > redis 6379',
  ]);
});

test("admitd's drain fits its grace period, and its heap its memory limit", async () => {
  const objects = await render('deploy/base');
  const { ADMITD_DRAIN_DELAY, ADMITD_DRAIN_TIMEOUT, NODE_OPTIONS } = settingsOf(objects);
  const { terminationGracePeriodSeconds, containers } = workloadsOf(objects)[0].spec.template.spec;
  const [{ lifecycle, resources }] = containers;
  const drainS = (duration.parse(ADMITD_DRAIN_DELAY) + duration.parse(ADMITD_DRAIN_TIMEOUT)) / 1000;
  expect(terminationGracePeriodSeconds - lifecycle.preStop.sleep.seconds - drainS).toBeGreaterThanOrEqual(10);
  const limitMib = Number(/^(\d+)Gi$/.exec(resources.limits.memory)![1]) * 1024;
  expect(Number(/old-space-size=(\d+)/.exec(NODE_OPTIONS)![1])).toBeLessThanOrEqual(limitMib / 2);
});

test('Compose wants its secrets, and with them runs what the base runs', async () => {
  const cwd = scratchFolder();
  cpSync('deploy', join(cwd, 'deploy'), { recursive: true, filter: (path) => !path.endsWith('/.env') });
  const config = async () =>
    runProgram(await findProgram('compose'), ['-f', 'deploy/compose.yaml', 'config', '--format', 'json'], { cwd });
  expect((await config()).stderr).toContain('docs/deployment.md');
  const [writeEnv] = documented('deployment.md', 'deploy/.env').split('\n');
  expect((await cluster.shell(writeEnv, cwd)).code).toBe(0);

  const { services } = JSON.parse((await config()).stdout);
  const objects = await render('deploy/base');
  const password = services.redis.environment.REDISCLI_AUTH;
  expect(password).toMatch(/^[\da-f]{48}$/);
  expect(services.admitd.environment).toMatchObject({
    ...settingsOf(objects),
    ADMITD_OPERATOR: '0.0.0.0:9003',
    ADMITD_REDIS_PASSWORD: password,
  });
  for (const { spec } of workloadsOf(objects).slice(1)) {
    const [{ name, image, command, args }] = spec.template.spec.containers;
    expect(services[name]).toMatchObject({
      image,
      entrypoint: command,
      command: args.map((arg) => arg.replace('$(REDISCLI_AUTH)', password)),
    });
  }
  const published = Object.values<any>(services).flatMap(({ ports = [] }) => ports.map(({ host_ip }) => host_ip));
  expect(published).toEqual(['127.0.0.1', '127.0.0.1']);
});
