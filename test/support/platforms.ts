// Turns admitd's own Envoy configuration into what Envoy Gateway 1.9 and Istio 1.31 make of the overlays in deploy/.
// ADMITD_TEST_EDGE=gateway or istio runs any test that way.
import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { AUTHZ_FILTER, PROC_FILTER } from '../../src/envoy/messages.ts';
import { duration } from '../../src/policy/units.ts';

const PROTOCOL = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';

const managerOf = (listener) => listener.filter_chains[0].filters[0].typed_config;
const hostOf = (listener) => managerOf(listener).route_config.virtual_hosts[0];
const seconds = (text: string) => `${duration.parse(text) / 1000}s`;
const bytes = (quantity: string) => Number.parseInt(quantity, 10) * { Ki: 2 ** 10, Mi: 2 ** 20 }[quantity.slice(-2)]!;

function gatewaySpec(file: string, kind: string) {
  const text = readFileSync(new URL(`../../deploy/components/envoy-gateway/${file}`, import.meta.url), 'utf8');
  return parseAllDocuments(text)
    .map((document) => document.toJS())
    .find((object) => object.kind === kind).spec;
}

/**
 * Both normalise paths, set no runtime flag of admitd's, open a stream for every request, and make the relay's way back a
 * listener like any other.
 */
function asAnyPlatform({ layered_runtime, static_resources: { listeners } }) {
  delete layered_runtime.layers[0].static_layer['envoy.reloadable_features.ext_proc_graceful_grpc_close'];
  for (const listener of listeners) {
    const manager = Object.assign(managerOf(listener), {
      use_remote_address: true,
      normalize_path: true,
      path_with_escaped_slashes_action: 'KEEP_UNCHANGED',
      upgrade_configs: [{ upgrade_type: 'websocket' }],
    });
    manager.http_filters = manager.http_filters.map((filter) => filter.typed_config.extension_config ?? filter);
    delete manager.request_headers_timeout;
    delete manager.max_request_headers_kb;
    delete manager.common_http_protocol_options;
    for (const route of hostOf(listener).routes) if (route.name === 'admitd_enforced') route.match = { prefix: '/' };
  }
}

function gatewayFilters(filters) {
  const { extAuth } = gatewaySpec('filters.yaml', 'SecurityPolicy');
  const [extProc] = gatewaySpec('filters.yaml', 'EnvoyExtensionPolicy').extProc;
  const settings = {
    [AUTHZ_FILTER]: ({ grpc_service }) => ({
      transport_api_version: 'V3',
      grpc_service: { ...grpc_service, timeout: seconds(extAuth.timeout) },
      status_on_error: { code: extAuth.statusOnError },
    }),
    // It has no trailer mode, max_message_timeout or route_cache_action.
    [PROC_FILTER]: ({ grpc_service }) => ({
      grpc_service: { ...grpc_service, timeout: '10s' },
      status_on_error: { code: extProc.statusOnError },
      message_timeout: seconds(extProc.messageTimeout),
      allow_mode_override: extProc.processingMode.allowModeOverride,
      processing_mode: {
        request_header_mode: extProc.processingMode.request ? 'SEND' : 'SKIP',
        response_header_mode: extProc.processingMode.response ? 'SEND' : 'SKIP',
        request_trailer_mode: 'SKIP',
        response_trailer_mode: 'SKIP',
      },
      response_attributes: extProc.processingMode.response.attributes,
      metadata_options: { forwarding_namespaces: { untyped: extProc.metadata.accessibleNamespaces } },
    }),
  };
  for (const filter of filters.filter(({ name }) => name in settings)) {
    const config = filter.typed_config;
    delete config.grpc_service.retry_policy.retry_host_predicate;
    filter.typed_config = {
      '@type': config['@type'],
      failure_mode_allow: config.failure_mode_allow,
      ...settings[filter.name](config),
    };
  }
}

function gateway(bootstrap) {
  asAnyPlatform(bootstrap);
  const client = gatewaySpec('gateway.yaml', 'ClientTrafficPolicy');
  for (const listener of bootstrap.static_resources.listeners) {
    listener.per_connection_buffer_limit_bytes = bytes(client.connection.bufferLimit);
    const manager = Object.assign(managerOf(listener), {
      common_http_protocol_options: {
        headers_with_underscores_action: client.headers?.withUnderscoresAction === 'Allow' ? 'ALLOW' : 'REJECT_REQUEST',
      },
      http2_protocol_options: { initial_stream_window_size: bytes(client.http2.initialStreamWindowSize) },
    });
    delete manager.delayed_close_timeout;
    delete manager.local_reply_config;
    gatewayFilters(manager.http_filters);
    hostOf(listener).routes = hostOf(listener).routes.filter(({ name }) => name !== 'admitd_bypass');
  }
  const { interval, timeout } = gatewaySpec('filters.yaml', 'SecurityPolicy').extAuth.grpc.backendSettings.http2
    .connectionKeepalive;
  for (const cluster of bootstrap.static_resources.clusters) {
    cluster.per_connection_buffer_limit_bytes = 32 * 1024;
    delete cluster.common_lb_config?.update_merge_window;
    Object.assign(
      cluster.typed_extension_protocol_options[PROTOCOL].explicit_http_config.http2_protocol_options ?? {},
      {
        initial_stream_window_size: 64 * 1024,
        initial_connection_window_size: 1024 * 1024,
        connection_keepalive: { interval: seconds(interval), timeout: seconds(timeout) },
      },
    );
  }
}

/** The EnvoyFilter brings admitd's own filters, routes and clusters, so only the listeners differ. */
function istio(bootstrap) {
  asAnyPlatform(bootstrap);
  for (const listener of bootstrap.static_resources.listeners) {
    Object.assign(managerOf(listener), {
      stream_idle_timeout: '0s',
      proxy_100_continue: true,
      forward_client_cert_details: 'SANITIZE_SET',
      set_current_client_cert_details: { subject: true, cert: true, dns: true, uri: true },
    });
  }
}

export const PLATFORMS = { gateway, istio };
export type Platform = keyof typeof PLATFORMS;
