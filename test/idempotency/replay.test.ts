import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:http2';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';
import { keyedWrite, OFFER, spent } from './writes.ts';

const MIB = 2 ** 20;
let site: Site;
let token: string;

beforeAll(async () => {
  site = await startSite({
    policy: {
      routes: [
        { prefix: '/required', idempotency: 'required', key_format: 'uuid' },
        { prefix: '/off', idempotency: 'off' },
        { prefix: '/small', max_request: '1KiB', free_on: [400] },
        { prefix: '/by-header', caller: { header: 'x-customer' } },
        { prefix: '/by-cookie', access: 'public', caller: { cookie: 'session' } },
        { prefix: '/by-claim', access: 'public', caller: { claim: 'sub', issuer: 'test' } },
        { prefix: '/public', access: 'public' },
        { prefix: '/public/keyed', idempotency: 'optional' },
        { prefix: '/shadow', mode: 'shadow', idempotency: 'required' },
      ],
      offers: { shop: OFFER },
      limits: { workload: { in_flight: 256 } },
    },
  });
  ({ token } = await site.admit('shop'));
});
afterAll(() => site?.stop());

const oneMutation = () => site.admit('shop', { terms: { budget: { mutations: 1 } } });

describe('at most once', () => {
  test('200 parallel copies run once, and every other answer is 409 or the replay', async () => {
    const { id, token } = await oneMutation();
    const write = keyedWrite(site, token, '/orders', '?delay=100');
    const replies = await inParallel(200, 200, () => write.send());
    const answered = replies.filter(({ status }) => status === 200);
    expect({ idempotency_in_progress: 0, ...tally(replies) }).toEqual({
      200: answered.length,
      idempotency_in_progress: 200 - answered.length,
    });
    expect(answered.filter(({ headers }) => !headers['idempotent-replayed'])).toHaveLength(1);
    expect(new Set(answered.map(({ text }) => text)).size).toBe(1);
    expect(write.runs()).toHaveLength(1);
    expect(await spent(site, id)).toMatchObject({ requests: 1, mutations: 1 });
    await until(() => site.events({ event: 'decision', contract: id }).length >= 200);
    expect(site.events({ event: 'decision', contract: id })).toHaveLength(200);
  });

  test('a retry while the first is running gets 409 with Retry-After and a link to its explanation', async () => {
    const write = keyedWrite(site, token, '/orders', '?wait');
    const first = write.send();
    const seen = await until(() => write.runs()[0]);
    const { status, headers, json } = await write.send();
    expect([status, headers['retry-after'], json.retryable]).toEqual([409, '1', true]);
    expect((await site.send(new URL(json.type).pathname)).text).toContain('still running');
    seen.finish();
    expect((await first).status).toBe(200);
  });

  test.each(['', '?slow=1', '?bytes=70000'])(
    'a retry the moment the answer to "%s" ends is a replay',
    async (query) => {
      await inParallel(24, 4, async () => {
        const write = keyedWrite(site, token, '/orders', query);
        const first = await write.send();
        const second = await write.send();
        expect([second.headers['idempotent-replayed'], second.text]).toEqual(['true', first.text]);
      });
    },
  );

  test('the retry of the last permitted mutation is a replay, and a new key is refused', async () => {
    const { token } = await oneMutation();
    const write = keyedWrite(site, token);
    for (const reply of [await write.send(), await write.send()]) {
      expect(reply.status).toBe(200);
      expect(reply.headers.ratelimit).toMatch(/^"requests";r=999999;[^,]*, "mutations";r=0;[^,]*$/);
    }
    expect((await keyedWrite(site, token).send()).json.reason).toBe('mutations_exhausted');
  });

  test('quoted and bare are one key, and the origin sees it as it was sent', async () => {
    const write = keyedWrite(site, token);
    const first = await write.send({ headers: { 'idempotency-key': `"${write.key}"` } });
    expect(first.json.headers['idempotency-key']).toBe(`"${write.key}"`);
    expect((await write.send()).text).toBe(first.text);
  });

  test.each(['POST', 'PUT', 'DELETE'])('a %s without a body is replayed', async (method) => {
    const write = keyedWrite(site, token, '/required', '', { method, body: undefined });
    expect((await write.send()).text).toBe((await write.send()).text);
    expect(write.runs()).toHaveLength(1);
  });

  test('another path, query or body under the same key gets 422', async () => {
    const write = keyedWrite(site, token);
    await write.send();
    const others = [write.send({ body: 'two' }), write.send({}, `${write.path}/x`), write.send({}, `${write.path}?a`)];
    expect(tally(await Promise.all(others))).toEqual({ idempotency_key_reused: 3 });
    expect(write.runs()).toHaveLength(1);
  });

  test('JSON in another order and a new multipart boundary are replayed', async () => {
    const json = keyedWrite(site, token);
    expect((await json.send({ json: { a: 1, b: 2 } })).text).toBe((await json.send({ json: { b: 2, a: 1 } })).text);

    const upload = keyedWrite(site, token);
    const form = (boundary) => ({
      headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
      body: `--${boundary}\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--${boundary}--\r\n`,
    });
    expect((await upload.send(form('one'))).text).toBe((await upload.send(form('another'))).text);
  });
});

