// A cluster's DNS, on loopback, for Envoy to find Services by.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';

const HEADER_BYTES = 12;
const TYPE_A = 1;

/** `records` gives the IPv4 addresses of each one-label name, and may be changed. */
export async function startDns(records: Record<string, string[]>) {
  const socket = createSocket('udp4').on('message', (query, peer) => {
    const name = query.toString('latin1', HEADER_BYTES + 1, HEADER_BYTES + 1 + query[HEADER_BYTES]).toLowerCase();
    const typeAt = query.indexOf(0, HEADER_BYTES) + 1;
    const addresses = query.readUInt16BE(typeAt) === TYPE_A ? (records[name] ?? []) : [];
    const header = [query[0], query[1], 0x85, 0x80, 0, 1, 0, addresses.length, 0, 0, 0, 0];
    // Each answer points back at the question's name, and may not be cached.
    const answers = addresses.flatMap((ip) => [
      0xc0,
      HEADER_BYTES,
      0,
      TYPE_A,
      0,
      1,
      0,
      0,
      0,
      0,
      0,
      4,
      ...ip.split('.').map(Number),
    ]);
    socket.send(
      Buffer.from([...header, ...query.subarray(HEADER_BYTES, typeAt + 4), ...answers]),
      peer.port,
      peer.address,
    );
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  const resolver = {
    name: 'envoy.network.dns_resolver.cares',
    typed_config: {
      '@type': 'type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig',
      resolvers: [{ socket_address: { address: '127.0.0.1', port_value: socket.address().port } }],
      dns_resolver_options: { no_default_search_domain: true },
    },
  };
  return { records, resolver, stop: () => void socket.close() };
}
