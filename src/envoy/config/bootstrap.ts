import { admitdClusters, allClusters } from './clusters.ts';
import { admitdFilters } from './filters.ts';
import { istioFilter } from './istio.ts';
import { bufferBytes, edgeListener, requiredSettings, returnListeners } from './listener.ts';
import { monitoringClusters, probeListeners } from './monitoring.ts';
import { type Config, type EnvoyOptions, socketAddress, typed } from './options.ts';
import { routes } from './routes.ts';

const MAX_CONNECTIONS = 100_000;

const RUNTIME: Config = {
  layers: [
    {
      name: 'admitd',
      static_layer: {
        // Ends each ext_proc stream with a half-close, in place of a reset.
        'envoy.reloadable_features.ext_proc_graceful_grpc_close': true,
        // The default of 100 is too small for the expressions of bypass routes.
        're2.max_program_size.error_level': 32_768,
      },
    },
  ],
};

const CONNECTION_LIMIT: Config = {
  name: 'envoy.resource_monitors.global_downstream_max_connections',
  typed_config: typed('resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig', {
    max_active_downstream_connections: MAX_CONNECTIONS,
  }),
};

/** Drops unset fields, and gives a tree with no shared parts, which is safe to edit and prints without YAML aliases. */
const plain = (config: Config): Config => JSON.parse(JSON.stringify(config));

/** A whole configuration, for `envoy -c`. */
export function envoyBootstrap(options: EnvoyOptions): Config {
  const { adminPort } = options;
  return plain({
    admin: adminPort ? { address: socketAddress({ host: '127.0.0.1', port: adminPort }) } : undefined,
    layered_runtime: RUNTIME,
    overload_manager: { resource_monitors: [CONNECTION_LIMIT] },
    static_resources: {
      listeners: [edgeListener(options), ...returnListeners(options), ...probeListeners(options)],
      clusters: [...allClusters(options), ...monitoringClusters(options)],
    },
  });
}

/** What to add to an Envoy that is already set up, each part under the name of the field that it goes into. */
export function envoyParts(options: EnvoyOptions): Config {
  return plain({
    http_filters: admitdFilters(options),
    ...requiredSettings(options),
    routes: routes(options),
    per_connection_buffer_limit_bytes: bufferBytes(options.policy),
    listeners: returnListeners(options),
    clusters: admitdClusters(options),
    layered_runtime: RUNTIME,
  });
}

/** The same as a Kubernetes object, for an Istio gateway. */
export const envoyFilter = (options: EnvoyOptions): Config => plain(istioFilter(options));
