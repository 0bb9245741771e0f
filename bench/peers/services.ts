// Starts the peers' binaries, on loopback, with the configuration in this folder.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseEnv } from 'node:util';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import type { LocalRedis } from '../../src/dev/redis.ts';
import type { Context } from '../context.ts';
import { type GrpcServer, startGrpcServer } from '../rigs/server.ts';

export const configFile = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

export async function startOpa(context: Context, binary: string, jwksFile: string): Promise<GrpcServer> {
  const folder = scratchFolder();
  const data = join(folder, 'data.json');
  writeFileSync(data, JSON.stringify({ jwks: readFileSync(jwksFile, 'utf8') }));
  const args = [
    ...['run', '--server', '--skip-version-check', '--optimize-store-for-read-speed', '--log-level=error'],
    ...[`--addr=${LOOPBACK}:${await freePort()}`, `--config-file=${configFile('opa.yaml')}`],
    ...[configFile('opa.rego'), data],
  ];
  return startGrpcServer(context, (port) => ({
    name: 'OPA',
    // Its decision log goes to a file, as admitd's events do, and not through the load generator.
    command: 'sh',
    args: ['-c', 'exec "$@" 2>"$DECISIONS"', 'sh', binary, ...args],
    env: { GRPC_PORT: String(port), DECISIONS: join(folder, 'decisions.jsonl') },
  }));
}

export async function startRatelimit(context: Context, binary: string, redis: LocalRedis): Promise<GrpcServer> {
  const root = scratchFolder();
  mkdirSync(join(root, 'bench/config'), { recursive: true });
  copyFileSync(configFile('ratelimit.yaml'), join(root, 'bench/config/ratelimit.yaml'));
  const env = {
    ...parseEnv(readFileSync(configFile('ratelimit.env'), 'utf8')),
    RUNTIME_ROOT: root,
    RUNTIME_SUBDIRECTORY: 'bench',
    REDIS_URL: `${LOOPBACK}:${redis.port}`,
    PORT: String(await freePort()),
    DEBUG_PORT: String(await freePort()),
  };
  return startGrpcServer(context, (port) => ({
    name: 'ratelimit',
    command: binary,
    args: [],
    env: { ...env, GRPC_PORT: String(port) },
  }));
}

/** With `redis` storage, not `redis_cached`, which counts in memory and so lets replicas overspend. */
export async function startLimitador(context: Context, binary: string, redis: LocalRedis): Promise<GrpcServer> {
  const http = ['--http-ip', LOOPBACK, '--http-port', String(await freePort())];
  return startGrpcServer(context, (port) => ({
    name: 'Limitador',
    command: binary,
    args: ['--rls-ip', LOOPBACK, '--rls-port', String(port), ...http, configFile('limitador.yaml'), 'redis', redis.url],
    env: { TRACING_ENDPOINT: undefined },
  }));
}
