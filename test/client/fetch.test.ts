import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  AdmissionError,
  AllowanceExhaustedError,
  ContractOverError,
  ContractRevokedError,
  createClient,
} from '../../src/client/index.ts';
import { PATHS, TOKEN_PREFIX } from '../../src/protocol/names.ts';
import { startOrigin, startSite, until } from '../support/index.ts';

const scope = [{ prefix: '/docs' }, { prefix: '/orders' }];
const budget = { in_flight: 8, requests: 5000, mutations: 100 };

let site;
let stranger;
beforeAll(async () => {
  stranger = await startOrigin();
  site = await startSite({
    policy: {
      site: 'https://api.example.com',
      routes: [
        { prefix: '/orders', methods: ['POST'], idempotency: 'required' },
        { prefix: '/orders/drafts', idempotency: 'off' },
      ],
      offers: {
        all: { scope, budget, approval: 'auto' },
        reviewed: { scope, budget },
        brief: { scope, budget, approval: 'auto', ttl: '4s', max_lifetime: '1m' },
      },
    },
  });
  site.origin.handle('/docs/go', ({ path }, response) => {
    const query = new URLSearchParams(path.split('?')[1]);
    response.writeHead(Number(query.get('status') ?? 302), { location: query.get('to') }).end();
  });
});
afterAll(() => Promise.all([site?.stop(), stranger?.stop()]));
beforeEach(() => site.origin.reset());

/** `sent` records each request that left the client, with the status that it got. */
async function agent(options = {}) {
  const sent: { path: string; status: number }[] = [];
  const recording = async (url, init) => {
    const response = await fetch(url, init);
    sent.push({ path: new URL(url).pathname, status: response.status });
    return response;
  };
  const credential = await site.jwt();
  return { ...createClient({ site: site.edge, offer: 'all', credential, fetch: recording, ...options }), sent };
}

const times = (count, job) => Promise.all(Array.from({ length: count }, (_, index) => job(index)));
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const serial = { budget: { in_flight: 1 } };

describe('the queue', () => {
  test('1,000 parallel fetches under in_flight 8 all succeed with no 429, on one contract and one token', async () => {
    const api = await agent();
    const pages = await times(1000, async (index) => (await api.fetch(`/docs/${index}?slow=2`)).text());
    expect(new Set(pages)).toEqual(new Set(['first\nlast\n']));
    expect(api.sent.filter(({ status }) => status >= 300)).toEqual([]);
    expect(api.sent.filter(({ path }) => !path.startsWith('/docs')).map(({ path }) => path)).toEqual([
      PATHS.discovery,
      PATHS.contracts,
      PATHS.token,
    ]);
    expect(site.origin.requests).toHaveLength(1000);
    expect(site.origin.peak).toBeLessThanOrEqual(8);
  });

  test('it fills in_flight, and holds each slot until the last byte', async () => {
    const api = await agent({ budget: { in_flight: 3 } });
    await times(3, () => api.fetch('/docs?hold'));
    const fourth = api.fetch('/docs/fourth');
    await api.status();
    expect(site.origin.requests).toHaveLength(3);
    site.origin.finishAll();
    expect((await fourth).status).toBe(200);
    expect(api.sent.filter(({ status }) => status === 429)).toEqual([]);
  });

  test('it keeps to the rate', async () => {
    const api = await agent({ budget: { rate: '40/s' } });
    await times(60, () => api.fetch('/docs'));
    expect(api.sent.filter(({ status }) => status === 429)).toEqual([]);
  });

  test('bodies that are read only after every response has come do not block it', async () => {
    const api = await agent(serial);
    const responses = await times(5, () => api.fetch('/docs?bytes=2000000'));
    for (const response of responses) expect((await response.arrayBuffer()).byteLength).toBe(2_000_000);
  });

  test.each(['bytes=20000000', 'sse'])('an unread body (%s) that cannot end gives up its slot', async (query) => {
    const api = await agent({ ...serial, readAheadBytes: 65_536, abandonAfterMs: 100 });
    const ignored = await api.fetch(`/docs?${query}`);
    expect((await api.fetch('/docs')).status).toBe(200);
    await expect(ignored.text()).rejects.toThrow(/lay unread/);
  });

  test('an abort takes a request out of the queue, and an abort or a cancel frees a slot', async () => {
    const api = await agent(serial);
    const [first, second] = [new AbortController(), new AbortController()];
    const open = await api.fetch('/docs?hold', { signal: first.signal });
    const queued = failure(api.fetch('/docs/never', { signal: second.signal }));
    await api.status();
    second.abort(new Error('no longer wanted'));
    expect((await queued).message).toBe('no longer wanted');
    first.abort();
    expect((await failure(open.text())).name).toBe('AbortError');
    await (await api.fetch('/docs?hold')).body.cancel();
    expect((await api.fetch('/docs')).status).toBe(200);
    expect(site.origin.seen('/docs/never')).toEqual([]);
  });
});

