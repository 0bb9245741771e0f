import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadPolicy } from '../../src/policy/load.ts';
import { priceOfTool } from '../../src/policy/tools.ts';
import { errorsOf, FULL, policyOf, targetOf, withRoutes } from './fixtures.ts';

const full = loadPolicy(FULL);
const rules = (line, policy = full, headers = {}) => policy.rulesFor(targetOf(line, headers));

test('each setting comes from the most specific route that has it', () => {
  expect(rules('POST /orders/7/refund')).toMatchObject({
    access: 'contract',
    cost: 20,
    idempotency: { required: true },
  });
  expect(rules('/docs/exports')).toEqual({ access: 'contract', shadow: false, class: 'read', cost: 1 });
});

test('longer beats shorter, then path, literal, host and fewer methods win, in any order of the file', () => {
  const ladder = [
    'path: /a/b, host: api.example.com, methods: GET',
    'path: /a/b, host: api.example.com',
    'path: /a/b, methods: [GET]',
    'path: /a/b, methods: [GET, PUT]',
    'path: /a/b',
    'path: /a/*',
    'path: /*/b',
    'prefix: /a/b',
    'prefix: /a',
    'prefix: /',
  ].map((match, index) => `{ ${match}, cost: ${index} }`);
  for (const index of ladder.keys()) {
    for (const routes of [ladder.slice(index), ladder.slice(index).reverse()]) {
      expect(rules('/a/b', withRoutes(...routes)).cost).toBe(index);
    }
  }
});

test('the method gives the class, an upgrade is a mutation, and a route can say otherwise', () => {
  const lines = ['/a', 'HEAD /a', 'OPTIONS /a', 'POST /search', 'PUT /search', 'PROPFIND /a', 'POST /Search'];
  expect(lines.map((line) => rules(line).class)).toEqual([
    'read',
    'read',
    'read',
    'read',
    'mutate',
    'mutate',
    'mutate',
  ]);
  expect(rules('/a', full, { upgrade: 'websocket' }).class).toBe('mutate');
  expect(rules('/a', withRoutes('{ path: /a, methods: GET, class: read }'), { upgrade: 'websocket' }).class).toBe(
    'read',
  );
});

test('HEAD follows the route for GET', () => {
  expect(rules('HEAD /a', withRoutes('{ prefix: /a, methods: GET, cost: 9 }')).cost).toBe(9);
});

test.each([
  '/Orders/7/REFUND',
  '/orders/7/refund/',
  '//orders//7/refund',
  '/orders//refund',
  '/orders;a/7;b/refund;c',
  '/;x/orders/7/refund',
  '/orders/7/refund;x/more',
  '/orders/7/refund%3Fx',
  '/%6Frders/7/%2572efund',
  '/orders/7/refund.%20',
  '/order%C5%BF/7/refund',
])('the spelling %s still costs 20 and needs a key', (path) => {
  expect(rules(`POST ${path}`)).toMatchObject({ cost: 20, idempotency: { required: true } });
});

test.each(['/Status', '//status', '/%73tatus', '/status;x', '/status.', '/ASSETS/a', '/Catalogue', '/BETA'])(
  'the spelling %s gets no relief',
  (path) => {
    expect(rules(path)).toMatchObject({ access: 'contract', shadow: false });
  },
);

test('odd spellings pass on a public site, unless they could be one of its guarded routes', () => {
  const site = withRoutes(
    '{ prefix: /, access: public }',
    '{ prefix: /api, access: contract }',
    '{ prefix: /api/docs, access: public }',
    '{ path: /users/*, access: contract }',
  );
  const open = ['/About/', '//img//A.png', '/cart;jsessionid=1', '/apiary', '/api/docs/Intro//a', '/users/'];
  const guarded = ['/API', '//api/x', '/api;x', '/%61pi/DOCS', '/users/1/'];
  expect([...open, ...guarded].filter((path) => rules(path, site).access === 'public')).toEqual(open);
});

