import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { startEnvoy } from '../../src/dev/envoy.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import { HttpClient } from '../clients/http.ts';
import type { Context } from '../context.ts';
import { configFile } from './services.ts';

export interface PeerEdgeOptions {
  /** Names from the `filters` of envoy.yaml. */
  readonly filters: readonly string[];
  readonly originUrl: string;
  readonly jwksFile?: string;
  /** The port of each gRPC cluster that the filters name. */
  readonly services?: Readonly<Record<string, number>>;
}

const HTTP2 = {
  'envoy.extensions.upstreams.http.v3.HttpProtocolOptions': {
    '@type': 'type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions',
    explicit_http_config: { http2_protocol_options: {} },
  },
};

function cluster(name: string, port: number): object {
  const endpoint = { address: { socket_address: { address: LOOPBACK, port_value: port } } };
  return { name, load_assignment: { cluster_name: name, endpoints: [{ lb_endpoints: [{ endpoint }] }] } };
}

/** Envoy with a peer's filters, or with none. */
export async function startPeerEdge({ own }: Context, options: PeerEdgeOptions) {
  const port = await freePort();
  const values: Record<string, unknown> = { $EDGE_PORT: port, $JWKS_FILE: options.jwksFile };
  const fillIn = (_: unknown, value: unknown): unknown => (typeof value === 'string' && values[value]) || value;
  const { filters, bootstrap } = parse(readFileSync(configFile('envoy.yaml'), 'utf8'), fillIn);

  const resources = bootstrap.static_resources;
  const manager = resources.listeners[0].filter_chains[0].filters[0].typed_config;
  manager.http_filters.unshift(...options.filters.map((name) => filters[name]));
  resources.clusters = [
    cluster('origin', Number(new URL(options.originUrl).port)),
    ...Object.entries(options.services ?? {}).map(([name, servicePort]) => ({
      ...cluster(name, servicePort),
      typed_extension_protocol_options: HTTP2,
    })),
  ];

  const envoy = own(await startEnvoy(bootstrap));
  return { pid: envoy.pid, client: own(new HttpClient(`http://${LOOPBACK}:${port}`)) };
}
