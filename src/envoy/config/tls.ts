import { isIP } from 'node:net';
import { type Config, type EnvoyOptions, typed } from './options.ts';

function socket(context: string, fields: Config): Config {
  return { name: 'envoy.transport_sockets.tls', typed_config: typed(`transport_sockets.tls.v3.${context}`, fields) };
}

function certificates(cert?: string, key?: string): Config[] | undefined {
  return cert ? [{ certificate_chain: { filename: cert }, private_key: { filename: key } }] : undefined;
}

function sanType(name: string): string {
  if (isIP(name)) return 'IP_ADDRESS';
  return name.includes('://') ? 'URI' : 'DNS';
}

/** Envoy checks neither a server's chain nor its name unless it is told to. */
export function upstreamTls(peer: { name: string; ca: string; cert?: string; key?: string; http2?: boolean }): Config {
  const type = sanType(peer.name);
  return socket('UpstreamTlsContext', {
    sni: type === 'DNS' ? peer.name : undefined,
    common_tls_context: {
      tls_params: { tls_maximum_protocol_version: 'TLSv1_3' },
      alpn_protocols: [peer.http2 ? 'h2' : 'http/1.1'],
      tls_certificates: certificates(peer.cert, peer.key),
      validation_context: {
        trusted_ca: { filename: peer.ca },
        match_typed_subject_alt_names: [{ san_type: type, matcher: { exact: peer.name } }],
      },
    },
  });
}

export function downstreamTls({ cert, key, clientCa }: NonNullable<EnvoyOptions['tls']>): Config {
  return socket('DownstreamTlsContext', {
    common_tls_context: {
      alpn_protocols: ['h2', 'http/1.1'],
      tls_certificates: certificates(cert, key),
      validation_context: clientCa ? { trusted_ca: { filename: clientCa } } : undefined,
    },
  });
}
