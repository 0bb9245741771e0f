import { writeFileSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { startKubernetes } from '../support/kubernetes.ts';
import { startSite } from '../support/site.ts';
import { until } from '../support/until.ts';
import { scratch } from './fixtures.ts';

const folder = scratch();
const cluster = await startKubernetes();
const NAMESPACE = '/api/v1/namespaces/agents';

await cluster.api('/api/v1/namespaces', { metadata: { name: 'agents' } });
for (const name of ['admitd', 'crawler', 'intruder']) {
  await cluster.api(`${NAMESPACE}/serviceaccounts`, { metadata: { name } });
}

async function tokenOf(account, spec) {
  return (await cluster.api(`${NAMESPACE}/serviceaccounts/${account}/token`, { spec })).status.token;
}

/** What the kubelet would project into a new pod. */
async function startPod(account, audiences = [site.edge]) {
  const { metadata } = await cluster.api(`${NAMESPACE}/pods`, {
    metadata: { generateName: `${account}-` },
    spec: { serviceAccountName: account, containers: [{ name: 'agent', image: 'agent' }] },
  });
  const { name, uid } = metadata;
  return { uid, jwt: await tokenOf(account, { audiences, boundObjectRef: { kind: 'Pod', name, uid } }) };
}

// The cluster refuses this token, so the replicas start without keys and must find the rotated one.
writeFileSync(folder.path('token'), 'stale');
const site = await startSite({
  policy: {
    issuers: [
      {
        name: 'cluster',
        kind: 'kubernetes',
        keys: `${cluster.url}/openid/v1/jwks`,
        ca_file: cluster.caFile,
        token_file: folder.path('token'),
        tenant_claim: '/kubernetes.io/namespace',
      },
    ],
    offers: {
      docs: {
        issuers: ['cluster'],
        subjects: ['system:serviceaccount:agents:crawler'],
        scope: [{ methods: ['GET'], prefix: '/docs' }],
      },
    },
  },
});
const negotiate = (jwt) => site.negotiate(jwt, { offer: 'docs' });
const beforeRotation = await negotiate((await startPod('crawler')).jwt);
writeFileSync(folder.path('token'), await tokenOf('admitd', {}));
await until(() => site.replicas.every(({ output }) => output.includes('issuer keys loaded')), 60_000);

afterAll(async () => {
  await Promise.all([site.stop(), cluster.stop()]);
  folder.remove();
});

test("the cluster's keys cannot be had without a good bearer token", () => {
  expect(beforeRotation.json.reason).toBe('unavailable');
  expect(site.replicas[0].output).toContain('status 401');
});

test("a pod's token gets a contract, and each pod is a workload of its own", async () => {
  const pods = [await startPod('crawler'), await startPod('crawler')];
  for (const { jwt } of pods) await site.send('/docs', { token: (await site.admit('docs', { jwt })).token });
  expect(site.origin.requests.map(({ headers }) => headers['admission-workload'])).toEqual(
    pods.map(({ uid }) => `cluster:agents/system:serviceaccount:agents:crawler#${uid}`),
  );
});

test('a token that is bound to no pod is refused, with the claim that it lacks', async () => {
  const { json } = await negotiate(await tokenOf('crawler', { audiences: [site.edge] }));
  expect(json).toMatchObject({ reason: 'token_invalid', detail: expect.stringContaining('/kubernetes.io/pod/uid') });
});

test("a pod's token for the cluster's own API is refused, with the audience that it needs", async () => {
  const { json } = await negotiate((await startPod('crawler', [])).jwt);
  expect(json).toMatchObject({ reason: 'token_invalid', detail: expect.stringContaining(site.edge) });
});

test('another service account cannot have the offer', async () => {
  expect((await negotiate((await startPod('intruder')).jwt)).json.reason).toBe('offer_not_available');
});
