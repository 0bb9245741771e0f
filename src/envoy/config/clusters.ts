import { isIP } from 'node:net';
import { type Config, type Endpoint, type EnvoyOptions, socketAddress, typed } from './options.ts';
import { relayOf } from './relay.ts';
import { upstreamTls } from './tls.ts';

export const CLUSTERS = {
  check: 'admitd_check',
  grpc: 'admitd_grpc',
  agent: 'admitd_agent',
  relay: 'admitd_relay',
  origin: 'origin',
} as const;

/** Where Envoy's official image keeps the public roots. */
const SYSTEM_CA = '/etc/ssl/certs/ca-certificates.crt';

// Every open response holds one stream to admitd and one to the origin, and Envoy's default is 1,024 of each.
const MAX_OPEN = 1_000_000;

// Refusing a Check costs a replica most of what deciding it does, so only Envoy can shed load. This many leaves room for
// a burst, and one replica works through them well within a Check's time-out.
const DEFAULT_MAX_CHECKS = 2048;

function breakers(requests: number): Config {
  const limits = { max_pending_requests: requests, max_requests: requests };
  return { thresholds: [{ max_connections: MAX_OPEN, max_retries: MAX_OPEN, ...limits }] };
}

/** Tries another replica when the call provably never reached the first. */
export const RETRY_UNSENT: Config = {
  retry_on: 'connect-failure,refused-stream',
  num_retries: 3,
  // For a gRPC service the base is a second by default, and Envoy takes the maximum as each attempt's time-out too.
  retry_back_off: { base_interval: '0.005s', max_interval: '60s' },
  retry_host_predicate: [
    {
      name: 'envoy.retry_host_predicates.previous_hosts',
      typed_config: typed('retry.host.previous_hosts.v3.PreviousHostsPredicate'),
    },
  ],
  // A dead replica has no open requests, so the balancer keeps choosing it.
  host_selection_retry_max_attempts: 32,
};

const BY_DNS: Config = {
  name: 'envoy.cluster.dns',
  // A new replica must be known before the old ones have drained.
  typed_config: typed('clusters.dns.v3.DnsCluster', { dns_lookup_family: 'V4_PREFERRED', dns_refresh_rate: '1s' }),
};

function cluster(name: string, endpoints: readonly Endpoint[], protocol: Config): Config {
  const byName = endpoints.some(({ host }) => !isIP(host));
  return {
    name,
    ...(byName ? { cluster_type: BY_DNS } : { type: 'STATIC' }),
    load_assignment: {
      cluster_name: name,
      endpoints: [{ lb_endpoints: endpoints.map((endpoint) => ({ endpoint: { address: socketAddress(endpoint) } })) }],
    },
    circuit_breakers: breakers(MAX_OPEN),
    typed_extension_protocol_options: {
      'envoy.extensions.upstreams.http.v3.HttpProtocolOptions': typed(
        'upstreams.http.v3.HttpProtocolOptions',
        protocol,
      ),
    },
  };
}

/** `idleTimeout` must be shorter than the server's own, or a request can meet a connection as the server closes it. */
function http1(idleTimeout: string): Config {
  return {
    common_http_protocol_options: { idle_timeout: idleTimeout },
    explicit_http_config: { http_protocol_options: {} },
  };
}

/** What takes a draining or dead replica out of use. */
function replicaHealth(check: Config): Config {
  return {
    connect_timeout: '0.5s',
    health_checks: [
      {
        timeout: '2s',
        // Every Envoy checks four listeners of every replica, so this is paid many times over.
        interval: '1s',
        no_traffic_interval: '1s',
        unhealthy_interval: '0.25s',
        unhealthy_threshold: 2,
        healthy_threshold: 1,
        ...check,
      },
    ],
    common_lb_config: {
      // By default Envoy ignores health once half the replicas are out. Here it does so only when all are.
      healthy_panic_threshold: { value: 1 },
      // By default a change of health can take a second to reach the threads that choose a replica.
      update_merge_window: '0s',
    },
    // Otherwise a replica that has left DNS stays in use for as long as it looks healthy.
    ignore_health_on_host_removal: true,
  };
}

/** A cluster for one of the replicas' HTTP listeners, which must answer GET /readyz. */
function replicaHttpCluster(name: string, endpoints: readonly Endpoint[]): Config {
  return { ...cluster(name, endpoints, http1('60s')), ...replicaHealth({ http_health_check: { path: '/readyz' } }) };
}

function grpcCluster(name: string, { grpc, grpcTls }: EnvoyOptions): Config {
  const protocol = {
    // Node's HTTP/2 server drops a connection at its 1,000th stream reset, failing other calls with it, and Envoy
    // resets a Check whenever its client hangs up. No connection gets that far.
    common_http_protocol_options: { max_requests_per_connection: 900 },
    // A frozen replica cannot cut its streams, so Envoy must: together these make the 5 s of a revocation's promise.
    explicit_http_config: { http2_protocol_options: { connection_keepalive: { interval: '1s', timeout: '3.5s' } } },
  };
  return {
    ...cluster(name, grpc, protocol),
    ...replicaHealth({ grpc_health_check: {} }),
    // A replica that falls behind is given less.
    lb_policy: 'LEAST_REQUEST',
    transport_socket: grpcTls && upstreamTls({ ...grpcTls, name: grpcTls.name ?? grpc[0]?.host ?? '', http2: true }),
  };
}

/** A cluster for the origin, or for another HTTP server that a URL names. */
export function originCluster(
  { url, ca = SYSTEM_CA, http2 }: EnvoyOptions['origin'],
  name: string = CLUSTERS.origin,
): Config {
  const secure = url.protocol === 'https:';
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port || (secure ? 443 : 80));
  // Node, Apache and uvicorn close an idle connection after 5 s.
  const protocol = http2 ? { explicit_http_config: { http2_protocol_options: {} } } : http1('4s');
  return {
    ...cluster(name, [{ host, port }], protocol),
    transport_socket: secure ? upstreamTls({ name: host, ca, http2 }) : undefined,
  };
}

/** The clusters that lead to admitd. */
export function admitdClusters(options: EnvoyOptions): Config[] {
  // Checks have a cluster of their own, because streams stay open and their number says nothing of load.
  const checks = {
    ...grpcCluster(CLUSTERS.check, options),
    circuit_breakers: breakers(options.maxChecks ?? DEFAULT_MAX_CHECKS),
  };
  const relay = relayOf(options);
  return [
    checks,
    grpcCluster(CLUSTERS.grpc, options),
    replicaHttpCluster(CLUSTERS.agent, options.agent),
    ...(relay ? [replicaHttpCluster(CLUSTERS.relay, relay.endpoints)] : []),
  ];
}

export function allClusters(options: EnvoyOptions): Config[] {
  return [...admitdClusters(options), originCluster(options.origin)];
}