describe('where keys apply', () => {
  test('a missing, malformed or doubled key gets 400, and the origin nothing', async () => {
    const write = keyedWrite(site, token, '/required');
    const reasonFor = async (key) => (await write.send({ headers: { 'idempotency-key': key } })).json.reason;
    expect(await reasonFor(undefined)).toBe('idempotency_key_missing');
    for (const key of ['', 'no-uuid', '"open', 'k'.repeat(256), 'caf\xe9']) {
      expect(await reasonFor(key)).toBe('idempotency_key_invalid');
    }
    expect(await reasonFor([write.key, write.key])).toBe('request_ambiguous');
    expect(write.runs()).toEqual([]);
  });

  test.each([
    ['/off', 2],
    ['/public', 2],
    ['/shadow', 2],
    ['/public/keyed', 1],
  ])('on %s two copies run %i times', async (prefix, runs) => {
    const write = keyedWrite(site, token, prefix);
    expect(tally([await write.send(), await write.send()])).toEqual({ 200: 2 });
    expect(write.runs()).toHaveLength(runs);
  });

  test('in shadow a missing key is only recorded', async () => {
    const write = keyedWrite(site, token, '/shadow');
    expect((await write.send({ headers: { 'idempotency-key': undefined } })).status).toBe(200);
    expect(await until(() => site.events({ path: write.path })[0])).toMatchObject({
      reason: 'idempotency_key_missing',
      shadow: true,
    });
  });
});

describe('whose key it is', () => {
  test('two subjects that use one key both run, and a restarted task of the first gets its replay', async () => {
    const [first, other, restarted] = await Promise.all(
      ['one', 'two', 'one'].map((sub) => site.admit('shop', { claims: { sub } })),
    );
    const write = keyedWrite(site, undefined, '/orders', '', { headers: { 'idempotency-key': '1' } });
    const serialFor = async ({ token }) => (await write.send({ token })).json.serial;
    const serial = await serialFor(first);
    expect(await serialFor(other)).not.toBe(serial);
    expect(await serialFor(restarted)).toBe(serial);
    expect(write.runs()).toHaveLength(2);
  });

  test("other credentials for the origin get 422, never the first caller's answer", async () => {
    const write = keyedWrite(site, token, '/orders', '', { headers: { authorization: 'Basic YTph', cookie: 's=1' } });
    await write.send();
    const changes = [{ authorization: 'Basic Yjpi' }, { cookie: 's=2' }, { authorization: undefined }];
    const replies = await Promise.all(changes.map((headers) => write.send({ headers })));
    expect(tally(replies)).toEqual({ idempotency_caller_changed: 3 });
  });

  test.each([
    ['/by-header', async (name, n) => ({ 'x-customer': name, authorization: `Bearer ${n}` })],
    ['/by-cookie', async (name, n) => ({ cookie: `visit=${n}; session=${name}` })],
    ['/by-claim', async (sub, jti) => ({ authorization: `Bearer ${await site.jwt({ sub, jti })}` })],
  ])('on %s each customer has keys of its own, which survive a refreshed credential', async (prefix, credentials) => {
    const write = keyedWrite(site, token, prefix);
    const serialFor = async (name, n) => (await write.send({ headers: await credentials(name, n) })).json.serial;
    const serial = await serialFor('ann', '1');
    expect(await serialFor('bob', '1')).not.toBe(serial);
    expect(await serialFor('ann', '2')).toBe(serial);
    expect(write.runs()).toHaveLength(2);
  });

  test('a retry whose JWT no longer verifies is refused, not run again', async () => {
    const write = keyedWrite(site, undefined, '/by-claim');
    await write.send({ token: await site.jwt({ sub: 'ann' }) });
    expect((await write.send({ token: await site.jwt({ sub: 'ann', aud: 'elsewhere' }) })).status).toBe(401);
    expect(write.runs()).toHaveLength(1);
  });
});

