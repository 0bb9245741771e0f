// Redis, admitd's replicas and Envoy on loopback: what `admitd dev`, the tests and the benchmarks all run.
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { envoyBootstrap } from '../envoy/config/bootstrap.ts';
import type { Config, EnvoyOptions } from '../envoy/config/options.ts';
import { generateSigningKeys } from '../identity/key-file.ts';
import { loadPolicy } from '../policy/load.ts';
import type { Wiring } from '../protocol/request.ts';
import type { Child } from './child.ts';
import { type EnvoyRunOptions, type LocalEnvoy, startEnvoy } from './envoy.ts';
import { scratchFolder } from './leftovers.ts';
import { freePort, isFree, LOOPBACK } from './ports.ts';
import { type LocalRedis, type RedisOptions, startRedis } from './redis.ts';
import { createReplica, endpointsOf, type Replica } from './replica.ts';

export interface StackOptions {
  readonly policyFile: string;
  readonly origin: string;
  /** Envoy's. */
  readonly port?: number;
  readonly replicas?: number;
  readonly wiring?: Wiring;
  /** The URL of a Redis to use, or how to start one. */
  readonly redis?: string | RedisOptions;
  /** Without it, events arrive at `onLine` from each replica's stdout. */
  readonly eventsFile?: string;
  readonly operatorToken?: string;
  /** The Node binary that runs the replicas, and its flags. */
  readonly node?: string;
  readonly nodeArgs?: readonly string[];
  /** Further flags for `admitd serve`. They come last, so they win. */
  readonly serveFlags?: readonly string[] | ((replica: number) => readonly string[]);
  readonly env?: NodeJS.ProcessEnv | ((replica: number) => NodeJS.ProcessEnv);
  /** Replaces options of the configuration generator: TLS, for example. */
  readonly envoyOptions?: Partial<EnvoyOptions>;
  /** Edits the generated configuration in place. */
  editEnvoy?(bootstrap: Config): void;
  readonly envoy?: Pick<EnvoyRunOptions, 'concurrency' | 'logLevel'>;
  onLine?(line: string, stream: 'stdout' | 'stderr', source: string): unknown;
  /** Called when a process ends unasked. Nothing is restarted. */
  onDeath?(source: string, how: string): void;
}

export interface Stack {
  /** Envoy's URL. */
  readonly edge: string;
  readonly envoy: LocalEnvoy;
  readonly replicas: readonly Replica[];
  readonly redisUrl: string;
  /** Absent if a URL was given. */
  readonly redis?: LocalRedis;
  readonly operatorToken: string;
  readonly signingKeysFile: string;
  /** Kills every process at once. */
  stop(): Promise<void>;
  /** The same, but the replicas first write their last events and release their slots. */
  drain(): Promise<void>;
}

const replicaName = (index: number): string => `replica ${index + 1}`;

/** Resolves once a request to the edge will be decided. If any part fails to start, the others are stopped. */
export async function startStack(options: StackOptions): Promise<Stack> {
  const { policyFile, wiring = 'both', serveFlags = [], env, eventsFile } = options;
  const policy = loadPolicy(policyFile, { wiring });
  const port = options.port ?? (await freePort());
  // Envoy would share the port with another Envoy, and say nothing.
  if (!(await isFree(port))) throw new Error(`cannot listen on port ${port}: it is in use, or needs privileges`);

  const operatorToken = options.operatorToken ?? randomBytes(24).toString('hex');
  const signingKeysFile = join(scratchFolder(), 'signing-keys.json');
  await writeFile(signingKeysFile, JSON.stringify(await generateSigningKeys()), { mode: 0o600 });

  const watch = (source: string) => ({
    onLine: (line: string, stream: 'stdout' | 'stderr') => options.onLine?.(line, stream, source),
    onDeath: (how: string) => options.onDeath?.(source, how),
  });
  const started: Child[] = [];
  const stop = async (): Promise<void> => {
    for (const child of started.toReversed()) await child.kill();
  };

  try {
    const given = options.redis;
    const redis = typeof given === 'string' ? undefined : await startRedis({ ...given, ...watch('Redis') });
    if (redis) started.push(redis);
    const redisUrl = redis?.url ?? String(given);

    const relayReturn = { host: LOOPBACK, port: await freePort() };
    const replicas: Replica[] = [];
    for (let index = 0; index < (options.replicas ?? 1); index++) {
      const name = replicaName(index);
      const flags = [
        ...['--policy', policyFile, '--signing-keys', signingKeysFile, '--wiring', wiring],
        ...['--relay-return', `http://${LOOPBACK}:${relayReturn.port}`],
        // Envoy is near, and soon learns that a replica is draining.
        ...['--drain-delay', '1.5s'],
        ...(eventsFile ? ['--events', eventsFile] : []),
        ...(typeof serveFlags === 'function' ? serveFlags(index) : serveFlags),
      ];
      // Any user of the machine can read a command line.
      const secrets = { ADMITD_REDIS: redisUrl, ADMITD_OPERATOR_TOKEN: operatorToken };
      const ownEnv = { ...secrets, ...(typeof env === 'function' ? env(index) : env) };
      const { node, nodeArgs } = options;
      replicas.push(await createReplica({ name, flags, env: ownEnv, node, nodeArgs, ...watch(name) }));
    }
    started.push(...replicas);
    await Promise.all(replicas.map((replica) => replica.start()));

    const bootstrap = envoyBootstrap({
      policy,
      wiring,
      listen: { host: LOOPBACK, port },
      origin: { url: new URL(options.origin) },
      grpc: endpointsOf(replicas, 'grpc'),
      agent: endpointsOf(replicas, 'agent'),
      relay: { endpoints: endpointsOf(replicas, 'relay'), return: relayReturn },
      ...options.envoyOptions,
    });
    options.editEnvoy?.(bootstrap);
    const envoy = await startEnvoy(bootstrap, { ...options.envoy, ...watch('Envoy') });
    started.push(envoy);

    const drain = async (): Promise<void> => {
      // Without Envoy no stream is left for the replicas to wait for.
      await envoy.kill();
      await Promise.all(replicas.map((replica) => replica.stop()));
      await stop();
    };
    const edge = `${options.envoyOptions?.tls ? 'https' : 'http'}://${LOOPBACK}:${port}`;
    return { edge, envoy, replicas, redisUrl, redis, operatorToken, signingKeysFile, stop, drain };
  } catch (error) {
    await stop();
    throw error;
  }
}
