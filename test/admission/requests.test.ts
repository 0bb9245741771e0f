// How single requests are read: their paths, headers and origins.
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { type Site, startSite, until } from '../support/index.ts';

const APP = 'https://app.example';
const policy = `
hosts: [api.example, 127.0.0.1, "[2001:db8::1]"]
cors: [${APP}]
routes:
  - { prefix: /.well-known/acme-challenge, access: public }
  - { prefix: /status, access: public }
  - { prefix: /assets, access: bypass }
  - { prefix: /docs/export, cost: 100 }
  - { path: /docs/orders, methods: [POST], idempotency: required }
offers:
  docs: { scope: [{ prefix: /docs }], budget: { requests: 100000, mutations: 100 }, approval: auto }
  hosted: { scope: [{ host: api.example, prefix: / }, { host: "[2001:db8::1]", prefix: /six }] }
`;

function normalise(on: boolean) {
  return (bootstrap) => {
    for (const { filter_chains } of bootstrap.static_resources.listeners) {
      const action = on ? 'UNESCAPE_AND_FORWARD' : 'KEEP_UNCHANGED';
      Object.assign(filter_chains[0].filters[0].typed_config, {
        normalize_path: on,
        merge_slashes: on,
        path_with_escaped_slashes_action: action,
      });
    }
  };
}

let site: Site;
let token: string;

function useSite(normalising: boolean) {
  beforeAll(async () => {
    site = await startSite({ policy, editEnvoy: normalise(normalising) });
    ({ token } = await site.admit('docs'));
  });
  afterAll(() => site.stop());
  beforeEach(() => site.origin.reset());
}

function climbing() {
  const tails = [
    '/../admin',
    '/%2e%2e/admin',
    '/.%2E/admin',
    '/..;x/admin',
    '%2f..%2fadmin',
    '\\..\\admin',
    '/..%5cadmin',
    '/%252e%252e/admin',
  ];
  test.each(tails)('no contract, public or bypass route leads to /admin by %s', async (tail) => {
    expect((await site.send(`/docs${tail}`, { token })).status).toBeGreaterThanOrEqual(400);
    for (const open of ['/status', '/assets'])
      expect((await site.send(open + tail)).status).toBeGreaterThanOrEqual(400);
    expect(site.origin.requests).toEqual([]);
  });
}

describe("with Envoy's normalisation on", () => {
  useSite(true);
  climbing();
});

