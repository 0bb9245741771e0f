// What lets a platform watch Envoy itself: a listener for probes and statistics, and traces.
import { originCluster } from './clusters.ts';
import { ROUTER_FILTER } from './filters.ts';
import { type Config, type EnvoyOptions, MANAGER_FILTER, managerConfig, socketAddress } from './options.ts';

const ADMIN_CLUSTER = 'envoy_admin';
const COLLECTOR_CLUSTER = 'trace_collector';

/** The admin interface can stop Envoy, so it stays on loopback, and only these two of its pages are passed on. */
export function probeListeners({ probes }: EnvoyOptions): Config[] {
  if (!probes) return [];
  const routes = ['/ready', '/stats/prometheus'].map((path) => ({
    match: { path, headers: [{ name: ':method', string_match: { exact: 'GET' } }] },
    route: { cluster: ADMIN_CLUSTER },
  }));
  const manager = {
    name: MANAGER_FILTER,
    typed_config: managerConfig({
      stat_prefix: 'probes',
      http_filters: [ROUTER_FILTER],
      route_config: { virtual_hosts: [{ name: 'probes', domains: ['*'], routes }] },
    }),
  };
  const filter_chains = [{ filters: [manager] }];
  // A busy Envoy must not look dead.
  return [{ name: 'probes', address: socketAddress(probes), ignore_global_conn_limit: true, filter_chains }];
}

export function monitoringClusters({ probes, adminPort, traces }: EnvoyOptions): Config[] {
  return [
    ...(probes ? [originCluster({ url: new URL(`http://127.0.0.1:${adminPort}`) }, ADMIN_CLUSTER)] : []),
    ...(traces ? [originCluster({ url: traces.collector }, COLLECTOR_CLUSTER)] : []),
  ];
}

/** The `tracing` of a connection manager. */
export function tracing({ traces }: EnvoyOptions): Config | undefined {
  if (!traces) return undefined;
  const uri = new URL('/v1/traces', traces.collector).href;
  return {
    random_sampling: { value: traces.percent },
    provider: {
      name: 'envoy.tracers.opentelemetry',
      typed_config: {
        '@type': 'type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig',
        service_name: 'envoy',
        http_service: { http_uri: { uri, cluster: COLLECTOR_CLUSTER, timeout: '5s' } },
      },
    },
  };
}
