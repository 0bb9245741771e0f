// What can happen between a request's Check and its stream.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { AUTHZ_FILTER, PROC_FILTER } from '../../src/envoy/messages.ts';
import { type Site, startSite, until } from '../support/index.ts';

const offer = { scope: [{ prefix: '/' }] };
const typed = (name, fields) => ({ '@type': `type.googleapis.com/envoy.${name}`, ...fields });

/** Pauses a request with X-Pause between the two filters, and leaves Check out for /unchecked. */
function editEnvoy(bootstrap) {
  const { http_filters: filters, route_config } =
    bootstrap.static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
  const pause = typed('extensions.filters.http.fault.v3.HTTPFault', {
    delay: { fixed_delay: '3s', percentage: { numerator: 100 } },
    headers: [{ name: 'x-pause', present_match: true }],
  });
  filters.splice(
    filters.findIndex(({ name }) => name === PROC_FILTER),
    0,
    { name: 'pause', typed_config: pause },
  );
  const { routes } = route_config.virtual_hosts[0];
  routes.unshift({
    match: { prefix: '/unchecked' },
    route: routes.at(-1).route,
    typed_per_filter_config: { [AUTHZ_FILTER]: typed('config.route.v3.FilterConfig', { disabled: true }) },
  });
}

let site: Site;
beforeAll(async () => {
  site = await startSite({
    replicas: 1,
    wiring: 'both',
    policy: { offers: { kept: offer, doomed: offer } },
    editEnvoy,
  });
});
afterAll(() => site.stop());
beforeEach(() => site.origin.reset());

/** Resolves once Check has allowed the request, which is then paused. */
async function paused({ id, token }) {
  const reply = site.open('/a?sse', { token, headers: { 'x-pause': '1' } });
  await until(() => site.events({ contract: id, decision: 'allow' }).length === 1);
  return { reply };
}
const wasCut = ({ id }, reason) =>
  until(() => site.events({ event: 'request_cut', contract: id, reason }).length === 1);

test('a request that had no Check is refused, with an event', async () => {
  expect((await site.send('/unchecked?secret')).status).toBe(503);
  expect(site.origin.requests).toEqual([]);
  await until(() => site.events({ decision: 'deny', reason: 'unavailable', path: '/unchecked' }).length === 1);
});

test('a request whose offer is withdrawn after its Check does not run on', async () => {
  const held = await site.admit('doomed');
  const { reply } = await paused(held);
  site.writePolicy({ offers: { kept: offer } });

  await wasCut(held, 'contract_inactive');
  await (await reply).ended;
});

test('a request that loses Redis after its Check is refused, with an event', async () => {
  const held = await site.admit('kept');
  const { reply } = await paused(held);
  await site.redis.kill();

  expect((await reply).status).toBe(503);
  await wasCut(held, 'unavailable');
});
