// However a keyed write's body is cut up on its way, the origin gets all of it.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Site, startSite } from '../support/index.ts';
import { keyedWrite, OFFER } from './writes.ts';

let site: Site;
let token: string;
beforeAll(async () => {
  site = await startSite({ policy: { offers: { shop: OFFER } }, replicas: 1 });
  ({ token } = await site.admit('shop'));
});
afterAll(() => site.stop());

test.each([
  ['a stated length', {}],
  ['no stated length', { 'transfer-encoding': 'chunked' }],
])('a body with %s, around the size of one read of a socket', async (_, headers) => {
  for (const size of [15, 17, 63, 64, 65, 100].map((kib) => kib * 1024)) {
    const write = keyedWrite(site, token);
    const { status } = await write.send({ body: Buffer.alloc(size, 'x'), headers });
    expect([status, ...write.runs().map(({ body }) => body.length)]).toEqual([200, size]);
  }
});
