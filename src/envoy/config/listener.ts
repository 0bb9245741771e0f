import type { Policy } from '../../policy/model.ts';
import { admitdFilters, ROUTER_FILTER, unavailableReply } from './filters.ts';
import { tracing } from './monitoring.ts';
import { type Config, type EnvoyOptions, MANAGER_FILTER, managerConfig, socketAddress } from './options.ts';
import { relayOf } from './relay.ts';
import { returnRoutes, routes } from './routes.ts';
import { downstreamTls } from './tls.ts';

const DEFAULT_BUFFER_BYTES = 1024 * 1024;

/** Envoy must be able to hold the largest body that the policy has admitd read. */
export function bufferBytes({ routes, defaultIdempotency }: Policy): number {
  const keyed = [defaultIdempotency, ...routes.map(({ rules }) => rules.idempotency)];
  return Math.max(
    DEFAULT_BUFFER_BYTES,
    ...keyed.flatMap((rules) => (rules ? [rules.maxRequestBytes, rules.maxResponseBytes] : [])),
    ...routes.map(({ rules }) => rules.mcp?.maxRequestBytes ?? 0),
  );
}

/** What admitd needs of any connection manager that runs its filters. */
export function requiredSettings(options: EnvoyOptions): Config {
  return {
    // By default Envoy keeps an HTTP/1 connection open for a second after it has cut the response.
    delayed_close_timeout: '0s',
    local_reply_config: unavailableReply(options),
  };
}

/** An HTTP connection manager with admitd's filters. Paths are not normalised: admitd refuses what would need it. */
function connectionManager(options: EnvoyOptions, name: string, routes: Config[], settings: Config): Config {
  return {
    name: MANAGER_FILTER,
    typed_config: managerConfig({
      stat_prefix: name,
      tracing: tracing(options),
      request_headers_timeout: '30s',
      // The default of five minutes would end a quiet event stream or WebSocket.
      stream_idle_timeout: '3600s',
      ...requiredSettings(options),
      ...settings,
      http_filters: [...admitdFilters(options), ROUTER_FILTER],
      route_config: { virtual_hosts: [{ name, domains: ['*'], routes }] },
    }),
  };
}

export function edgeListener(options: EnvoyOptions): Config {
  const manager = connectionManager(options, 'edge', routes(options), {
    use_remote_address: true,
    xff_num_trusted_hops: options.policy.anonymous.trustedProxies,
    upgrade_configs: [{ upgrade_type: 'websocket' }],
  });
  return {
    name: 'edge',
    address: socketAddress(options.listen),
    per_connection_buffer_limit_bytes: bufferBytes(options.policy),
    filter_chains: [{ filters: [manager], transport_socket: options.tls && downstreamTls(options.tls) }],
  };
}

/** Where the relay sends keyed writes back, to be decided. It leaves alone what the edge wrote about the client. */
export function returnListeners(options: EnvoyOptions): Config[] {
  const relay = relayOf(options);
  if (!relay) return [];
  const manager = connectionManager(options, 'relay_return', returnRoutes(options), {
    use_remote_address: false,
    // Closing at once on a refused upload would reset the connection before the relay had read the refusal.
    delayed_close_timeout: '1s',
    // Room for all that the edge accepts, and the seal.
    max_request_headers_kb: 96,
    common_http_protocol_options: { max_headers_count: 128 },
  });
  const listener = { name: 'admitd_relay_return', address: socketAddress(relay.return) };
  return [
    {
      ...listener,
      per_connection_buffer_limit_bytes: bufferBytes(options.policy),
      filter_chains: [{ filters: [manager] }],
    },
  ];
}
