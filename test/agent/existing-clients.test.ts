import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import OpenAI from 'openai';
import * as oauth from 'openid-client';
import Stripe from 'stripe';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { JWT_BEARER_GRANT } from '../../src/protocol/names.ts';
import { startSite, until } from '../support/index.ts';

let site;
beforeAll(async () => {
  const writes = { budget: { requests: 100, mutations: 10 } };
  site = await startSite({
    replicas: 1,
    policy: {
      site: 'https://api.example.com',
      routes: [{ prefix: '/orders', methods: ['POST'], idempotency: 'required' }],
      offers: {
        docs: { scope: [{ methods: ['GET'], prefix: '/docs' }], max_lifetime: '6h' },
        orders: { scope: [{ prefix: '/orders' }], ...writes },
        sdk: { scope: [{ prefix: '/v1' }], ...writes, approval: 'auto' },
      },
    },
  });
});
afterAll(() => site?.stop());
beforeEach(() => site.origin.reset());

test('the commands of the guide for other languages run as they are written', async () => {
  const guide = readFileSync(new URL('../../docs/other-languages.md', import.meta.url), 'utf8');
  const script = [...guide.matchAll(/```sh\n(.*?)```/gs)].map(([, commands]) => commands).join('\n');
  const env = { PATH: process.env.PATH, SITE: site.edge, WORKLOAD_JWT: await site.jwt() };
  const running = promisify(execFile)('sh', ['-euc', script], { env });
  const pending = async () => (await site.operator('/v1/contracts?state=pending')).json.contracts[0];
  const { id } = await Promise.race([until(pending), running]);
  await site.operator(`/v1/contracts/${id}/approve`, { json: { reason: 'a test' } });
  const { stdout } = await running;

  expect(site.origin.requests.map(({ method, path }) => `${method} ${path}`)).toEqual([
    'GET /docs/intro',
    'GET /docs/private',
    'GET /docs/api/1',
    'GET /docs/intro',
    'POST /orders',
  ]);
  expect(site.origin.seen('/docs/private')[0].headers.authorization).toBe('Bearer key-for-the-origin');
  expect(stdout.match(/"reason":"\w+"/g)).toEqual(['"reason":"token_missing"', '"reason":"out_of_scope"']);
  expect(stdout).toMatch(/idempotent-replayed: true/i);
  expect(stdout).toMatch(/"state":"ended"/);
});

describe('openid-client', () => {
  const discover = () =>
    oauth.discovery(new URL(site.edge), 'agent', undefined, oauth.None(), {
      algorithm: 'oauth2',
      execute: [oauth.allowInsecureRequests],
    });
  const grant = async (config, scope, options?) =>
    oauth.genericGrantRequest(config, JWT_BEARER_GRANT, { assertion: await site.jwt(), scope }, options);
  const read = (config, token, options?) =>
    oauth.fetchProtectedResource(config, token, new URL('/docs', site.edge), 'GET', undefined, undefined, options);

  test('it discovers the token endpoint, gets a token and uses it', async () => {
    const config = await discover();
    const { access_token, contract } = await grant(config, 'offer:docs');
    expect((await (await read(config, access_token)).json()).headers['admission-contract']).toBe(contract);
  });

  test('with DPoP its token works with the key, and draws a challenge without it', async () => {
    const config = await discover();
    const DPoP = oauth.getDPoPHandle(config, await oauth.randomDPoPKeyPair());
    const { access_token, token_type } = await grant(config, 'offer:docs', { DPoP });
    expect([token_type, (await read(config, access_token, { DPoP })).status]).toEqual(['dpop', 200]);
    await expect(read(config, access_token)).rejects.toMatchObject({
      cause: [{ scheme: 'dpop', parameters: { error: 'invalid_dpop_proof' } }],
    });
  });

  test('it reads a refusal as an OAuth error', async () => {
    await expect(grant(await discover(), 'offer:none')).rejects.toMatchObject({
      error: 'invalid_scope',
      cause: { reason: 'offer_not_available' },
    });
  });
});

function stripe(headers, config = {}) {
  const { hostname: host, port } = new URL(site.edge);
  const client = new Stripe('sk_test_origin', { host, port, protocol: 'http', telemetry: false, ...config });
  return () => client.customers.create({ name: 'A' }, { headers, maxNetworkRetries: 5 });
}

function openai(defaultHeaders, config = {}) {
  const baseURL = `${site.edge}/v1`;
  const client = new OpenAI({ apiKey: 'sk_test_origin', baseURL, defaultHeaders, maxRetries: 5, ...config });
  return () => client.chat.completions.create({ model: 'any', messages: [] });
}

describe.each([
  ['stripe-node', stripe, (fetch) => ({ httpClient: Stripe.createFetchHttpClient(fetch) })],
  ['openai', openai, (fetch) => ({ fetch })],
])('%s', (_, connect, using) => {
  async function admit(given) {
    const { id, token } = await site.admit('sdk', given);
    const reasons = () => site.events({ event: 'decision', contract: id }).map(({ reason }) => reason);
    return { id, token, reasons, call: connect({ 'Admission-Token': token }) };
  }

  test('it retries a throttle, and the origin gets its API key', async () => {
    const { call, token, reasons } = await admit({ terms: { budget: { in_flight: 1 } } });
    await site.open('/v1/other?hold', { token });
    const result = call();
    await until(() => reasons().includes('in_flight_exceeded'));
    site.origin.finishAll();
    expect((await result).headers.authorization).toBe('Bearer sk_test_origin');
    expect(site.origin.requests).toHaveLength(2);
  });

  test.each([
    ['mutations_exhausted', { terms: { budget: { mutations: 0 } }, scope: 'mutate' }],
    ['class_not_granted', { scope: 'read' }],
    ['out_of_scope', { terms: { scope: [{ path: '/v1/other' }] } }],
    ['contract_revoked', {}],
  ])('it throws on %s, and does not retry', async (code, given) => {
    const { id, call, reasons } = await admit(given);
    if (code === 'contract_revoked') await site.revoke(id);
    await expect(call()).rejects.toMatchObject({ code });
    await until(() => reasons().length > 0);
    expect([reasons(), site.origin.requests]).toEqual([[code], []]);
  });

  test('it throws when it has no token', async () => {
    await expect(connect({})()).rejects.toMatchObject({ code: 'token_missing' });
  });

  test("it runs on the client's fetch", async () => {
    const { fetch } = createClient({ site: site.edge, offer: 'sdk', credential: await site.jwt() });
    const { headers } = await connect({}, using(fetch))();
    expect(headers).toMatchObject({ authorization: 'Bearer sk_test_origin', 'admission-class': 'mutate' });
  });
});
