// What depends on minutes passing, or on a site that misbehaves, runs against a scripted site on a fake clock.
import { readFileSync } from 'node:fs';
import { decodeJwt } from 'jose';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { PATHS } from '../../src/protocol/names.ts';
import { renderRefusal } from '../../src/protocol/problem.ts';

const SITE = 'https://site.test';

beforeEach(() => vi.useFakeTimers({ toFake: ['Date', 'setTimeout', 'clearTimeout'] }));
afterEach(() => vi.useRealTimers());

function refusal(refused, retryAfterMs?) {
  const answer = renderRefusal({ refused, retryAfterMs }, { site: SITE, cors: [], headers: {} });
  return new Response(answer.body, answer);
}

function scripted(answer: (headers: Headers, count: number) => Response, { aheadMs = 0, ...options }: any = {}) {
  const calls = { tokens: [] as URLSearchParams[], at: [] as number[] };
  const json = (body) => Response.json(body, { headers: { date: new Date(Date.now() + aheadMs).toUTCString() } });
  const fetch = async ({ pathname }, { headers, body }) => {
    if (pathname === PATHS.discovery) return json({ idempotency: { routes: [] } });
    if (pathname.startsWith(PATHS.contracts)) return json({ id: 'c', state: 'active', budget: { in_flight: 8 } });
    if (pathname !== PATHS.token) return answer(headers, calls.at.push(Date.now()));
    const token_type = headers.dpop ? 'DPoP' : 'Bearer';
    return json({ access_token: `t${calls.tokens.push(body)}`, token_type, expires_in: 300 });
  };
  return { ...createClient({ site: SITE, offer: 'o', credential: 'jwt', dpop: false, fetch, ...options }), calls };
}

async function settled(promise) {
  let done = false;
  const outcome = promise.finally(() => {
    done = true;
  });
  outcome.catch(() => {});
  while (!done) await vi.advanceTimersToNextTimerAsync();
  return outcome;
}

const burst = (api) => Promise.all(Array.from({ length: 20 }, async () => (await api.fetch('/a')).text()));

test('an old token is replaced once for all requests, with the credential as it is by then', async () => {
  let version = 0;
  const api = scripted((headers) => new Response(headers.get('authorization')), { credential: () => `v${version}\n` });
  await burst(api);
  version++;
  vi.advanceTimersByTime(250_000);
  expect(new Set(await burst(api))).toEqual(new Set(['Bearer t2']));
  expect(api.calls.tokens.map((form) => form.get('assertion'))).toEqual(['v0', 'v1']);
});

test('requests that are refused one token cause one refresh between them', async () => {
  const api = scripted((headers) =>
    headers.get('authorization') === 'Bearer t1' ? refusal('token_expired') : new Response('ok'),
  );
  expect(new Set(await burst(api))).toEqual(new Set(['ok']));
  expect(api.calls.tokens).toHaveLength(2);
});

test("a new token is tried once, and the origin's own 401 causes none", async () => {
  const refusing = scripted(() => refusal('token_invalid'));
  expect([(await refusing.fetch('/a')).status, refusing.calls.at.length]).toEqual([401, 2]);
  const origin = scripted(() => new Response('', { status: 401 }));
  expect([(await origin.fetch('/a')).status, origin.calls.at.length]).toEqual([401, 1]);
});

test.each([
  ['a throttle', () => refusal('rate_exceeded', 7000)],
  ['seconds', () => new Response('', { status: 429, headers: { 'retry-after': '7' } })],
  [
    'a date',
    () => {
      const headers = { date: 'Mon, 01 Jan 2024 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2024 00:00:07 GMT' };
      return new Response('', { status: 503, headers });
    },
  ],
])('Retry-After is honoured, as %s', async (_, first) => {
  const api = scripted((_, count) => (count === 1 ? first() : new Response('ok')));
  expect((await settled(api.fetch('/a'))).status).toBe(200);
  expect(api.calls.at[1] - api.calls.at[0]).toBe(7000);
});

test('a wait longer than the caller allows gives the throttle at once', async () => {
  const api = scripted(() => refusal('rate_exceeded', 3_600_000));
  expect([(await api.fetch('/a')).status, api.calls.at.length]).toEqual([429, 1]);
});

test.each([
  ['GET', 'a gateway fault', 5, () => new Response('', { status: 502 })],
  ['POST', 'a gateway fault', 1, () => new Response('', { status: 502 })],
  ['POST', 'unavailable', 1, () => refusal('unavailable')],
  ['GET', "the origin's 500", 1, () => new Response('', { status: 500 })],
])('a %s without a key that meets %s is sent %i times', async (method, _, count, answer) => {
  const api = scripted(answer);
  await settled(api.fetch('/a', { method }));
  expect(api.calls.at).toHaveLength(count);
});

test('approval is awaited even while the site has no room for a long poll', async () => {
  const approvedAt = Date.now() + 600_000;
  const fetch = async ({ search }) =>
    search ? refusal('in_flight_exceeded') : Response.json({ idempotency: {}, id: 'c', budget: {}, state: stateNow() });
  const stateNow = () => (Date.now() < approvedAt ? 'pending' : 'active');
  expect((await settled(scripted(() => new Response(), { fetch }).ready())).state).toBe('active');
});

test("proofs are dated by the site's clock", async () => {
  const api = scripted((headers) => new Response(headers.get('dpop')), { dpop: true, aheadMs: 600_000 });
  const proof = decodeJwt(await (await api.fetch('/a?secret#b')).text());
  expect(proof).toMatchObject({ htu: `${SITE}/a`, iat: Math.floor(Date.now() / 1000) + 600 });
});

test('mistakes in the options are named, and a credential is never quoted', async () => {
  expect(() => createClient({ site: 'api.example.com', offer: 'o' })).toThrow(/site must be a URL/);
  expect(() => createClient({ site: SITE })).toThrow(/either offer/);
  const wrapped = scripted(() => new Response(), { credential: 'sec\nret' });
  await expect(wrapped.ready()).rejects.toThrow(/^The credential is not a JWT: it has spaces or line breaks inside$/);
  const elsewhere = createClient({ site: SITE, offer: 'o', fetch: async () => new Response('', { status: 404 }) });
  await expect(elsewhere.ready()).rejects.toThrow(/answered 404, and not as admitd does/);
});

test('the built client loads jose and the protocol, and none of the server', () => {
  const files = new Set([new URL('../../dist/client/index.js', import.meta.url).href]);
  const packages = new Set();
  for (const file of files) {
    for (const [, name] of readFileSync(new URL(file), 'utf8').matchAll(/\b(?:from|import)\s*\(?['"]([^'"]+)['"]/g)) {
      if (name.startsWith('.')) files.add(new URL(name, file).href);
      else packages.add(name);
    }
  }
  expect([...packages]).toEqual(['jose']);
  expect(new Set([...files].map((file) => file.split('/').at(-2)))).toEqual(new Set(['client', 'protocol']));
});
