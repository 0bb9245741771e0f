// The parts for an Envoy of one's own, as the EnvoyFilter that adds them to an Istio gateway.
import { admitdClusters, CLUSTERS } from './clusters.ts';
import { admitdFilters, ROUTER_FILTER } from './filters.ts';
import { bufferBytes, requiredSettings } from './listener.ts';
import { type Config, type EnvoyOptions, MANAGER_FILTER, managerConfig } from './options.ts';
import { ownRoutes } from './routes.ts';

const patch = (applyTo: string, operation: string, value: Config, match: Config = {}): Config => ({
  applyTo,
  match: { context: 'GATEWAY', ...match },
  patch: { operation, value },
});

const inManager = (more: Config = {}): Config => ({
  listener: { filterChain: { filter: { name: MANAGER_FILTER, ...more } } },
});

/** Bypass routes lead to Istio's own cluster for the origin, so that the mesh's TLS applies. */
function throughMesh(route: Config, { origin: { url } }: EnvoyOptions): Config {
  const action = route.route as Config;
  if (action.cluster !== CLUSTERS.origin) return route;
  const port = url.port || (url.protocol === 'https:' ? 443 : 80);
  return { ...route, route: { ...action, cluster: `outbound|${port}||${url.hostname}` } };
}

/** The filters go on every listener, so that no port is left open. admitd's routes go on the public one. */
export function istioFilter(options: EnvoyOptions): Config {
  if (options.wiring === 'proc')
    throw new Error("--istio needs the wiring both or authz: Istio writes the origin's routes");
  const settings = managerConfig(requiredSettings(options));
  const beforeRouter = inManager({ subFilter: { name: ROUTER_FILTER.name } });
  const onPublicPort = { routeConfiguration: { portNumber: options.listen.port } };
  const configPatches = [
    ...admitdClusters(options).map((cluster) => patch('CLUSTER', 'ADD', cluster)),
    patch('LISTENER', 'MERGE', { per_connection_buffer_limit_bytes: bufferBytes(options.policy) }),
    patch('NETWORK_FILTER', 'MERGE', { typed_config: settings }, inManager()),
    ...admitdFilters(options, false).map((filter) => patch('HTTP_FILTER', 'INSERT_BEFORE', filter, beforeRouter)),
    ...ownRoutes(options)
      .toReversed()
      .map((route) => patch('HTTP_ROUTE', 'INSERT_FIRST', throughMesh(route, options), onPublicPort)),
  ];
  return {
    apiVersion: 'networking.istio.io/v1alpha3',
    kind: 'EnvoyFilter',
    metadata: { name: 'admitd' },
    spec: { workloadSelector: { labels: { 'admitd/gateway': 'istio' } }, configPatches },
  };
}
