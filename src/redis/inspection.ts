// Whether a server can keep admitd's promises. It is judged by INFO, because managed services block CONFIG.

export interface Fault {
  readonly message: string;
  /**
   * `unfit` lasts until a person changes something. `demoted` calls for a new connection, which may lead elsewhere.
   * `away` should pass.
   */
  readonly kind: 'unfit' | 'demoted' | 'away';
}

const unfit = (message: string): Fault => ({ kind: 'unfit', message });

export const DEMOTED: Fault = { kind: 'demoted', message: 'Redis is a replica, and admitd needs the primary' };

export const field = (info: string, name: string): string | undefined =>
  new RegExp(`^${name}:(.*?)\\r?$`, 'm').exec(info)?.[1];

export function faultIn(info: string, inCluster: boolean): Fault | undefined {
  const version = field(info, 'redis_version') ?? 'unknown';
  const policy = field(info, 'maxmemory_policy') ?? 'unknown';
  if (field(info, '(?:redis|server)_mode') === 'sentinel') {
    return unfit('the Redis URL leads to a sentinel: write it as redis+sentinel://HOST:PORT/NAME');
  }
  if (!(Number.parseInt(version, 10) >= 7)) return unfit(`Redis is version ${version}, and admitd needs 7.0 or later`);
  if (policy !== 'noeviction') {
    return unfit(
      `Redis may evict keys (maxmemory-policy is ${policy}), which would forget budgets, revocations and ` +
        'idempotency keys: set maxmemory-policy to noeviction',
    );
  }
  if (!inCluster && field(info, 'cluster_enabled') === '1') {
    return unfit('the Redis URL leads to a node of a cluster: write it as redis+cluster://HOST:PORT');
  }
  if (field(info, 'loading') === '1') return { kind: 'away', message: 'Redis is loading its data' };
  // A cluster's replica redirects to its primary.
  return !inCluster && field(info, 'role') === 'slave' ? DEMOTED : undefined;
}

/** Only the message is kept: ioredis attaches commands and their arguments to its errors. */
export function faultOf(error: Error & { lastNodeError?: Error }): Fault {
  const { message, code } = (error.lastNodeError ?? error) as Error & { code?: string };
  if (/\b(WRONGPASS|NOAUTH|NOPERM)\b/.test(message)) return unfit(`Redis refused admitd's credentials: ${message}`);
  if (message.includes('cluster support disabled')) {
    return unfit('the Redis URL starts with redis+cluster, but its server is not part of a cluster');
  }
  if (message.includes('No such master')) return unfit('no sentinel knows a primary by the name in the Redis URL');
  if (/DB index is out of range/.test(message)) return unfit('Redis has no database with the number in its URL');
  // A name with several addresses fails with an AggregateError, whose message is empty.
  return { kind: 'away', message: `Redis is unreachable: ${message || code}` };
}
