// Replaces a site's Envoy as a rolling restart does: the new one listens before the old one drains.
import { type LocalEnvoy, startEnvoy } from '../../src/dev/envoy.ts';
import { send } from './http.ts';
import { sumMetric } from './site.ts';
import { until } from './until.ts';

/** Longer than any client keeps an idle connection, so that none is cut just as it is used again. */
const GRACE_MS = 20_000;

/** The two share their ports, so the kernel stands in for a load balancer. Resolves to the new one. */
export async function rollEnvoy(old: LocalEnvoy, bootstrap: object) {
  const next = await startEnvoy(bootstrap);
  await send(old.admin, '/drain_listeners', { method: 'POST' });
  // A client that reconnected while the old sockets still listen could be queued on one, and be reset with it.
  await until(async () => {
    const { text } = await send(old.admin, '/stats/prometheus?filter=^listener_manager');
    const count = (name: string) => sumMetric(text, `envoy_listener_manager_${name}`);
    return count('listener_stopped') === count('listener_added');
  });
  // From here each response on a kept-alive connection tells the client to close it.
  await send(old.admin, '/healthcheck/fail', { method: 'POST' });
  const connections = async () => {
    const { text } = await send(old.admin, '/stats/prometheus?filter=^listener\\.1.*downstream_cx_active');
    return sumMetric(text, 'envoy_listener_downstream_cx_active');
  };
  // Idle connections and long streams are cut at the end of the grace period.
  await until(async () => (await connections()) === 0, GRACE_MS).catch(() => {});
  await old.stop();
  return next;
}
