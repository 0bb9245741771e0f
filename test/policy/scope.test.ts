import fc from 'fast-check';
import { expect, test } from 'vitest';
import { covers, isWithin } from '../../src/policy/scope.ts';
import { scopeSchema } from '../../src/policy/terms.ts';
import { targetOf } from './fixtures.ts';

const scope = (entries) => scopeSchema.parse(entries);

test.each([
  [
    { prefix: '/docs/' },
    ['/docs', '/docs/', '/docs/a/b', '/docs//A;x'],
    ['/docs-admin', '/admin?next=/docs', '/Docs', '//docs', '/%64ocs', '/'],
  ],
  [{ prefix: '/' }, ['/', '/a'], []],
  [{ path: '/orders' }, ['/orders', '/orders?a=1'], ['/orders/', '/orders/1', '/orders;x']],
  [
    { path: '/orders/*' },
    ['/orders/1', '/orders/C%23'],
    ['/orders', '/orders/', '/orders/;x', '/orders/%20', '/orders/1/2'],
  ],
  [{ path: '/orders/*/items' }, ['/orders/1/items'], ['/orders//items', '/orders/1;/items', '/orders/1%3F/items']],
  [{ prefix: '/cafe\u0301/%7Eme/a b' }, ['/caf%c3%a9/~me/a%20b'], ['/cafe']],
  [{ prefix: '/', methods: 'get, Head' }, ['/', 'HEAD /'], ['POST /', 'OPTIONS /']],
  [{ prefix: '/', host: 'API.example.com:443' }, ['/'], []],
  [{ prefix: '/', host: 'docs.example.com' }, [], ['/']],
])('%j covers %j and not %j', (entry, inside, outside) => {
  expect([...inside, ...outside].filter((line) => covers(scope(entry), targetOf(line)))).toEqual(inside);
});

test('tools count only when a tool is called', () => {
  const [tools, target] = [scope({ path: '/mcp', tools: ['search'] }), targetOf('POST /mcp')];
  expect([undefined, 'search', 'Search', 'erase'].map((tool) => covers(tools, target, tool))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test.each([
  [{ prefix: '/a/b' }, { prefix: '/a' }, true],
  [{ path: '/a/1' }, { path: '/a/*' }, true],
  [
    { path: '/a', methods: ['GET', 'PUT'] },
    [
      { prefix: '/', methods: 'GET' },
      { path: '/a', methods: 'PUT' },
    ],
    true,
  ],
  [{ prefix: '/a' }, { path: '/a' }, false],
  [{ prefix: '/ab' }, { prefix: '/a' }, false],
  [{ path: '/a/*' }, { path: '/a/1' }, false],
  [{ path: '/a' }, { path: '/a', methods: 'GET' }, false],
  [{ path: '/a' }, { path: '/a', tools: 'search' }, false],
  [{ path: '/a' }, { path: '/a', host: 'a.example' }, false],
])('%j within %j is %s', (inner, outer, expected) => {
  expect(isWithin(scope(inner), scope(outer))).toBe(expected);
});

test('a scope that would not fit a token is refused', () => {
  const entries = (count, length) =>
    Array.from({ length: count }, (_, index) => ({ path: `/${index}${'a'.repeat(length)}` }));
  expect(scopeSchema.safeParse(entries(65, 1)).error?.issues).toMatchObject([
    { message: 'has 65 items; the limit is 64' },
  ]);
  expect(scopeSchema.safeParse(entries(10, 500)).error?.issues[0].message).toContain('the limit is 4096');
});

test('a scope within another covers nothing that the other does not', () => {
  const pathOf = (...segments) =>
    fc.array(fc.constantFrom(...segments), { maxLength: 3 }).map((all) => `/${all.join('/')}`);
  const some = (...items) => fc.option(fc.subarray(items, { minLength: 1 }), { nil: undefined, freq: 2 });
  const entry = fc
    .tuple(
      fc.constantFrom('prefix', 'path'),
      pathOf('a', 'a', '*', '*', 'b%23'),
      some('GET', 'POST'),
      some('x', 'y'),
      some('a.example'),
    )
    .map(([kind, pattern, methods, tools, hosts]) => ({ [kind]: pattern, methods, tools, host: hosts?.[0] }));
  const request = fc.tuple(
    fc.constantFrom('GET', 'POST', 'PUT'),
    pathOf('a', 'a', 'A', 'b%23', '*', '', 'a;x'),
    fc.constantFrom('a.example', 'b.example'),
    fc.constantFrom(undefined, 'x', 'y', 'z'),
  );
  const scopes = (maxLength) => fc.array(entry, { minLength: 1, maxLength }).map(scope);
  let covered = 0;
  fc.assert(
    fc.property(scopes(2), scopes(6), fc.array(request, { minLength: 20, maxLength: 20 }), (inner, outer, requests) => {
      expect(isWithin(inner, inner)).toBe(true);
      expect(scope(inner)).toEqual(inner);
      for (const [method, path, host, tool] of isWithin(inner, outer) ? requests : []) {
        const target = targetOf(`${method} ${path}`, { host });
        if (!covers(inner, target, tool)) continue;
        covered++;
        expect(covers(outer, target, tool)).toBe(true);
      }
    }),
    { seed: 3, numRuns: 2000 },
  );
  expect(covered).toBeGreaterThan(300);
});