describe('the replay', () => {
  const BINARY = { 'content-type': 'application/octet-stream' };
  const linesOf = ({ rawHeaders }) =>
    rawHeaders
      .flatMap((name, index) => (index % 2 ? [] : [[name, rawHeaders[index + 1]]]))
      .filter(([name]) => !/^(ratelimit|x-envoy-|content-length|transfer-encoding|idempotent-replayed)/.test(name))
      .sort(([left], [right]) => left.localeCompare(right));

  test.each([
    ['gzip', 200, { ...BINARY, 'content-encoding': 'gzip' }, [gzipSync('squeezed')]],
    ['all 256 byte values', 200, BINARY, [Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))]],
    ['an empty body', 200, { 'content-length': 0 }, []],
    ['an empty body with a type', 200, { 'content-type': 'text/html', 'content-length': 0 }, []],
    ['a body with no type', 200, {}, ['untyped']],
    ['204', 204, { etag: '"1"' }, []],
    ['chunks', 200, BINARY, ['one\n', 'two\n', 'three\n']],
    ['exactly the limit', 200, BINARY, [randomBytes(MIB)]],
    [
      'repeated headers and Location',
      201,
      { ...BINARY, link: ['<b>', '<a>'], location: '/orders/7', 'x-empty': '' },
      [''],
    ],
    ['bytes above ASCII in a header', 200, { ...BINARY, 'content-disposition': 'inline; filename="\xe9"' }, ['x']],
    ["the origin's own 500", 500, BINARY, ['broken']],
    ["the origin's own 503", 503, BINARY, ['busy']],
  ])('of %s has the same status, headers and bytes', async (_, status, headers, chunks) => {
    const write = keyedWrite(site, token);
    site.origin.handle(write.path, (_seen, response) => {
      response.writeHead(status, { date: 'Tue, 01 Sep 2026 10:00:00 GMT', ...headers });
      for (const chunk of chunks) response.write(Buffer.from(chunk));
      response.end();
    });
    const unkeyed = await write.send({ headers: { 'idempotency-key': undefined } });
    const [first, replay] = [await write.send(), await write.send()];
    expect([first.headers['idempotent-replayed'], replay.headers['idempotent-replayed']]).toEqual([undefined, 'true']);
    for (const reply of [first, replay]) {
      expect([reply.status, linesOf(reply)]).toEqual([status, linesOf(unkeyed)]);
      expect(reply.body.equals(unkeyed.body)).toBe(true);
    }
  });

  test('has no Set-Cookie, and Redis has neither that nor a credential', async () => {
    const write = keyedWrite(site, token, '/orders', '?q=private', { headers: { authorization: 'Bearer private' } });
    site.origin.handle(write.path, (_seen, response) => response.setHeader('set-cookie', 's=private').end(write.key));
    expect((await write.send()).headers['set-cookie']).toEqual(['s=private']);
    expect((await write.send()).headers['set-cookie']).toBeUndefined();
    const redis = site.redisClient();
    const entries = await redis.mget(await redis.keys('*:entry:*'));
    expect(entries.find((entry) => entry!.includes(write.key))).not.toContain('private');
  });

  test.each([
    ['with a length', (response, body) => response.end(body)],
    ['in chunks', (response, body) => response.write(body, () => response.end())],
  ])('is 410 for a response too large to keep %s, which its caller gets whole', async (_, answer) => {
    const write = keyedWrite(site, token);
    const body = randomBytes(3 * MIB);
    site.origin.handle(write.path, (_seen, response) => answer(response.setHeader('location', '/orders/7'), body));
    expect((await write.send()).body.equals(body)).toBe(true);
    const { status, json } = await write.send();
    expect([status, json.first_status, json.location]).toEqual([410, 200, '/orders/7']);
    expect(write.runs()).toHaveLength(1);
  });

  test.each([
    ['?sse', 410],
    ['?hold', 200],
  ])('does not hold back the stream %s, whose retry gets %i', async (query, status) => {
    const write = keyedWrite(site, token, '/orders', query);
    const reply = await write.open();
    await until(() => reply.text.includes('first'));
    write.runs()[0].finish();
    expect(await reply.ended).toBe('complete');
    expect((await write.send()).status).toBe(status);
  });
});

