import { afterAll, beforeAll, expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { PATHS } from '../../src/protocol/names.ts';
import { type Site, startSite } from '../support/index.ts';

let site: Site;
beforeAll(async () => {
  const offers = { docs: { scope: [{ methods: ['GET'], prefix: '/docs' }] } };
  site = await startSite({ policy: { offers }, replicas: 1 });
});
afterAll(() => site?.stop());

const client = (options: object) => createClient({ site: site.edge, offer: 'docs', ...options });

test.each([
  [{ budgets: { requests: 1 } }, /^There is no option "budgets"; choose from .*budget, /],
  [{ retryForMs: '60s' }, /^retryForMs must be a number of 0 or more, not "60s"$/],
  [{ readAheadBytes: -1 }, /^readAheadBytes must be a number of 0 or more, not -1$/],
  [{ abandonAfterMs: Number.NaN }, /^abandonAfterMs must be a number/],
  [{ renew: 'false' }, /^renew must be true or false, not "false"$/],
  [{ origins: ['docs.example.com'] }, /^Each of origins must be a URL .*, not "docs.example.com"$/],
  [{ site: 'https://user:secret@site.test' }, /^site cannot hold a user name or password$/],
  [{ offer: undefined, contract: '' }, /^Give either offer/],
])('%j is refused at once', (options, message) => {
  expect(() => client(options)).toThrow(message);
});

test('a credential may be a promise, and one that comes to nothing is missing', async () => {
  expect((await client({ credential: site.jwt() }).fetch('/docs')).status).toBe(200);
  for (const credential of [null, () => undefined]) {
    await expect(client({ credential }).ready()).rejects.toMatchObject({ reason: 'token_missing' });
  }
});

test('a scope that is too wide is named beside the one on offer', async () => {
  const credential = await site.jwt();
  const scope = [{ methods: ['GET'], path: '/docs/a' }, { prefix: '/docs/b' }];
  const excess = '"any method /docs/b/**" is not within "GET /docs/**".';
  await expect(client({ credential, scope }).ready()).rejects.toThrow(excess);
  await expect(client({ credential }).child({ purpose: 'a part', scope })).rejects.toThrow(excess);
});

test('a server that answers anything with JSON is told from admitd before it gets the credential', async () => {
  site.origin.reset();
  site.origin.handle(PATHS.discovery, (_, response) => {
    response.writeHead(200, { 'content-type': 'application/json' }).end('{"ok":true}');
  });
  const api = client({ site: site.origin.url, credential: await site.jwt() });
  await expect(api.fetch('/docs')).rejects.toThrow(/answered 200, and not as admitd does/);
  expect(site.origin.requests.map(({ path }) => path)).toEqual([PATHS.discovery]);
});
