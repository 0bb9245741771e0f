// How ioredis is set up. Its defaults queue and resend commands without end; here it does neither, and Store decides
// what is worth sending again.
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { Endpoint, RedisAddress } from './address.ts';

export type Client = Redis | Cluster;

/** How long a call may take. Envoy's time-out for Check is longer, so the refusal is admitd's own. */
export const COMMAND_TIMEOUT_MS = 1500;

/** A connection that owes a reply for this long is replaced. */
const SILENCE_MS = 2000;

/** What the URL does not say. */
export interface RedisSettings {
  /** In place of the URL's. */
  readonly password?: string;
  readonly sentinelUsername?: string;
  readonly sentinelPassword?: string;
  readonly tls?: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername'>;
  /** How many replicas must have a durable write. The default is 1 under Sentinel and Cluster, and otherwise 0. */
  readonly replicas?: number;
}

/** The first attempt is immediate, so that a connection that merely broke fails no request. */
const backOff = (attempt: number): number => Math.min((attempt - 1) * 50, 250);

/** Makes connections, none of which opens before it is told to. */
export class Dialer {
  readonly #address: RedisAddress;
  readonly #settings: RedisSettings;
  readonly #options: RedisOptions & { tls: ConnectionOptions | undefined };

  constructor(address: RedisAddress, settings: RedisSettings) {
    const { topology, endpoints, username, db } = address;
    const password = settings.password ?? address.password;
    if (username && !password) {
      throw new Error('the Redis URL names a user but no password: write USER:PASSWORD@, or :PASSWORD@ with no user');
    }
    if (!address.tls && Object.values(settings.tls ?? {}).some(Boolean)) {
      throw new Error('TLS settings are given for Redis, but its URL does not start with rediss');
    }
    // Node sends no server name unless it is given one, and some managed services route by it.
    const ownName = topology === 'standalone' && !isIP(endpoints[0].host) ? endpoints[0].host : undefined;
    this.#address = address;
    this.#settings = settings;
    this.#options = {
      username,
      password,
      db,
      tls: address.tls ? { ...settings.tls, servername: settings.tls?.servername ?? ownName } : undefined,
      lazyConnect: true,
      // These four leave the handshake at AUTH, which keeps the ACL small. Link does the checking.
      protocol: 2,
      disableClientInfo: true,
      maintNotifications: 'disabled',
      enableReadyCheck: false,
      autoResubscribe: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      commandTimeout: COMMAND_TIMEOUT_MS,
      socketTimeout: SILENCE_MS,
      connectTimeout: SILENCE_MS,
      disconnectTimeout: 100,
    };
  }

  /** To one server. It fails commands at once while it is down, and keeps trying to come back. */
  server(endpoint: Endpoint): Redis {
    return this.#connection(endpoint);
  }

  /** To the URL's server, or to whichever one the sentinels call the primary. */
  primary(): Redis {
    const { topology, endpoints, name, tls } = this.#address;
    if (topology !== 'sentinel') return this.server(endpoints[0]);
    return this.#connection({
      sentinels: [...endpoints],
      name,
      sentinelUsername: this.#settings.sentinelUsername,
      sentinelPassword: this.#settings.sentinelPassword,
      sentinelTLS: this.#options.tls,
      enableTLSForSentinelMode: tls,
      sentinelCommandTimeout: COMMAND_TIMEOUT_MS,
      sentinelRetryStrategy: (attempt) => backOff(attempt + 1),
      sentinelReconnectStrategy: () => 1000,
      // A primary that has been replaced goes on accepting writes until a sentinel gets round to telling it.
      failoverDetector: true,
    });
  }

  cluster(): Cluster {
    return new Cluster([...this.#address.endpoints], {
      redisOptions: this.#options,
      lazyConnect: true,
      enableOfflineQueue: false,
      // Otherwise one shard without a primary would keep a new replica from the others.
      enableReadyCheck: false,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      clusterRetryStrategy: (attempt) => backOff(attempt + 1),
      // Certificates name hosts, not the addresses that they resolve to.
      dnsLookup: (host, done) => done(null, host),
    });
  }

  #connection(where: RedisOptions): Redis {
    return new Redis({ ...this.#options, ...where, enableOfflineQueue: false, retryStrategy: backOff } as never);
  }
}
