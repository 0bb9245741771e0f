import { posix } from 'node:path';
import { unescape as decode } from 'node:querystring';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TOKEN_PREFIX } from '../../src/protocol/names.ts';
import { isRefusal } from '../../src/protocol/reasons.ts';
import { read, targetOf } from './fixtures.ts';

const AMBIGUOUS = { refused: 'request_ambiguous' };

test.each([
  '/docs/../admin',
  '/docs/..',
  '/docs/./a',
  '/docs/%2e%2e/admin',
  '/docs/.%2E/admin',
  '/docs/%252e%252e/admin',
  '/docs/%25%32%65%25%32%65/admin',
  '/docs/%2525252e',
  '/docs/..;x/admin',
  '/docs/..%3bx/admin',
  '/docs/..%20/admin',
  '/docs/%c0%ae%c0%ae/admin',
  '/docs/%u002e%u002e/admin',
  '/docs/%25u002e%25u002e/admin',
  '/docs/%EF%BC%8E%EF%BC%8E/admin',
  '/docs%2f..%2fadmin',
  '/docs/a%2Fb',
  '/docs/a%252Fb',
  '/docs\\..\\admin',
  '/docs/%5c',
  '/docs/a%00',
  '/docs/a%0a',
  '/docs/a\tb',
  '/docs#/x',
  '/docs/100%',
  'http://other.example/docs',
  'OPTIONS *',
  'get /docs',
  `/${'a'.repeat(8192)}`,
  '/a'.repeat(129),
  '/docs?_method=DELETE',
  'POST /docs?a=1&_METHOD=delete',
  '/docs?a=1;_method=DELETE',
  '/docs?%5Fmethod=DELETE',
  '/docs?_m%65thod=DELETE',
  '/docs?.method=DELETE',
  '/docs?_method[]=DELETE',
])('%s is ambiguous', (line) => {
  expect(read(line)).toMatchObject(AMBIGUOUS);
});

test.each([
  '/',
  '//a//b/',
  '/.well-known/acme-challenge/x',
  '/compare/a...b',
  '/a/..b/c../...',
  '/cart;jsessionid=1',
  '/caf%C3%A9',
  '/caf%E9',
  '/wiki/C%23',
  '/wiki/Fate%EF%BC%8FZero',
  '/100%25',
  '/a%2520b.pdf',
  '/a[1]|b',
  '/@me/things:batch',
])('the path %s passes as it is', (path) => {
  expect(targetOf(path).path).toBe(path);
});

test.each(['q=%0A', 'q=100%', 'next=/../admin', 'payment_method=card', 'q=_method=DELETE', '_method=get', 'a=b?c#d'])(
  'the query %s passes as it is',
  (query) => {
    expect(targetOf(`/docs?${query}`)).toMatchObject({ path: '/docs', query });
  },
);

test('a path outside ASCII has one form, however it is sent', () => {
  for (const path of ['/café', '/caf%c3%a9']) expect(targetOf(path).path).toBe('/caf%C3%A9');
});

test.each([
  ['API.Example.com', 'api.example.com'],
  ['api.example.com:443', 'api.example.com'],
  ['api.example.com.:8443', 'api.example.com'],
  ['127.0.0.1:8080', '127.0.0.1'],
  ['0x7f.1', '127.0.0.1'],
  ['[2001:DB8:0::1]:443', '[2001:db8::1]'],
  ['my_service', 'my_service'],
])('the host %s is %s', (host, plain) => {
  expect(targetOf('/', { host }).host).toBe(plain);
});

test.each([
  ...['', 'a.example,b.example', 'me@a.example', 'a.example:80:80', 'a%2eexample', 'a..example', '::1'].map((host) => ({
    host,
  })),
  { 'x-http-method-override': 'DELETE' },
  { 'x-http-method': 'DELETE' },
  { 'x-method-override': 'GET,DELETE' },
  { x_http_method_override: 'DELETE' },
  { 'x-original-url': '/admin' },
  { 'x-rewrite-url': '/admin' },
  { authorization: 'Bearer a,Bearer b' },
  { authorization: 'Basic YQ==,Basic Yg==' },
  { authorization: 'Basic YQ==,a=b' },
  { authorization: ',Bearer b' },
  { authorization: 'Digest username="a", realm="b",Basic Yg==' },
  { authorization: 'Digest username="a",Digest username="b"' },
  { authorization: `Digest username="a,Bearer ${TOKEN_PREFIX}x"` },
  { 'admission-token': 'a,b' },
  { 'idempotency-key': 'a,b' },
  { 'idempotency-key': '"a","b"' },
  { 'idempotency-key': '"a,b",c' },
])('a request with %j is ambiguous', (headers) => {
  expect(read('/docs', headers)).toMatchObject(AMBIGUOUS);
});

test.each([
  { authorization: 'Digest username="a, \\"b", realm="r", qop=auth, nc=00000001, opaque=""' },
  {
    authorization:
      'AWS4-HMAC-SHA256 Credential=K/20260101/eu/s3/aws4_request, SignedHeaders=host;x-amz-date,Signature=ab',
  },
  { authorization: 'OAuth oauth_consumer_key="k",oauth_signature="YQ%3D%3D"' },
  { 'idempotency-key': '"a,\\"b"' },
  { 'x-http-method-override': 'get' },
  { 'x-original-url': '/docs' },
])('a request with %j passes', (headers) => {
  expect(read('/docs', headers)).toMatchObject({ path: '/docs', upgrade: false });
});

test('no path that passes can leave its first segment, however an origin decodes and normalises it', () => {
  const piece = fc.constantFrom(...'/ / / . .. a ; %2e %2E %2f %5c \\ %25 2e 2f % %3b %20 ． é'.split(' '));
  let passed = 0;
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
      const target = read(`/docs/${pieces.join('')}`);
      if (isRefusal(target)) return;
      passed++;
      expect(targetOf(target.path).path).toBe(target.path);
      for (const decoded of [target.path, decode(target.path), decode(decode(target.path))]) {
        const lenient = decoded
          .normalize('NFKC')
          .replaceAll('\\', '/')
          .replace(/;[^/]*/g, '')
          .replace(/ +(?=\/|$)/g, '');
        expect(posix.normalize(`${lenient}/`)).toMatch(/^\/docs\//);
      }
    }),
    { seed: 2, numRuns: 5000 },
  );
  expect(passed).toBeGreaterThan(500);
});