describe('large requests', () => {
  const CHUNKED = { 'transfer-encoding': 'chunked' };

  test.each([{}, CHUNKED])('8 MiB with the headers %j reaches the origin whole, and is replayed', async (headers) => {
    const body = randomBytes(8 * MIB);
    const write = keyedWrite(site, token, '/orders', '?bytes=2', { body, headers });
    expect(tally([await write.send(), await write.send()])).toEqual({ 200: 2 });
    expect(write.runs().map((seen) => seen.body.equals(body))).toEqual([true]);
  });

  test.each([{}, CHUNKED])("one byte over a route's limit with the headers %j gets 413", async (headers) => {
    const write = keyedWrite(site, token, '/small', '', { headers });
    expect((await write.send({ body: Buffer.alloc(1025) })).json.reason).toBe('body_too_large');
    expect((await write.send({ body: Buffer.alloc(1024) })).status).toBe(200);
  });

  test.each([{}, CHUNKED])('a client that sends 12 MiB with %j before it reads gets its 413', async (headers) => {
    const write = keyedWrite(site, token, '/orders', '', { headers, body: Buffer.alloc(12 * MIB) });
    expect(tally(await inParallel(4, 1, () => write.send()))).toEqual({ body_too_large: 4 });
  });

  test.each([
    [{ 'content-length': 100 * MIB }, MIB],
    [CHUNKED, 8 * MIB + 1],
  ])('an upload with %j gets 413 before it ends', async (framing, bytes) => {
    const write = keyedWrite(site, token);
    const headers = { ...framing, 'admission-token': token, 'idempotency-key': write.key };
    const upload = request(site.edge + write.path, { method: 'POST', headers, agent: false });
    upload.write(Buffer.alloc(bytes));
    const response: any = await new Promise((resolve, reject) => upload.on('response', resolve).on('error', reject));
    upload.destroy();
    expect([response.statusCode, response.headers['admission-reason']]).toEqual([413, 'body_too_large']);
    await until(() => site.events({ path: write.path }).length > 0);
    expect(site.events({ path: write.path })).toMatchObject([{ decision: 'deny', reason: 'body_too_large' }]);
    expect(write.runs()).toEqual([]);
  });
});

describe('a request with trailers that does not take the relay', () => {
  test.each(['', 'abc'])('with the body %j reaches the origin only once its key is claimed', async (body) => {
    const write = keyedWrite(site, token);
    const session = connect(site.edge);
    const send = async (framing) => {
      const headers = { 'content-type': 'application/grpc', 'idempotency-key': write.key, 'admission-token': token };
      const call = session.request(
        { ':method': 'POST', ':path': write.path, ...headers, ...framing },
        { waitForTrailers: true },
      );
      call.on('wantTrailers', () => call.sendTrailers({ checksum: '1' })).end(body);
      const [[head]] = await Promise.all([once(call, 'response'), once(call.resume(), 'end')]);
      return head;
    };
    expect(await send({})).toMatchObject({ 'admission-reason': 'body_too_large' });
    await send({ 'content-length': body.length });
    expect(await send({ 'content-length': body.length })).toMatchObject({ 'idempotent-replayed': 'true' });
    session.destroy();
    expect(write.runs()).toHaveLength(1);
  });
});

describe('when the origin did not act', () => {
  test.each([401, 408, 429, 400])('its %i frees the key and the mutation, and costs a request', async (status) => {
    const { id, token } = await oneMutation();
    const write = keyedWrite(site, token, '/small');
    site.origin.handle(write.path, (_seen, response) =>
      response.writeHead(write.runs().length > 1 ? 201 : status).end(),
    );
    expect([(await write.send()).status, (await write.send()).status]).toEqual([status, 201]);
    expect(await spent(site, id)).toMatchObject({ requests: 2, mutations: 1 });
  });

  test('a refused connection frees the key and costs nothing', async () => {
    const { id, token } = await oneMutation();
    const write = keyedWrite(site, token);
    await site.origin.stop();
    await until(async () => /connect/.test((await site.send('/public')).text.split('reason')[1]));
    expect((await write.send()).status).toBe(503);
    await site.origin.start();
    expect((await write.send()).json.body).toBe('one order');
    expect(await spent(site, id)).toMatchObject({ requests: 1, mutations: 1 });
  });
});
