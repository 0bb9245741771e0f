import { MAX_KEY_LENGTH } from '../../idempotency/key.ts';
import type { KeyRoute, Policy } from '../../policy/model.ts';
import { formatDuration } from '../../policy/units.ts';
import type { Discovery } from '../../protocol/contract.ts';

type Published = Discovery['idempotency'];

function describeRoute({ match, rules }: KeyRoute): Published['routes'][number] {
  if (rules === undefined) return { ...match, keys: 'off' };
  return {
    ...match,
    keys: rules.required ? 'required' : 'optional',
    key_format: rules.keyFormat,
    retention: formatDuration(rules.retentionMs),
    max_request_bytes: rules.maxRequestBytes,
    max_response_bytes: rules.maxResponseBytes,
  };
}

/** The part of discovery that says where an Idempotency-Key applies. */
export function describeKeyRules(policy: Policy): Published {
  const routes = policy.keyRoutes().map(describeRoute);
  // Under `admitd dev` clients call the site by a loopback name.
  for (const route of routes) if (route.host === policy.localHost) route.host = undefined;
  return {
    header: 'Idempotency-Key',
    max_key_length: MAX_KEY_LENGTH,
    // With no match a key is ignored, so a tail of routes without keys says nothing.
    routes: routes.slice(0, routes.findLastIndex(({ keys }) => keys !== 'off') + 1),
  };
}
