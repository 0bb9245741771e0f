import { type Cluster, Redis } from 'ioredis';

export type Client = Redis | Cluster;

/** How long a command may take. Envoy's time-out for Check is longer, so the refusal is admitd's own. */
export const COMMAND_TIMEOUT_MS = 1500;

/** Opens a connection that fails commands at once while it is down, and keeps trying to come back. */
export function connect(url: string): Client {
  return new Redis(url, {
    lazyConnect: true,
    enableOfflineQueue: false,
    commandTimeout: COMMAND_TIMEOUT_MS,
    socketTimeout: 2 * COMMAND_TIMEOUT_MS,
    connectTimeout: 2 * COMMAND_TIMEOUT_MS,
    maxRetriesPerRequest: null,
    retryStrategy: (attempt: number): number => Math.min(attempt * 50, 500),
    // A demoted primary stays connected and refuses every write.
    reconnectOnError: (error: Error): boolean => error.message.startsWith('READONLY'),
  });
}
