import type { Policy } from '../../policy/model.ts';
import type { Wiring } from '../../protocol/request.ts';

/** A piece of Envoy's configuration, in its JSON form. */
export type Config = Record<string, unknown>;

/** An IP address, or a DNS name that stands for every address it resolves to. */
export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** File names are as Envoy will see them. */
export interface EnvoyOptions {
  readonly policy: Policy;
  readonly wiring: Wiring;
  readonly listen: Endpoint;
  /** Makes the listener speak TLS. With `clientCa` it asks for a client certificate, and verifies any it gets. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly clientCa?: string };
  /** The port of Envoy's admin interface, which listens on loopback only. Without it there is none. */
  readonly adminPort?: number;
  /** A listener for the admin interface's `/ready` and `/stats/prometheus` alone. It needs `adminPort`. */
  readonly probes?: Endpoint;
  /** An OTLP/HTTP collector for Envoy's own spans, and the share of requests that start a trace. */
  readonly traces?: { readonly collector: URL; readonly percent: number };
  readonly origin: {
    readonly url: URL;
    /** Verifies an https origin. */
    readonly ca?: string;
    readonly http2?: boolean;
    /** Whether the origin gets its own name as Host, in place of the client's. */
    readonly rewriteHost?: boolean;
  };
  /** The replicas' gRPC listeners. */
  readonly grpc: readonly Endpoint[];
  /** `name` is the one in admitd's certificate, by default the first endpoint's host. */
  readonly grpcTls?: { readonly ca: string; readonly name?: string; readonly cert?: string; readonly key?: string };
  /** How many Checks may wait for an answer. Envoy refuses any further request itself. */
  readonly maxChecks?: number;
  /** The replicas' agent API listeners. */
  readonly agent: readonly Endpoint[];
  /**
   * The replicas' relay listeners, and the listener through which they send keyed writes back. Without it, a write whose
   * client leaves is cut off, and its outcome is unknown.
   */
  readonly relay?: { readonly endpoints: readonly Endpoint[]; readonly return: Endpoint };
  /** Whether the origin, being an OAuth server or resource itself, serves the two OAuth documents. */
  readonly originServesOauth?: boolean;
}

/** The value of a `typed_config`. The type is named from below `envoy.extensions`. */
export function typed(type: string, fields: Config = {}): Config {
  return { '@type': `type.googleapis.com/envoy.extensions.${type}`, ...fields };
}

export function socketAddress({ host, port }: Endpoint): Config {
  return { socket_address: { address: host, port_value: port } };
}

export const MANAGER_FILTER = 'envoy.filters.network.http_connection_manager';

export function managerConfig(fields: Config): Config {
  return typed('filters.network.http_connection_manager.v3.HttpConnectionManager', fields);
}
