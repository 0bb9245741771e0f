import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Site, startSite } from '../support/index.ts';

let site: Site;
beforeAll(async () => {
  site = await startSite({
    replicas: 1,
    policy: ({ issuer }) => ({
      issuers: [issuer, { name: 'plain', issuer: 'https://plain.test', keys: issuer.keys }],
      offers: { docs: { issuers: ['test', 'plain'], scope: [{ prefix: '/' }] } },
    }),
  });
});
afterAll(() => site.stop());

const ban = (names: object) => site.operator('/v1/bans', { json: { ...names, reason: 'a test' } });

test.each([
  [{ tenant: 'test' }, 'test:TENANT.'],
  [{ subject: 'test/crawler' }, 'test:TENANT/SUB.'],
  [{ workload: 'test:acme/crawler' }, 'test:TENANT/SUB#TASK.'],
  [{ workload: 'test:acme/crawler#' }, 'test:TENANT/SUB#TASK.'],
  [{ subject: 'test:acme/a,b' }, 'test:TENANT/SUB.'],
  [{ subject: 'test:acme/crawler%40example.com' }, 'test:TENANT/SUB.'],
  [{ subject: 'test:acme/100%' }, 'test:TENANT/SUB.'],
  [{ tenant: 'plain:acme' }, 'read plain.'],
  [{ workload: 'plain/crawler#run-7' }, 'plain/SUB.'],
])('a ban on %j, which would stop nobody, is refused', async (names, form) => {
  expect((await ban(names)).json).toMatchObject({ reason: 'request_invalid', detail: expect.stringContaining(form) });
});

test.each([{ org: 'a/b:ü', sub: 'spiffe://x/y#z', task: '50%, or so' }, { iss: 'https://plain.test' }])(
  'every name that a contract shows can be banned (%j)',
  async (claims) => {
    const { contract, token } = await site.admit('docs', { claims });
    const { workload, tenant } = contract;
    for (const names of [{ workload }, { subject: workload.split('#')[0] }, { tenant }]) {
      expect((await ban(names)).status).toBe(200);
    }
    expect((await site.send('/a', { token })).json.reason).toBe('contract_revoked');
    expect(site.origin.requests).toEqual([]);
  },
);