describe('as a fetch', () => {
  test('it takes a Request and gives a Response like any other', async () => {
    const api = await agent();
    const url = `${site.edge}/orders?echo&status=201`;
    const response = await api.fetch(new Request(url, { method: 'POST', body: new URLSearchParams({ a: 'é' }) }));
    expect(response).toBeInstanceOf(Response);
    expect(response.clone()).toMatchObject({ url, status: 201, ok: true, redirected: false });
    expect((await response.formData()).get('a')).toBe('é');
    expect((await api.fetch('/docs', { method: 'HEAD' })).body).toBeNull();
  });

  test('a compressed body is decoded once, and can be read into a buffer of the caller', async () => {
    site.origin.handle('/docs/zipped', (_, response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('text')),
    );
    const reader = (await (await agent()).fetch('/docs/zipped')).body.getReader({ mode: 'byob' });
    expect(String(Buffer.from((await reader.read(new Uint8Array(16))).value))).toBe('text');
    expect((await reader.read(new Uint8Array(16))).done).toBe(true);
  });

  test('a program can install it as the global fetch, aborts after a collection, and exits by itself', async () => {
    const program = `
      import { createClient } from 'admitd/client';
      globalThis.fetch = createClient({ site: process.env.SITE, offer: 'all', credential: process.env.JWT }).fetch;
      const controller = new AbortController();
      const { signal } = controller;
      await Promise.all(Array.from({ length: 30 }, () => fetch('/docs', { signal })));
      const held = await fetch('/docs?hold', { signal });
      await new Promise(setImmediate);
      gc();
      controller.abort();
      console.log(await held.text().catch((error) => error.name));`;
    const env = { SITE: site.edge, JWT: await site.jwt() };
    const flags = ['--expose-gc', '--input-type=module', '--eval', program];
    expect(await promisify(execFile)(process.execPath, flags, { env })).toEqual({ stdout: 'AbortError\n', stderr: '' });
  });

  test('a stream is sent as a body', async () => {
    const api = await agent();
    const body = new Blob(['a', 'b']).stream();
    expect(await (await api.fetch('/orders?echo', { method: 'POST', body, duplex: 'half' })).text()).toBe('ab');
  });

  test("a refusal of one request, and the origin's own errors, are responses", async () => {
    const api = await agent();
    expect((await (await api.fetch('/admin')).json()).reason).toBe('out_of_scope');
    expect((await api.fetch('/docs?status=403')).status).toBe(403);
    expect((await api.fetch('/docs')).status).toBe(200);
  });

  test("the caller's own Authorization reaches the origin, and the token does not", async () => {
    const api = await agent();
    const { headers } = await (await api.fetch('/docs', { headers: { authorization: 'Bearer sk_origin' } })).json();
    expect(headers.authorization).toBe('Bearer sk_origin');
    expect(JSON.stringify(headers)).not.toContain(TOKEN_PREFIX);
  });
});

