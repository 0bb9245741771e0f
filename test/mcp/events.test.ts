import { once } from 'node:events';
import { request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Site, startSite, until } from '../support/index.ts';

let site: Site;
beforeAll(async () => {
  const offers = { shop: { scope: [{ prefix: '/mcp' }], budget: { in_flight: 1 } } };
  site = await startSite({ policy: { routes: [{ prefix: '/mcp', mcp: {} }], offers }, replicas: 1 });
});
afterAll(() => site.stop());

test('a message that is revoked while its body is on the way has its decision', async () => {
  const { id, token } = await site.admit('shop');
  const upload = request(`${site.edge}/mcp`, { method: 'POST', headers: { authorization: `Bearer ${token}` } });
  const answered = once(upload, 'response');
  upload.on('error', () => {}).write('{"jsonrpc":"2.0",');
  await until(async () => (await site.metric('admitd_open_slots')) === 1);
  await site.revoke(id);
  expect((await answered)[0].statusCode).toBe(403);
  upload.destroy();
  const decisions = () => site.events({ event: 'decision', contract: id });
  await until(() => decisions().length > 0);
  expect(decisions()).toMatchObject([{ decision: 'deny', reason: 'contract_revoked' }]);
  expect(site.origin.requests).toEqual([]);
});
