// One real Redis process, which admitd may reach only as the ACL user that docs/redis.md describes.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { Child } from '../../src/dev/child.ts';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import { findProgram } from '../../src/dev/programs.ts';
import { createAuthority } from './certificates.ts';
import { startFaultProxy } from './fault-proxy.ts';

export const PASSWORD = 'p@ss/w0rd,%#?';
export const SENTINEL_PASSWORD = 'watchword';

const DOCS = readFileSync(new URL('../../docs/redis.md', import.meta.url), 'utf8');

/** The rules of an `ACL SETUSER` example in the docs, after its password. */
export function documentedAcl(user: string) {
  return new RegExp(`ACL SETUSER ${user} on >PASSWORD([^\`]+)`).exec(DOCS)![1].trim().replace(/\s+/g, ' ');
}

/** Files for both ends of mutual TLS. */
export async function writeCertificates() {
  const authority = await createAuthority();
  const [server, client] = await Promise.all([authority.server(), authority.client('spiffe://test/admitd')]);
  const folder = scratchFolder();
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  return {
    ca: write('ca.pem', authority.ca),
    serverCert: write('server.pem', server.cert),
    serverKey: write('server.key', server.key),
    cert: write('client.pem', client.cert),
    key: write('client.key', client.key),
    pems: { ca: authority.ca, ...client },
  };
}

export interface NodeOptions {
  program?: 'redis' | 'valkey';
  certificates?: Awaited<ReturnType<typeof writeCertificates>>;
  /** Puts a fault proxy in front of the node, and makes that the address that everyone is told. */
  proxied?: boolean;
  sentinel?: boolean;
  /** Lines of configuration, given the port that others are told. */
  settings?(port: number): string[];
}

export async function startNode({ program = 'redis', certificates, proxied, sentinel, settings }: NodeOptions = {}) {
  const ownPort = await freePort();
  const proxy = proxied ? await startFaultProxy(ownPort) : undefined;
  const port = proxy?.port ?? ownPort;
  const folder = scratchFolder();
  const file = join(folder, 'redis.conf');
  const listening = certificates
    ? [
        'port 0',
        `tls-port ${ownPort}`,
        `tls-ca-cert-file "${certificates.ca}"`,
        `tls-cert-file "${certificates.serverCert}"`,
        `tls-key-file "${certificates.serverKey}"`,
        'tls-replication yes',
        'tls-cluster yes',
      ]
    : [`port ${ownPort}`];
  const role = sentinel
    ? [`user admitd-sentinel on >${SENTINEL_PASSWORD} ${documentedAcl('admitd-sentinel')}`]
    : [
        `user admitd on >${PASSWORD} ${documentedAcl('admitd')}`,
        'save ""',
        'repl-diskless-sync-delay 0',
        `replica-announce-port ${port}`,
      ];
  writeFileSync(
    file,
    [`bind ${LOOPBACK}`, `dir "${folder}"`, ...listening, ...role, ...(settings?.(port) ?? [])].join('\n'),
  );

  const child = new Child({
    name: sentinel ? 'Sentinel' : 'Redis',
    command: await findProgram(program),
    args: sentinel ? [file, '--sentinel'] : [file],
    env: { LC_ALL: 'C' },
    isReady: ({ output }) => /Ready to accept connections|\+monitor/.test(output),
  });
  await child.start();
  /** The test's own way in: every permission, and no proxy. */
  const admin = new Redis({
    host: LOOPBACK,
    port: ownPort,
    tls: certificates?.pems,
    protocol: 2,
    enableReadyCheck: false,
    retryStrategy: () => 50,
    commandTimeout: 10_000,
  }).on('error', () => {});

  return Object.assign(child, {
    port,
    admin,
    proxy: proxy!,
    async isPrimary() {
      return child.running && (await admin.role())[0] === 'master';
    },
    async dispose() {
      admin.disconnect();
      await Promise.all([child.kill(), proxy?.stop()]);
    },
  });
}

export type RedisNode = Awaited<ReturnType<typeof startNode>>;
