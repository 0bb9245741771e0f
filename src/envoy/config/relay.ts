// The way through the relay, which finishes a keyed write although its client has gone.
import { HEADERS } from '../../protocol/names.ts';
import type { Config, EnvoyOptions } from './options.ts';

export const RELAY_ROUTE = 'admitd_relay';

/** A site in shadow must work without admitd, and ext_authz alone cannot keep an answer. */
export function relayOf({ relay, policy, wiring }: EnvoyOptions): EnvoyOptions['relay'] {
  return policy.shadow || wiring === 'authz' ? undefined : relay;
}

const KEYED: Config = { name: HEADERS.idempotencyKey, present_match: true };

/** The relay speaks HTTP/1.1, which would carry neither gRPC nor an upgrade. */
export const FIRST_PASS: Config = {
  prefix: '/',
  headers: [
    KEYED,
    { name: ':method', string_match: { safe_regex: { regex: 'POST|PUT|PATCH|DELETE' } } },
    { name: 'upgrade', present_match: false },
    {
      name: 'content-type',
      string_match: { prefix: 'application/grpc' },
      invert_match: true,
      treat_missing_header_as_empty: true,
    },
  ],
};

/** Check verifies the seal of every request that has both headers. */
export const SECOND_PASS: Config = { prefix: '/', headers: [KEYED, { name: HEADERS.relay, present_match: true }] };

/** One header, because Envoy would leave a client's own copy in place of a value that came out empty. */
export const NAME_CLIENT: Config = {
  header: { key: HEADERS.client, value: '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %DOWNSTREAM_PEER_URI_SAN%' },
  append_action: 'OVERWRITE_IF_EXISTS_OR_ADD',
};
