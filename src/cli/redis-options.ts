import { readFileSync } from 'node:fs';
import type { Option } from 'commander';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Store } from '../redis/store.ts';
import { setting, wholeNumber } from './flags.ts';

export interface RedisFlags {
  readonly redis: string;
  readonly redisPassword?: string;
  readonly redisSentinelUser?: string;
  readonly redisSentinelPassword?: string;
  readonly redisCa?: string;
  readonly redisCert?: string;
  readonly redisKey?: string;
  readonly redisServerName?: string;
  readonly redisReplicas?: number;
}

// The URL has no parser here, because commander prints a value that one rejects, password and all.
export const redisOptions: readonly Option[] = [
  setting(
    '--redis <url>',
    'redis://HOST, redis+sentinel://HOST,HOST/NAME or redis+cluster://HOST,HOST; rediss for TLS',
  ).default('redis://127.0.0.1:6379'),
  setting('--redis-password <password>', "in place of the URL's"),
  setting('--redis-sentinel-user <name>', 'the ACL user at the sentinels'),
  setting('--redis-sentinel-password <password>', 'the password at the sentinels'),
  setting('--redis-ca <file>', "the authority that signed Redis's certificates (default: Node's own list)"),
  setting('--redis-cert <file>', 'a client certificate for Redis'),
  setting('--redis-key <file>', "that certificate's key"),
  setting('--redis-server-name <name>', "the name in Redis's certificates (default: the host connected to)"),
  setting(
    '--redis-replicas <count>',
    "Redis replicas that must confirm a revocation or a key's claim (default: 1 under Sentinel and Cluster, else 0)",
  ).argParser(wholeNumber(0, 99)),
];

function readPem(name: string, file: string | undefined): string | undefined {
  if (!file) return undefined;
  try {
    const text = readFileSync(file, 'utf8').trimStart();
    if (!text.includes('-----BEGIN ')) throw new Error(`${file} is not a PEM file`);
    return text;
  } catch (error) {
    throw new Error(`${name}: ${(error as Error).message}`);
  }
}

/** A secret that was made with `echo` ends in a line break, which is no part of it. */
const secret = (text: string | undefined): string | undefined => text?.replace(/[\r\n]+$/, '') || undefined;

export async function openStore(flags: RedisFlags, log: Logger, registry: Registry): Promise<Store> {
  if (!flags.redisCert !== !flags.redisKey) throw new Error('--redis-cert and --redis-key go together');
  const pems = {
    ca: readPem('--redis-ca', flags.redisCa),
    cert: readPem('--redis-cert', flags.redisCert),
    key: readPem('--redis-key', flags.redisKey),
  };
  const [{ createSecureContext }, { Store }] = await Promise.all([import('node:tls'), import('../redis/store.ts')]);
  try {
    createSecureContext(pems);
  } catch (error) {
    throw new Error(`--redis-cert and --redis-key are not a usable pair: ${(error as Error).message}`);
  }
  return Store.open(flags.redis, log, registry, {
    password: secret(flags.redisPassword),
    sentinelUsername: flags.redisSentinelUser,
    sentinelPassword: secret(flags.redisSentinelPassword),
    tls: { ...pems, servername: flags.redisServerName },
    replicas: flags.redisReplicas,
  });
}
