import { expect, test } from 'vitest';
import { deliveryOf } from '../../src/idempotency/delivery.ts';

const reset = (why) => `upstream_reset_before_response_started{${why}}`;

test.each([
  [201, 'via_upstream', 1, 'answered'],
  [503, 'via_upstream', 1, 'answered'],
  [429, 'via_upstream', 1, 'declined'],
  [429, 'via_upstream', 2, 'unknown'],
  [503, 'no_healthy_upstream', 1, 'unsent'],
  [503, reset('remote_connection_failure|delayed_connect_error:_Connection_refused'), 1, 'unsent'],
  [503, reset('connection_timeout'), 1, 'unsent'],
  [503, reset('overflow'), 1, 'unsent'],
  [403, 'rbac_access_denied_matched_policy[none]', 0, 'unsent'],
  [503, reset('remote_connection_failure'), 2, 'unknown'],
  [503, reset('connection_termination'), 1, 'unknown'],
  [408, 'stream_idle_timeout', 1, 'unknown'],
  [504, 'response_timeout', undefined, 'unknown'],
  [201, undefined, undefined, 'answered'],
  [503, undefined, undefined, 'unknown'],
])('%i with the details %s after %s attempts is %s', (status, details, attempts, delivery) => {
  expect(deliveryOf(status, { details, attempts }, [401, 408, 429])).toBe(delivery);
});
