// A site that can add ext_authz and nothing else.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

const scope = [{ methods: ['GET', 'POST'], prefix: '/docs' }];
const docs = { scope, budget: { requests: 100, mutations: 5 }, approval: 'auto' };
const policy = { offers: { docs, slow: { scope, budget: { rate: '3/h' } } } };

/** As Istio's CUSTOM action has it: no context extensions, so the agent API's paths are left out of the Check. */
function withoutContext({ static_resources: { listeners } }) {
  const { routes } = listeners[0].filter_chains[0].filters[0].typed_config.route_config.virtual_hosts[0];
  for (const route of routes.filter(({ name }) => name === 'admitd_agent_api')) {
    const off = { '@type': 'type.googleapis.com/envoy.config.route.v3.FilterConfig', disabled: true };
    route.typed_per_filter_config = { 'envoy.filters.http.ext_authz': off };
    route.request_headers_to_remove = ['admission-peer'];
  }
}

let site: Site;
beforeAll(async () => {
  site = await startSite({ policy, wiring: 'authz', editEnvoy: withoutContext });
});
afterAll(() => site?.stop());

test('scope is enforced, and the origin learns the contract but not the token', async () => {
  const { token, id } = await site.admit('docs');
  expect(tally([await site.send('/admin', { token }), await site.send('/docs')])).toEqual({
    out_of_scope: 1,
    token_missing: 1,
  });
  const { headers } = (await site.send('/docs', { token })).json;
  expect([headers['admission-contract'], headers.authorization]).toEqual([id, undefined]);
  expect(site.origin.seen('/admin')).toEqual([]);
});

test('exactly the allowances get through', async () => {
  const { token } = await site.admit('docs');
  const writes = await inParallel(10, 10, () => site.send('/docs/counted', { token, body: 'a' }));
  const reads = await inParallel(120, 16, () => site.send('/docs/counted', { token }));
  expect([tally(writes), tally(reads)]).toEqual([
    { 200: 5, mutations_exhausted: 5 },
    { 200: 95, requests_exhausted: 25 },
  ]);
  expect(site.origin.seen('/docs/counted')).toHaveLength(100);
});

test('a rate throttles', async () => {
  const { token } = await site.admit('slow');
  expect(tally(await inParallel(5, 1, () => site.send('/docs', { token })))).toEqual({ 200: 3, rate_exceeded: 2 });
});

test('no slot is taken, and a revocation stops the next request but not an open one', async () => {
  const { token, id } = await site.admit('docs');
  const downloads = await inParallel(12, 12, () => site.open('/docs?hold', { token }));
  await site.revoke(id);
  expect(tally(await inParallel(6, 1, () => site.send('/docs', { token })))).toEqual({ contract_revoked: 6 });
  site.origin.finishAll();
  expect(await Promise.all(downloads.map(({ ended }) => ended))).toEqual(Array(12).fill('complete'));
});

test('no in-flight cap is shown, and an operator cannot set one', async () => {
  const { token, id, contract } = await site.admit('docs');
  expect([contract.budget, contract.remaining]).toEqual(Array(2).fill({ requests: 100, mutations: 5 }));
  expect((await site.send('/docs', { token })).headers['ratelimit-policy']).not.toContain('in_flight');
  const json = { reason: 'a test', budget: { in_flight: 2 } };
  expect((await site.operator(`/v1/contracts/${id}/amend`, { json })).json.detail).toContain('--wiring authz');
});

test('a policy that names in_flight is refused, with the reason', async () => {
  site.writePolicy({ offers: { docs: { scope, budget: { in_flight: 2 } } } });
  await until(async () => (await site.metric('admitd_policy_stale')) === 2);
  await expect(site.replicas[0].restart()).rejects.toThrow(/in_flight: cannot work with --wiring authz/);
});