test('no reading of a path by an origin has a stricter rule than the one that is applied', () => {
  const patterns = fc.uniqueArray(
    fc.array(fc.constantFrom('a', 'b', '*'), { maxLength: 3 }).map((all) => `/${all.join('/')}`),
    { maxLength: 8 },
  );
  const settings = fc.array(fc.tuple(fc.constantFrom('prefix', 'path'), fc.nat(9), fc.boolean()), {
    minLength: 8,
    maxLength: 8,
  });
  const path = fc.array(fc.constantFrom('a', 'b', 'c', 'A', '%61', '%42', 'b;x', 'a.', '', ';x'), { maxLength: 4 });
  const habits = [
    (text) => text.replace(/;[^/]*/g, ''),
    decodeURIComponent,
    (text) => text.toLowerCase(),
    (text) => text.replace(/\.(?=\/|$)/g, ''),
    (text) => text.replace(/\/+/g, '/'),
    (text) => text.replace(/(.)\/$/, '$1'),
    (text) => text.split(';')[0],
  ];
  const request = fc.tuple(path, fc.subarray(habits));
  fc.assert(
    fc.property(patterns, settings, fc.array(request, { minLength: 30, maxLength: 30 }), (all, given, requests) => {
      const policy = withRoutes(
        '{ path: /unused, cost: 1 }',
        ...all.map((pattern, index) => {
          const [kind, cost, isPublic] = given[index];
          return `{ ${kind}: ${pattern}, cost: ${cost}, access: ${isPublic ? 'public' : 'contract'} }`;
        }),
      );
      for (const [segments, origin] of requests) {
        const sent = `/${segments.join('/')}`;
        const [applied, due] = [sent, origin.reduce((text, habit) => habit(text), sent)].map((line) =>
          rules(line, policy),
        );
        expect(applied.cost, sent).toBeGreaterThanOrEqual(due.cost);
        if (due.access === 'contract') expect(applied.access, sent).toBe('contract');
      }
    }),
    { seed: 4, numRuns: 400 },
  );
});

test('a host that is not served gets no pass, with or without a token', () => {
  for (const path of ['/status', '/assets', '/catalogue', '/beta']) {
    expect(rules(path, full, { host: 'other.example' })).toMatchObject({
      access: 'contract',
      shadow: false,
      refusal: { refused: 'out_of_scope' },
    });
  }
});

test('a site is in shadow only if no route enforces', () => {
  const partly = policyOf('mode: shadow\nroutes: { prefix: /pay, mode: enforce }');
  expect([policyOf('mode: shadow').shadow, partly.shadow, full.shadow]).toEqual([true, false, false]);
  expect(['/a', '/pay', '/PAY'].map((path) => rules(path, partly).shadow)).toEqual([true, false, false]);
});

test('keys are optional by default for POST and PATCH, but not on a public route', () => {
  const lines = ['POST /a', 'PATCH /a', 'PUT /a', 'DELETE /a', '/a', 'POST /status', 'POST /mcp', '/checkout'];
  expect(lines.filter((line) => rules(line).idempotency)).toEqual(['POST /a', 'PATCH /a']);
  expect(rules('POST /a', policyOf('')).idempotency).toEqual({
    required: false,
    explicit: false,
    retentionMs: 86_400_000,
    keyFormat: 'any',
    maxRequestBytes: 8_388_608,
    maxResponseBytes: 1_048_576,
    onUnknown: 'refuse',
    freeOn: [401, 408, 429],
  });
});

test('the settings for keys are inherited one by one, from beside `idempotency`, under it, or the site', () => {
  expect(rules('DELETE /checkout').idempotency).toMatchObject({
    required: true,
    explicit: true,
    retentionMs: 172_800_000,
    keyFormat: 'uuid',
    maxRequestBytes: 65_536,
    caller: { claim: 'sub', issuer: 'shoppers' },
    freeOn: [401, 408, 429, 503],
  });
  const policy = withRoutes(
    '{ prefix: /a, access: public, on_unknown: forward }',
    '{ prefix: /a/b, idempotency: off }',
  );
  expect(rules('PUT /a', policy).idempotency).toMatchObject({ required: false, explicit: true, onUnknown: 'forward' });
  expect(rules('POST /a/b', policy).idempotency).toBeUndefined();
  expect(rules('POST /A', policy).idempotency?.onUnknown).toBe('refuse');
});

test('on an MCP route a tool is a mutation unless it is listed, and another spelling of the route is refused', () => {
  const mcp = rules('POST /mcp');
  expect(mcp.refusal).toBeUndefined();
  expect(priceOfTool(mcp, 'search')).toEqual({ class: 'read', cost: 1 });
  expect(priceOfTool(mcp, 'render')).toEqual({ class: 'mutate', cost: 25 });
  expect(rules('POST /MCP/').refusal?.refused).toBe('request_ambiguous');
});

test('a listed route does not take on the access of a narrower one', () => {
  const { routes } = withRoutes(
    '{ prefix: /a, cost: 2 }',
    '{ path: /a, access: bypass }',
    '{ prefix: /a, methods: POST, access: bypass }',
  );
  expect(routes.map((route) => route.rules.access)).toEqual(['contract', 'bypass', 'bypass']);
});

test('each of 10,000 routes is found, and requests that match alike share one object', () => {
  const policy = withRoutes(...Array.from({ length: 10_000 }, (_, index) => `{ path: /r${index}/*, cost: ${index} }`));
  expect(policy.routes.every((_, index) => rules(`/r${index}/x`, policy).cost === index)).toBe(true);
  expect(rules('/r7/x', policy)).toBe(rules('/r7/y', policy));
});

test('too many routes for one path are refused', () => {
  expect(errorsOf(() => withRoutes(...Array(1000).fill('{ path: /a, cost: 2 }')))).toEqual([
    'line 35: routes[32]: more than 32 routes have this path',
  ]);
});
