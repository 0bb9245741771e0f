import { decodeJwt } from 'jose';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createProver } from '../../src/client/proof.ts';
import { MAX_WAITS_PER_TENANT } from '../../src/http/agent/waits.ts';
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import { REASONS } from '../../src/protocol/reasons.ts';
import { ISSUER, send, startSite, until } from '../support/index.ts';

const SITE = 'https://api.example.com';
const APP = 'https://app.example.com';
const SPIFFE_ID = 'spiffe://example.org/crawler';
const docs = { scope: [{ methods: ['GET'], prefix: '/docs' }], budget: { in_flight: 4, requests: 100 }, ttl: '1h' };
const orders = { scope: [{ prefix: '/orders' }], budget: { requests: 100, mutations: 5 } };

let site;
beforeAll(async () => {
  site = await startSite({
    policy: ({ issuer }) => ({
      site: SITE,
      hosts: ['api.example.com', 'docs.example.com', '127.0.0.1'],
      cors: [APP],
      issuers: [issuer, { name: 'mesh', kind: 'spiffe', trust_domain: 'example.org' }],
      routes: [
        { prefix: '/orders', methods: ['POST'], idempotency: 'required' },
        { prefix: '/orders/drafts', idempotency: 'off' },
        { prefix: '/unlisted', cost: 3 },
      ],
      offers: {
        docs: { ...docs, issuers: ['test', 'mesh'], max_lifetime: '6h' },
        bound: { ...docs, binding: 'required' },
        partners: { ...docs, subjects: ['secret-partner'] },
        orders: { ...orders, approval: 'auto' },
        reviewed: orders,
        urgent: { ...orders, approval_timeout: '2s' },
      },
    }),
  });
});
afterAll(() => site?.stop());

const at = (id, rest = '') => `${PATHS.contracts}/${id}${rest}`;
const outcome = ({ status, json }) => [status, json.reason];
const oauthOutcome = ({ status, json }) => [status, json.error, json.reason];
const delegate = (token, id, terms = {}) =>
  site.send(at(id, '/children'), { token, json: { purpose: 'a part', ...terms } });

async function pending(claims = {}) {
  const jwt = await site.jwt(claims);
  const { status, json } = await site.negotiate(jwt, { offer: 'reviewed' });
  expect([status, json.state]).toEqual([202, 'pending']);
  return { jwt, id: json.id };
}

