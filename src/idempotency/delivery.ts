import type { Provenance } from '../admission/exchange.ts';

/** What a response proves about the write that it answers. */
export type Delivery =
  /** The origin's own answer. */
  | 'answered'
  /** The origin had the request, and says that it did not act. */
  | 'declined'
  | 'unsent'
  | 'unknown';

const NEVER_SENT =
  /^(?:no_healthy_upstream|route_not_found|cluster_not_found|upstream_reset_before_response_started\{(?:(?:local_|remote_)?connection_(?:failure|timeout)|overflow)\b)/;

/** The statuses that Envoy gives when it has lost the origin. */
const GATEWAY_FAULTS = [502, 503, 504];

/** Only proof frees a key. Whatever is not recognised here may have run. */
export function deliveryOf(status: number, { details, attempts }: Provenance, freeOn: readonly number[]): Delivery {
  // What the last of several attempts met says nothing of the earlier ones.
  const retried = (attempts ?? 0) > 1;
  const fromOrigin = details === undefined ? !GATEWAY_FAULTS.includes(status) : details === 'via_upstream';
  if (fromOrigin) return freeOn.includes(status) ? (retried ? 'unknown' : 'declined') : 'answered';
  return attempts === 0 || (!retried && NEVER_SENT.test(details ?? '')) ? 'unsent' : 'unknown';
}