describe("with Envoy's normalisation off", () => {
  useSite(false);
  climbing();

  test.each(['/docs-admin', '/admin?next=/docs', '/'])('%s is outside the prefix /docs', async (path) => {
    expect(await site.send(path, { token })).toMatchObject({ status: 403, json: { reason: 'out_of_scope' } });
  });

  test.each(['/docs/export/', '/docs/EXPORT', '/docs/%65xport', '/docs//export', '/docs/export;v=1'])(
    '%s costs what /docs/export does, or is refused',
    async (path) => {
      const held = await site.admit('docs');
      const { status } = await site.send(path, { token: held.token });
      const { remaining } = (await site.operator(`/v1/contracts/${held.id}`)).json;
      expect([status, 100000 - remaining.requests]).toBeOneOf([
        [200, 100],
        [400, 0],
      ]);
    },
  );

  test.each(['/docs/orders', '/docs/orders/', '/docs/Orders'])('%s needs a key', async (path) => {
    expect((await site.send(path, { token, json: {} })).json.reason).toBe('idempotency_key_missing');
  });

  test.each(['/docs?q=a%0Ab', '/docs?q=100%', '/docs/caf%C3%A9'])(
    '%s reaches the origin as it was sent',
    async (path) => {
      expect((await site.send(path, { token })).json.path).toBe(path);
    },
  );

  test.each([
    ['/docs', { 'x-http-method-override': 'DELETE' }],
    ['/docs', { 'x-http-method': 'DELETE' }],
    ['/docs', { 'x-method-override': 'DELETE' }],
    ['/docs?_method=DELETE', {}],
  ])('a method override is ambiguous: %s %j', async (path, headers) => {
    expect(await site.send(path, { token, headers })).toMatchObject({
      status: 400,
      json: { reason: 'request_ambiguous' },
    });
  });

  test('two Authorization or Idempotency-Key headers get 400', async () => {
    const authorization = [`Bearer ${token}`, 'Bearer other'];
    expect((await site.send('/docs', { headers: { authorization } })).status).toBe(400);
    expect((await site.send('/docs', { token, json: {}, headers: { 'idempotency-key': ['a', 'b'] } })).status).toBe(
      400,
    );
    expect(site.origin.requests).toEqual([]);
  });

  test("the origin sees admitd's headers and never the client's copies, nor the token", async () => {
    const held = await site.admit('docs');
    const headers = {
      'admission-workload': 'x',
      admission_workload: 'x',
      'Admission-Class': ['x', 'y'],
      admission_tenant: 'x',
    };
    const own = async (path) => {
      const seen = (await site.send(path, { token: held.token, headers })).json.headers;
      return Object.fromEntries(Object.entries(seen).filter(([name]) => /^(admission|authorization)/.test(name)));
    };

    expect(await own('/docs')).toEqual({
      'admission-contract': held.id,
      'admission-workload': held.contract.workload,
      'admission-tenant': held.contract.tenant,
      'admission-class': 'read',
    });
    expect(await own('/status')).toEqual({});
    expect(await own('/assets/a.css')).toEqual({});
  });

  test.each(['/docs', '/status', '/assets'])(
    "the origin's own Authorization reaches it untouched on %s",
    async (path) => {
      const authorization = 'Digest username="a, b", realm="r"';
      const { headers } = (await site.send(path, { headers: { authorization, 'admission-token': token } })).json;
      expect(headers.authorization).toBe(authorization);
      expect(headers).not.toHaveProperty('admission-token');
    },
  );

  test('a host is the same in capitals, with a port, or as an IPv6 literal', async () => {
    const held = await site.admit('hosted');
    const status = async (host, path = '/a') =>
      (await site.send(path, { token: held.token, headers: { host } })).status;

    for (const host of ['api.example', 'API.Example', 'api.example:443']) expect(await status(host)).toBe(200);
    for (const host of ['[2001:db8::1]', '[2001:DB8::1]:443']) expect(await status(host, '/six')).toBe(200);
    for (const host of ['other.example', '[2001:db8::1]']) expect(await status(host)).toBe(403);
  });

  test('a preflight from an allowed origin is answered, and no other OPTIONS gets a pass', async () => {
    const preflight = (origin) => ({
      origin,
      'access-control-request-method': 'GET',
      'access-control-request-headers': 'authorization',
    });
    const allowed = await site.send('/docs', { method: 'OPTIONS', headers: preflight(APP) });

    expect(allowed).toMatchObject({
      status: 204,
      headers: { 'access-control-allow-origin': APP, 'access-control-allow-headers': 'authorization' },
    });
    expect((await site.send('/docs', { method: 'OPTIONS', headers: preflight('https://evil.example') })).status).toBe(
      401,
    );
    expect((await site.send('/docs', { method: 'OPTIONS', headers: { origin: APP } })).status).toBe(401);
    expect(site.origin.requests).toEqual([]);
  });

  test('a script on an allowed origin can read a refusal and an answer, and one elsewhere cannot', async () => {
    for (const path of ['/admin', '/docs']) {
      const { headers } = await site.send(path, { token, headers: { origin: APP } });
      expect(headers['access-control-allow-origin']).toBe(APP);
      expect(headers['access-control-expose-headers']).toContain('retry-after');
      const elsewhere = await site.send(path, { token, headers: { origin: 'https://evil.example' } });
      expect(elsewhere.headers).not.toHaveProperty('access-control-allow-origin');
    }
  });

  test('a request with no token is told where to negotiate, in a page if it is a browser', async () => {
    const { status, headers, json } = await site.send('/docs');
    expect([status, headers['content-type'], json.reason]).toEqual([401, 'application/problem+json', 'token_missing']);
    expect(headers['www-authenticate']).toContain(`${site.edge}/.well-known/admission`);
    expect((await fetch(json.type)).status).toBe(200);

    const page = await site.send('/docs', { headers: { accept: 'text/html,*/*' } });
    expect(page.headers['content-type']).toMatch(/^text\/html/);
    expect(page.text).toContain('token_missing');
  });

  test("the rest of /.well-known/ is the origin's, and a public pass is counted but not logged", async () => {
    const before = await site.metric('admitd_decisions_total', { reason: 'public' });
    expect((await site.send('/.well-known/acme-challenge/x')).json.path).toBe('/.well-known/acme-challenge/x');
    expect(await site.metric('admitd_decisions_total', { reason: 'public' })).toBe(before + 1);
    expect(site.events({ reason: 'public' })).toEqual([]);
  });

  test('a WebSocket is a mutation', async () => {
    const reader = await site.admit('docs', { scope: 'read' });
    await expect(site.openSocket('/docs', { token: reader.token })).rejects.toMatchObject({
      json: { reason: 'class_not_granted' },
    });
    (await site.openSocket('/docs', { token })).socket.close();
    expect(site.origin.requests).toHaveLength(1);
  });

  test('an event names the request and its contract, and holds no token or query', async () => {
    const held = await site.admit('docs');
    await site.send('/admin/"x?secret=1', { token: held.token });

    expect(await until(() => site.events({ event: 'decision', contract: held.id })[0])).toEqual({
      time: expect.stringMatching(/^\d{4}-.*Z$/),
      event: 'decision',
      decision: 'deny',
      reason: 'out_of_scope',
      workload: held.contract.workload,
      tenant: held.contract.tenant,
      contract: held.id,
      offer: 'docs',
      class: 'read',
      method: 'GET',
      host: new URL(site.edge).host,
      path: '/admin/"x',
      request_id: expect.any(String),
    });
  });
});