describe('redirects and other origins', () => {
  const go = (to, status = 302) => `/docs/go?${new URLSearchParams({ to, status })}`;

  test('another origin gets no credential, directly or by redirect', async () => {
    const api = await agent();
    await api.fetch(`${stranger.url}/direct`, { method: 'POST' });
    await api.fetch(go(`${stranger.url}/moved`));
    const headers = { authorization: 'Bearer sk_origin', cookie: 'a=1' };
    const response = await api.fetch(go(`${stranger.url}/kept`, 307), { method: 'POST', body: 'x', headers });
    expect(response).toMatchObject({ url: `${stranger.url}/kept`, redirected: true });
    expect(stranger.requests.map(({ method, path }) => method + path)).toEqual([
      'POST/direct',
      'GET/moved',
      'POST/kept',
    ]);
    const names = stranger.requests.flatMap((seen) => Object.keys(seen.headers));
    expect(names.filter((name) => /authorization|admission|dpop|cookie|idempotency/.test(name))).toEqual([]);
  });

  test('a stranger cannot redirect the token back into the site', async () => {
    stranger.handle('/back', (_, response) => response.writeHead(302, { location: `${site.edge}/docs` }).end());
    const api = await agent();
    expect((await (await api.fetch(go(`${stranger.url}/back`))).json()).reason).toBe('token_missing');
  });

  test('a redirect within the site is followed under the contract, by the rules of fetch', async () => {
    const api = await agent(serial);
    const post = async (status) => (await api.fetch(go('/orders', status), { method: 'POST', body: 'x' })).json();
    expect(await post(303)).toMatchObject({ method: 'GET', path: '/orders', body: '' });
    expect(await post(308)).toMatchObject({ method: 'POST', path: '/orders', body: 'x' });
    expect((await api.fetch(go('/docs'), { redirect: 'manual' })).status).toBe(302);
    await expect(api.fetch(go('/docs'), { redirect: 'error' })).rejects.toThrow(TypeError);
    await expect(api.fetch(go('#again'))).rejects.toThrow(/More than 20 redirects/);
  });
});

describe('writes', () => {
  test('each gets a key of its own where keys apply, and none elsewhere', async () => {
    const api = await agent();
    const keyOf = async (path, init = {}) =>
      (await (await api.fetch(path, { method: 'POST', ...init })).json()).headers['idempotency-key'];
    expect(new Set([await keyOf('/orders'), await keyOf('/orders'), await keyOf('/docs'), undefined]).size).toBe(4);
    expect(await keyOf('/orders', { headers: { 'idempotency-key': 'mine' } })).toBe('mine');
    expect(await keyOf('/orders/drafts/1')).toBeUndefined();
    expect(await keyOf('/orders', { method: 'GET' })).toBeUndefined();
  });

  /** Loses the first answer to a write, after the origin has acted. */
  function lossy() {
    let lost = false;
    return async (url, init) => {
      const response = await fetch(url, init);
      if (lost || !url.pathname.startsWith('/orders')) return response;
      lost = true;
      await response.arrayBuffer();
      throw new TypeError('fetch failed');
    };
  }

  test('a write whose answer is lost is retried with its key, and runs once', async () => {
    const api = await agent({ fetch: lossy() });
    const response = await api.fetch('/orders', { method: 'POST', body: '{"item":1}' });
    expect([response.status, response.headers.get('idempotent-replayed')]).toEqual([200, 'true']);
    expect(site.origin.requests).toHaveLength(1);
  });

  test('where keys are off it is not retried', async () => {
    const api = await agent({ fetch: lossy() });
    await expect(api.fetch('/orders/drafts', { method: 'POST' })).rejects.toThrow('fetch failed');
    expect(site.origin.requests).toHaveLength(1);
  });
});