describe('discovery', () => {
  test('it lists offers and issuers, and names neither customers nor routes that have nothing to do with keys', async () => {
    const { json, text } = await site.send(PATHS.discovery);
    expect(json.site).toBe(SITE);
    expect(json.issuers).toContainEqual({ name: 'test', kind: 'oidc', issuer: ISSUER });
    expect(json.offers[0]).toMatchObject({ name: 'docs', ...docs, max_lifetime: '6h', approval: 'auto' });
    expect(text).not.toMatch(/secret-partner|unlisted/);
  });

  test('the rules for keys come most specific first', async () => {
    const { routes } = (await site.send(PATHS.discovery)).json.idempotency;
    expect(routes.map(({ prefix, methods, keys }) => `${methods} ${prefix} ${keys}`)).toEqual([
      'POST,PATCH,PUT,DELETE /orders/drafts off',
      'POST /orders required',
      'POST,PATCH / optional',
    ]);
    expect(routes[1]).toMatchObject({ retention: '1d', max_request_bytes: 8 * 2 ** 20, key_format: 'any' });
  });

  test.each([
    ['api.example.com', SITE],
    ['DOCS.example.com:443', 'https://docs.example.com'],
    ['localhost:8080', 'http://localhost:8080'],
    ['stranger.example', SITE],
    ['localhost.stranger.example', SITE],
  ])('a caller who names the host %s is given links to %s', async (host, origin) => {
    const read = async (path) => (await site.send(path, { headers: { host } })).json;
    expect((await read(PATHS.discovery)).endpoints.token).toBe(origin + PATHS.token);
    expect(await read(PATHS.protectedResource)).toMatchObject({ resource: origin, authorization_servers: [origin] });
    expect(await read(PATHS.authorizationServer)).toMatchObject({ issuer: origin, jwks_uri: origin + PATHS.jwks });
  });

  test('the links in a refusal lead to the edge that the caller reached', async () => {
    const { json, headers } = await site.send('/docs');
    expect(json.type).toBe(`${site.edge}${PATHS.problems}/token_missing`);
    expect(headers['www-authenticate']).toContain(`resource_metadata="${site.edge}${PATHS.protectedResource}"`);
  });

  test('every reason has a page, and nothing else does', async () => {
    for (const reason of Object.keys(REASONS)) {
      const { status, text } = await site.send(`${PATHS.problems}/${reason}`);
      expect([status, text.includes(reason)]).toEqual([200, true]);
    }
    expect(outcome(await site.send(`${PATHS.problems}/constructor`))).toEqual([404, 'not_found']);
  });

  test('the key set holds no private part', async () => {
    const { keys } = (await site.send(PATHS.jwks)).json;
    expect(new Set(keys.map((key) => `${typeof key.kty} ${typeof key.d}`))).toEqual(new Set(['string undefined']));
  });

  test('the OpenAPI document describes each call, and its references resolve', async () => {
    const { json, text } = await site.send(PATHS.openApi);
    const body = json.paths[PATHS.contracts].post.requestBody.content['application/json'].schema;
    expect(body.required).toEqual(['offer']);
    expect(Object.keys(json.paths)).toEqual(expect.arrayContaining([PATHS.token, at('{id}', '/children')]));
    for (const [, name] of text.matchAll(/"#\/components\/schemas\/(\w+)"/g)) {
      expect(json.components.schemas).toHaveProperty(name);
    }
  });

  test('only scripts on an allowed origin may call the API', async () => {
    const asking = { 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' };
    const preflight = (origin) => site.send(PATHS.contracts, { method: 'OPTIONS', headers: { origin, ...asking } });
    expect((await preflight(APP)).headers).toMatchObject({
      'access-control-allow-origin': APP,
      'access-control-allow-headers': 'authorization',
    });
    expect((await preflight('https://stranger.example')).headers['access-control-allow-origin']).toBeUndefined();
    const refused = await site.send(PATHS.token, { form: {}, headers: { origin: APP } });
    expect(refused.headers['access-control-allow-origin']).toBe(APP);
  });
});

describe('contracts', () => {
  test('terms above the offer are lowered, and a scope outside it is refused', async () => {
    const jwt = await site.jwt();
    const made = await site.negotiate(jwt, { offer: 'docs', budget: { requests: 9999, in_flight: 2 }, ttl: '30d' });
    expect(made).toMatchObject({ status: 201, headers: { location: at(made.json.id), 'cache-control': 'no-store' } });
    expect(made.json.budget).toEqual({ in_flight: 2, requests: 100, mutations: 0 });
    expect(Date.parse(made.json.expires_at) - Date.parse(made.json.created_at)).toBeLessThan(3_601_000);
    const wider = await site.negotiate(jwt, { offer: 'docs', scope: [{ prefix: '/' }] });
    expect(outcome(wider)).toEqual([403, 'out_of_scope']);
  });

  test.each([
    ['with no type', undefined, '{"offer":"docs"}'],
    ['labelled as a form', 'application/x-www-form-urlencoded', '{"offer":"docs"}'],
    ['from a Windows editor', 'application/json', '\uFEFF{"offer": "docs"}\r\n'],
    ['with nulls for what is not set', 'application/json', '{"offer":"docs","purpose":null,"scope":null,"ttl":null}'],
  ])('JSON %s is read', async (_, type, body) => {
    const reply = await site.send(PATHS.contracts, {
      token: await site.jwt(),
      body,
      headers: { 'content-type': type },
    });
    expect([reply.status, reply.json.offer]).toEqual([201, 'docs']);
  });

  test.each([
    ['{"offer":', /not JSON/],
    ['', /offer: is required/],
    ['{"offer":"docs","budgets":{}}', /did you mean "budget"/],
    ['{"offer":"docs","budget":{"requests":-1}}', /budget\/requests/],
    [JSON.stringify({ offer: 'docs', purpose: 'x'.repeat(501) }), /purpose: .* limit is 500/],
    [JSON.stringify({ offer: 'docs', scope: Array(65).fill({ path: '/docs' }) }), /scope: .* limit is 64/],
  ])('a bad body is refused with its cause (%#)', async (body, cause) => {
    const reply = await site.send(PATHS.contracts, { token: await site.jwt(), body });
    expect(outcome(reply)).toEqual([400, 'request_invalid']);
    expect(reply.json.detail).toMatch(cause);
  });

  test('a body over the limit is refused before it has arrived', async () => {
    const how = { token: await site.jwt(), body: '{', headers: { 'content-length': '70000' }, agent: false };
    expect(outcome(await site.send(PATHS.contracts, how))).toEqual([413, 'body_too_large']);
  });

  test('reading a contract is free, and ending it stops its token', async () => {
    const { jwt, id, token } = await site.admit('docs');
    await site.send('/docs', { token });
    await site.send(at(id), { token: jwt });
    expect((await site.send(at(id), { token: jwt })).json.remaining.requests).toBe(99);
    expect((await site.send(at(id), { token: jwt, method: 'DELETE' })).json.state).toBe('ended');
    expect(outcome(await site.send('/docs', { token }))).toEqual([403, 'contract_inactive']);
  });

  test('renewal takes an empty body, whatever its label', async () => {
    const { jwt, id, contract } = await site.admit('docs');
    const how = { token: jwt, method: 'POST', headers: { 'content-type': 'application/json' } };
    const { json } = await site.send(at(id, '/renew'), how);
    expect(Date.parse(json.expires_at) - Date.parse(contract.expires_at)).toBe(3_600_000);
  });

  test("another workload's contract is not found, by any call", async () => {
    const { id } = await site.admit('docs');
    const token = await site.jwt();
    const replies = await Promise.all([
      site.send(at(id), { token }),
      site.send(at(id), { token, method: 'DELETE' }),
      site.send(at(id, '/renew'), { token, method: 'POST' }),
      delegate(token, id),
      site.requestToken(token, { contract: id }),
      site.send(at('no-such-id'), { token }),
    ]);
    expect(replies.map(({ json }) => json.reason)).toEqual(Array(6).fill('not_found'));
  });

  test('an access token is no credential here', async () => {
    const { id, token } = await site.admit('orders', { scope: 'read' });
    expect(outcome(await site.send(at(id)))).toEqual([401, 'token_missing']);
    expect(outcome(await delegate(token, id))).toEqual([401, 'token_invalid']);
    const widened = await site.requestToken(token, { contract: id, scope: 'mutate' });
    expect(oauthOutcome(widened)).toEqual([400, 'invalid_grant', 'token_invalid']);
  });
});

describe('waiting for approval', () => {
  test.each([
    ['?wait=30', {}, 'approve', 'active'],
    ['', { prefer: 'respond-async, wait=30' }, 'deny', 'denied'],
  ])('a long poll (%#) is answered when the operator is', async (query, headers, verb, state) => {
    const { jwt, id } = await pending();
    const polls = site.replicas.map(({ agent }) => send(agent, at(id, query), { token: jwt, headers }));
    expect((await site.send(at(id, '?wait=0.1'), { token: jwt })).json.state).toBe('pending');
    await site.operator(`/v1/contracts/${id}/${verb}`, { json: { reason: 'a test' } });
    expect((await Promise.all(polls)).map(({ json }) => json.state)).toEqual([state, state]);
  });

  test("a tenant's long polls are bounded, and one that hangs up frees its place", async () => {
    const [mine, other] = [await pending({ org: 'crowd' }), await pending()];
    const poll = ({ jwt, id }, waitS, signal?) =>
      send(site.replicas[0].agent, at(id, `?wait=${waitS}`), { token: jwt, signal });
    const callers = Array.from({ length: MAX_WAITS_PER_TENANT + 1 }, () => new AbortController());
    const polls = callers.map(({ signal }) => poll(mine, 60, signal).catch(() => {}));
    expect(outcome(await Promise.race(polls))).toEqual([429, 'in_flight_exceeded']);
    expect((await poll(other, 0.01)).status).toBe(200);
    for (const caller of callers) caller.abort();
    await until(async () => (await poll(mine, 0.01)).status === 200);
  });
});

describe('children', () => {
  test('an assertion reaches its child and what is below, and nothing else', async () => {
    const { jwt, id } = await site.admit('docs');
    const scope = [{ methods: ['GET'], prefix: '/docs/a' }];
    const child = (await delegate(jwt, id, { name: 'reader', scope, ttl: '1m' })).json;
    const sibling = (await delegate(jwt, id)).json;
    const token = child.assertion;
    expect(child).toMatchObject({ parent: id, name: 'reader', scope });

    const grandchild = (await delegate(token, child.id)).json;
    expect((await site.requestToken(token, { contract: grandchild.id })).json.assertion).toBeUndefined();
    const reasons = await Promise.all([
      site.send(at(id), { token }),
      site.requestToken(token, { contract: id }),
      site.requestToken(token, { contract: sibling.id }),
      site.requestToken(grandchild.assertion, { contract: child.id }),
      delegate(token, id),
      site.negotiate(token, { offer: 'docs' }),
      site.requestToken(token, { scope: 'offer:docs' }),
      delegate(token, child.id, { scope: docs.scope }),
      site.send(at(child.id, '/renew'), { token, method: 'POST' }),
      site.send('/docs/a', { token }),
    ]);
    expect(reasons.map(({ json }) => json.reason)).toEqual([
      ...Array(5).fill('not_found'),
      ...['offer_not_available', 'offer_not_available', 'out_of_scope', 'state_conflict', 'token_invalid'],
    ]);
  });

  test('an assertion outlasts the longest life of its contract, and each token comes with a fresh one', async () => {
    const { jwt, id, contract } = await site.admit('docs');
    const child = (await delegate(jwt, id)).json;
    expect(decodeJwt(child.assertion).exp! * 1000).toBeGreaterThan(Date.parse(contract.renewable_until));
    const { json } = await site.requestToken(child.assertion, {});
    expect((await site.send('/docs', { token: json.access_token })).json.headers['admission-contract']).toBe(child.id);
    expect((await site.send(at(child.id), { token: json.assertion })).status).toBe(200);
  });
});

describe('the token endpoint', () => {
  test('a token reads unless mutate is asked for', async () => {
    const { jwt, id } = await site.admit('orders');
    const write = (token) => site.send('/orders/drafts', { token, json: {} });
    const { json, headers } = await site.requestToken(`${jwt}\n`, { contract: id, scope: '' });
    expect(json).toMatchObject({ token_type: 'Bearer', expires_in: 300, scope: 'read', contract: id });
    expect(headers['cache-control']).toBe('no-store');
    expect(outcome(await write(json.access_token))).toEqual([403, 'class_not_granted']);
    expect((await write(await site.token(jwt, id, 'mutate'))).status).toBe(200);
  });

  test('offer:NAME makes one contract and then finds it, under either grant', async () => {
    const jwt = await site.jwt();
    const first = await site.requestToken(jwt, { scope: 'offer:docs', purpose: 'Index the docs' });
    const form = { grant_type: 'client_credentials', client_assertion: jwt, scope: 'read offer:docs', resource: SITE };
    expect((await site.send(PATHS.token, { form })).json.contract).toBe(first.json.contract);
    expect((await site.send(at(first.json.contract), { token: jwt })).json.purpose).toBe('Index the docs');
  });

  test('a contract that needs approval is authorization_pending until it has it', async () => {
    const jwt = await site.jwt();
    const first = await site.requestToken(jwt, { scope: 'offer:reviewed' });
    const { contract } = first.json;
    for (const reply of [first, await site.requestToken(jwt, { contract })]) {
      expect(oauthOutcome(reply)).toEqual([400, 'authorization_pending', 'contract_inactive']);
    }
    await site.operator(`/v1/contracts/${contract}/approve`, { json: { reason: 'a test' } });
    expect((await site.requestToken(jwt, { scope: 'offer:reviewed' })).json.contract).toBe(contract);
  });

  test('a client that polls by offer hears of a denial, and may ask again by negotiating or in time', async () => {
    const poll = (jwt, offer) => site.requestToken(jwt, { scope: `offer:${offer}` });
    const deny = (id) => site.operator(`/v1/contracts/${id}/deny`, { json: { reason: 'a test' } });
    const jwt = await site.jwt();
    await deny((await poll(jwt, 'reviewed')).json.contract);
    const denied = await poll(jwt, 'reviewed');
    expect([...oauthOutcome(denied), denied.json.state]).toEqual([400, 'invalid_grant', 'contract_inactive', 'denied']);
    const { id } = (await site.negotiate(jwt, { offer: 'reviewed' })).json;
    expect((await poll(jwt, 'reviewed')).json).toMatchObject({ error: 'authorization_pending', contract: id });

    const { contract } = (await poll(jwt, 'urgent')).json;
    await deny(contract);
    await until(async () => (await poll(jwt, 'urgent')).json.error === 'authorization_pending');
    expect((await poll(jwt, 'urgent')).json.contract).not.toBe(contract);
  });

  test.each([
    [{ grant_type: 'password' }, 'unsupported_grant_type', 'request_invalid'],
    [{ scope: 'offer:docs "admin"' }, 'invalid_scope', 'request_invalid'],
    [{ scope: 'offer:partners' }, 'invalid_scope', 'offer_not_available'],
    [{ scope: 'read' }, 'invalid_request', 'request_invalid'],
    [{ scope: 'offer:docs', contract: 'x' }, 'invalid_request', 'request_invalid'],
    [{ scope: 'offer:docs', assertion: '' }, 'invalid_request', 'token_missing'],
    [{ scope: 'offer:docs', assertion: 'x' }, 'invalid_grant', 'token_invalid'],
    [{ scope: 'offer:docs', assertion: 'x', grant_type: 'client_credentials' }, 'invalid_client', 'token_invalid'],
    [{ scope: 'offer:bound' }, 'invalid_dpop_proof', 'proof_invalid'],
  ])('%j is refused as %s', async (form, error, reason) => {
    const reply = await site.requestToken(await site.jwt(), form);
    expect(oauthOutcome(reply)).toEqual([400, error, reason]);
    expect(reply.headers['content-type']).toMatch(/^application\/json/);
    expect(reply.json.error_description).toMatch(/^[ !#-[\]-~]+$/);
  });

  test('a parameter that is given twice is refused', async () => {
    const body = `grant_type=${JWT_BEARER_GRANT}&assertion=${await site.jwt()}&scope=offer:docs&scope=mutate`;
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const reply = await site.send(PATHS.token, { body, headers });
    expect(oauthOutcome(reply)).toEqual([400, 'invalid_request', 'request_invalid']);
  });

  test('a revoked workload learns when it may ask again', async () => {
    const { jwt, id } = await site.admit('docs');
    await site.revoke(id);
    for (const form of [{ contract: id }, { scope: 'offer:docs' }]) {
      const reply = await site.requestToken(jwt, form);
      expect(oauthOutcome(reply)).toEqual([400, 'invalid_grant', 'contract_revoked']);
      expect(Date.parse(reply.json.renewable_at)).toBeGreaterThan(Date.now());
    }
  });

  test('a proof binds the token and works once, and an offer can insist on one', async () => {
    const jwt = await site.jwt();
    const { id } = (await site.negotiate(jwt, { offer: 'bound' })).json;
    expect((await site.requestToken(jwt, { contract: id })).json.reason).toBe('proof_invalid');
    const dpop = await (await createProver())('POST', new URL(PATHS.token, site.edge), Date.now());
    const how = { form: { grant_type: JWT_BEARER_GRANT, assertion: jwt, contract: id }, headers: { dpop } };
    const { json } = await site.send(PATHS.token, how);
    expect(json.token_type).toBe('DPoP');
    expect(outcome(await site.send('/docs', { token: json.access_token }))).toEqual([401, 'proof_invalid']);
    expect((await site.send(PATHS.token, how)).json.error).toBe('invalid_dpop_proof');
  });

  test('a certificate that Envoy verified is a credential and a binding; a client cannot claim one', async () => {
    const headers = { 'admission-peer': SPIFFE_ID };
    const form = { grant_type: 'client_credentials', scope: 'offer:docs' };
    const asEnvoy = (more) => send(site.replicas[0].agent, PATHS.token, { form: { ...form, ...more }, headers });
    const claimsOf = ({ json }) => decodeJwt(json.access_token);
    expect(claimsOf(await asEnvoy({}))).toMatchObject({ sub: expect.stringMatching(/^mesh/), spiffe_id: SPIFFE_ID });
    const withJwt = await asEnvoy({ client_assertion: await site.jwt() });
    expect(claimsOf(withJwt)).toMatchObject({ sub: expect.stringMatching(/^test/), spiffe_id: SPIFFE_ID });
    expect((await asEnvoy({ client_assertion: 'x' })).json.reason).toBe('token_invalid');
    expect((await site.send(PATHS.token, { form, headers })).json.reason).toBe('token_missing');
  });
});

describe('faults', () => {
  test('a replica that shuts down answers its long polls', async () => {
    const { jwt, id } = await pending();
    const [, replica] = site.replicas;
    const poll = send(replica.agent, at(id, '?wait=60'), { token: jwt });
    await send(replica.agent, at(id, '?wait=0.1'), { token: jwt });
    await replica.stop();
    expect((await poll).json.state).toBe('pending');
    await site.settle();
  });

  test('with Redis down, calls get a 503 that tells nothing of the cause, and discovery still answers', async () => {
    const jwt = await site.jwt();
    await site.redis.kill();
    const refused = await site.negotiate(jwt, { offer: 'docs' });
    expect([...outcome(refused), refused.json.detail]).toEqual([503, 'unavailable', REASONS.unavailable.advice]);
    const noToken = await site.requestToken(jwt, { scope: 'offer:docs' });
    expect(oauthOutcome(noToken)).toEqual([503, 'temporarily_unavailable', 'unavailable']);
    expect(noToken.headers['retry-after']).toBe('1');
    expect((await site.send(PATHS.discovery)).status).toBe(200);
  });
});
