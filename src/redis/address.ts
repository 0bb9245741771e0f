// Reads `redis[s][+sentinel|+cluster]://[user:password@]host[:port][,...][/name][/db]`.
// The URL may hold a password, so no error repeats any part of it.
import { unescape as percentDecode } from 'node:querystring';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface RedisAddress {
  readonly topology: 'standalone' | 'sentinel' | 'cluster';
  readonly tls: boolean;
  /** The server, the sentinels, or some of the cluster's nodes. */
  readonly endpoints: readonly [Endpoint, ...Endpoint[]];
  readonly username?: string;
  readonly password?: string;
  /** The name by which the sentinels know the primary. */
  readonly name?: string;
  readonly db: number;
}

// The credentials run to the last `@`, so a password pasted without percent-encoding is still read whole.
const URL_FORM = /^(?:redis|valkey)(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^:]*)(?::(.*))?@)?([^/?#]*)([^?#]*)(.*)$/is;
const ENDPOINT_FORM = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

function invalid(why: string): never {
  throw new Error(`the Redis URL ${why}`);
}

function readEndpoint(text: string, defaultPort: number): Endpoint {
  const [, ipv6, name, digits] = ENDPOINT_FORM.exec(text.trim()) ?? [];
  const port = digits === undefined ? defaultPort : Number(digits);
  if (port < 1 || port > 65_535) invalid('has a port outside 1 to 65535');
  return { host: ipv6 ?? name ?? invalid('needs a host, as NAME, NAME:PORT or [IPV6]:PORT'), port };
}

export function readAddress(url: string): RedisAddress {
  const [, secure, kind = 'standalone', username, password, hosts = '', path = '', rest] =
    URL_FORM.exec(url.trim()) ??
    invalid('must start with redis://, redis+sentinel:// or redis+cluster:// (or rediss, for TLS)');
  if (rest) invalid('takes no query: TLS and durability are set by the --redis-* flags');

  const topology = kind.toLowerCase() as RedisAddress['topology'];
  const [first = '', ...others] = hosts.split(',');
  if (topology === 'standalone' && others.length > 0) {
    invalid('names several hosts, so it must start with redis+sentinel:// or redis+cluster://');
  }
  const endpointOf = (text: string): Endpoint => readEndpoint(text, topology === 'sentinel' ? 26_379 : 6379);

  const segments = path
    .split('/')
    .filter(Boolean)
    .map((segment) => percentDecode(segment));
  const name = topology === 'sentinel' ? segments.shift() : undefined;
  if (topology === 'sentinel' && !name) invalid("must end in the primary's name, as in redis+sentinel://HOST/mymaster");
  const db = segments.join('/') || '0';
  if (!/^\d{1,5}$/.test(db)) invalid('may end only in a database number');
  if (topology === 'cluster' && Number(db) !== 0) invalid('names a database, but a cluster has only database 0');

  return {
    topology,
    tls: secure !== '',
    endpoints: [endpointOf(first), ...others.map(endpointOf)],
    username: username ? percentDecode(username) : undefined,
    password: password ? percentDecode(password) : undefined,
    name,
    db: Number(db),
  };
}