describe('the contract', () => {
  const answer = (verb) => (contract) =>
    site.operator(`/v1/contracts/${contract.id}/${verb}`, { json: { reason: 'a test' } });

  test('requests wait for approval, and a denial is final', async () => {
    const approved = await agent({ offer: 'reviewed', onPending: answer('approve') });
    expect((await approved.fetch('/docs')).status).toBe(200);
    const denied = await agent({ offer: 'reviewed', onPending: answer('deny') });
    const error = await failure(denied.fetch('/docs'));
    expect(error).toBeInstanceOf(ContractOverError);
    expect(error.problem.state).toBe('denied');
  });

  test('a caller can stop waiting for approval, and the next one waits for the same contract', async () => {
    const controller = new AbortController();
    const api = await agent({ offer: 'reviewed', onPending: () => controller.abort() });
    expect((await failure(api.fetch('/docs', { signal: controller.signal }))).name).toBe('AbortError');
    await answer('approve')(await api.status());
    expect((await api.fetch('/docs')).status).toBe(200);
    expect(api.sent.filter(({ path }) => path === PATHS.contracts)).toHaveLength(1);
  });

  test('a refused negotiation says why', async () => {
    const error = await failure((await agent({ offer: 'none' })).fetch('/docs'));
    expect(error).toBeInstanceOf(AdmissionError);
    expect(error.reason).toBe('offer_not_available');
  });

  test('it is renewed under an open stream, for the parent and its child', async () => {
    const api = await agent({ offer: 'brief' });
    const { id, expires_at } = await api.ready();
    const child = await api.child({ purpose: 'listen' });
    const stream = await child.fetch('/docs?hold');
    await until(() => Date.now() > Date.parse(expires_at) + 200);
    site.origin.finishAll();
    expect(await stream.text()).toBe('first\nlast\n');
    expect(await api.status()).toMatchObject({ id, state: 'active' });
    await api.end();
  });

  test('a revocation fails the open response, the queue and every later call with one type of error', async () => {
    const api = await agent(serial);
    const reading = failure((await api.fetch('/docs?sse')).text());
    const queued = times(20, () => failure(api.fetch('/docs', { method: 'HEAD' })));
    await site.revoke((await api.status()).id);
    for (const error of [await reading, ...(await queued)]) expect(error).toBeInstanceOf(ContractRevokedError);
    const before = api.sent.length;
    expect(await failure(api.fetch('/docs'))).toBeInstanceOf(ContractRevokedError);
    expect(api.sent).toHaveLength(before);
    expect(site.origin.requests).toHaveLength(1);
  });

  test('exhaustion stops a long queue without a storm of refusals, until the allowance is raised', async () => {
    const api = await agent({ budget: { in_flight: 1, requests: 3 } });
    const outcomes = await times(20, () => api.fetch('/docs').catch((error) => error));
    expect(outcomes.filter((outcome) => outcome instanceof AllowanceExhaustedError)).toHaveLength(17);
    expect(api.sent.filter(({ status }) => status === 403)).toHaveLength(1);
    const raise = { reason: 'a test', budget: { requests: 10 } };
    await site.operator(`/v1/contracts/${(await api.status()).id}/amend`, { json: raise });
    expect((await api.fetch('/docs')).status).toBe(200);
  });

  test('with its mutations spent it can still read', async () => {
    const api = await agent({ budget: { mutations: 1 } });
    await api.fetch('/orders', { method: 'POST' });
    expect((await failure(api.fetch('/orders', { method: 'POST' }))).reason).toBe('mutations_exhausted');
    expect((await api.fetch('/orders')).status).toBe(200);
  });

  test('ending it is final, and can be repeated', async () => {
    const api = await agent();
    await api.ready();
    await api.end();
    await api.end();
    expect((await api.status()).state).toBe('ended');
    expect(await failure(api.fetch('/docs'))).toBeInstanceOf(ContractOverError);
  });
});

describe('sub-agents', () => {
  test("children in one process share their parent's slots", async () => {
    const api = await agent({ budget: { in_flight: 2 } });
    const children = await times(5, (index) => api.child({ purpose: 'read', name: `reader-${index}` }));
    await times(40, async (index) => (await children[index % 5].fetch('/docs?slow=2')).text());
    expect(api.sent.filter(({ status }) => status === 429)).toEqual([]);
    expect(new Set(site.origin.requests.map(({ headers }) => headers['admission-contract'])).size).toBe(5);
  });

  test('a handoff is all that another process needs, and dies with the parent', async () => {
    const api = await agent();
    const { handoff } = await api.child({ purpose: 'read', scope: [{ prefix: '/docs' }] });
    const sub = createClient(JSON.parse(JSON.stringify(handoff)));
    expect([(await sub.fetch('/docs')).status, (await sub.fetch('/orders')).status]).toEqual([200, 403]);
    await site.revoke((await api.status()).id);
    expect(await failure(sub.fetch('/docs'))).toBeInstanceOf(ContractRevokedError);
  });
});
