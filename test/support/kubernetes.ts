// A real Kubernetes API on loopback. It stores and validates objects and issues tokens; no pod runs.
import { execFile } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Agent, request } from 'undici';
import { Child } from '../../src/dev/child.ts';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import { findProgram } from '../../src/dev/programs.ts';
import { createAuthority } from './certificates.ts';

/** The `iss` of the cluster's tokens: the usual name, which nothing here resolves or contacts. */
const ISSUER = 'https://kubernetes.default.svc.cluster.local';

const flags = (settings) => Object.entries(settings).map(([name, value]) => `--${name}=${value}`);

async function startEtcd(folder) {
  const [url, peers] = [`http://${LOOPBACK}:${await freePort()}`, `http://${LOOPBACK}:${await freePort()}`];
  const child = new Child({
    name: 'etcd',
    command: await findProgram('etcd'),
    args: flags({
      'data-dir': join(folder, 'etcd'),
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peers,
      'initial-advertise-peer-urls': peers,
      'initial-cluster': `default=${peers}`,
    }),
    isReady: ({ output }) => output.includes('ready to serve client requests'),
  });
  return Object.assign(await child.start(), { url });
}

export async function startKubernetes() {
  const folder = scratchFolder();
  const write = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const authority = await createAuthority();
  const { cert, key } = await authority.server();
  const caFile = write('ca.crt', authority.ca);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const signingKey = write('sa.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const token = randomUUID();
  const port = await freePort();
  const url = `https://${LOOPBACK}:${port}`;
  const dispatcher = new Agent({ connect: { ca: authority.ca } });

  /** As the cluster's administrator: a GET, or a POST of the object. Throws unless it succeeds. */
  async function api(path, object?): Promise<any> {
    const { statusCode, headers, body } = await request(url + path, {
      dispatcher,
      method: object ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: object && JSON.stringify(object),
    });
    const text = await body.text();
    if (statusCode >= 300) throw new Error(`${path}: ${statusCode} ${text}`);
    return headers['content-type'] === 'application/json' ? JSON.parse(text) : text;
  }

  const etcd = await startEtcd(folder);
  const server = await new Child({
    name: 'kube-apiserver',
    command: await findProgram('kube-apiserver'),
    args: flags({
      'etcd-servers': etcd.url,
      'bind-address': LOOPBACK,
      'advertise-address': LOOPBACK,
      'secure-port': port,
      // The reconciler will not advertise a loopback address.
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': '10.96.0.0/24',
      'tls-cert-file': write('server.crt', cert),
      'tls-private-key-file': write('server.key', key),
      'token-auth-file': write('tokens.csv', `${token},admin,admin,system:masters\n`),
      'authorization-mode': 'RBAC',
      'service-account-issuer': ISSUER,
      'service-account-key-file': signingKey,
      'service-account-signing-key-file': signingKey,
    }),
    isReady: async () => (await api('/readyz')) === 'ok',
  }).start();

  const kubeconfig = write(
    'kubeconfig',
    JSON.stringify({
      clusters: [{ name: 'test', cluster: { server: url, 'certificate-authority': caFile } }],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    }),
  );

  return {
    url,
    issuer: ISSUER,
    caFile,
    kubeconfig,
    api,
    /** Runs kubectl against this cluster, whatever the user's own configuration says. */
    async kubectl(args: string[], stdin = '') {
      const own = flags({ kubeconfig, 'cache-dir': join(folder, 'cache') });
      const running = promisify(execFile)(await findProgram('kubectl'), [...own, ...args]);
      running.child.stdin!.on('error', () => {}).end(stdin);
      return running;
    },
    async stop() {
      await Promise.all([dispatcher.destroy(), server.kill(), etcd.kill()]);
    },
  };
}
