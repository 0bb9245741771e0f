import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson } from '../../src/idempotency/canonical-json.ts';
import { fingerprint } from '../../src/idempotency/fingerprint.ts';

const envelope = { method: 'POST', host: 'api.example.com', path: '/orders', contentType: 'application/json' };
const of = (body, changes = {}) => fingerprint({ ...envelope, ...changes }, Buffer.from(body));

function reversed(value) {
  if (Array.isArray(value)) return `[ ${value.map(reversed).join(' ,\n')}\t]`;
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)} : ${reversed(member)}`);
  return `{ ${members.reverse().join(',\r\n')} }`;
}

test('member order and white space make no difference to any document', async () => {
  await fc.assert(
    fc.asyncProperty(fc.jsonValue({ stringUnit: 'binary' }), async (value) => {
      expect(await of(reversed(value))).toBe(await of(JSON.stringify(value)));
    }),
    { numRuns: 500 },
  );
});

test('the canonical form of a small document is JSON with the same value', () => {
  fc.assert(
    fc.property(fc.json({ maxDepth: 3 }), (text) => {
      fc.pre(text.length < 4096);
      const canonical = canonicalJson(Buffer.from(text)).next().value!;
      return isDeepStrictEqual(JSON.parse(canonical.toString()), JSON.parse(text));
    }),
    { numRuns: 500 },
  );
});

test('no run of JSON punctuation makes the scanner throw or loses a byte that is not white space', () => {
  const sorted = (text) => [...text.replaceAll(' ', '')].sort().join('');
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'{}[],: 1"', '"a":', '"b":', '\\"') }), (text) => {
      const canonical = canonicalJson(Buffer.from(text)).next().value;
      return !canonical || sorted(canonical.toString()) === sorted(text);
    }),
    { numRuns: 5000 },
  );
});

const long = 'x'.repeat(5000);
test.each([
  ['integers beyond a double', '{"id":9007199254740993}', '{"id":9007199254740992}'],
  ['decimals beyond a double', '[0.10000000000000000001]', '[0.1]'],
  ['a repeated member and its last value', '{"a":1,"a":2}', '{"a":2}'],
  ['repeated members in another order', '{"a":1,"b":0,"a":2}', '{"a":2,"b":0,"a":1}'],
  ['repeated members spelt in two ways', '{"a":1,"\\u0061":2}', '{"\\u0061":2,"a":1}'],
  ['array order', '[1,2]', '[2,1]'],
  ['white space in a string', '{"a":"x y"}', '{"a":"xy"}'],
  ['white space after an escaped quote', '["\\" "]', '["\\""]'],
  ['white space between numbers', '[1 2]', '[12]'],
  ['white space in text that is not JSON', "{'a':'x, y'}", "{'a':'x,y'}"],
  ['values that swap members', '{"a":1,"b":2}', '{"a":2,"b":1}'],
  ['one byte of a large inner object', `{"o":{"a":"${long}","b":1},"p":0}`, `{"o":{"a":"${long}","b":2},"p":0}`],
  ['bytes that are not UTF-8', Buffer.from('"\xff"', 'latin1'), Buffer.from('"\xfe"', 'latin1')],
])('%s are told apart', async (_, first, second) => {
  expect(await of(first)).not.toBe(await of(second));
});

test.each([
  { method: 'PATCH' },
  { host: 'docs.example.com' },
  { path: '/orders/1' },
  { path: '/orders?dry_run=1' },
  { contentType: 'application/merge-patch+json' },
  { contentType: 'application/json; version=2' },
  { contentType: undefined },
])('%j makes it another request', async (change) => {
  expect(await of('{}', change)).not.toBe(await of('{}'));
});

test('the spelling of the media type makes no difference', async () => {
  expect(await of('{"b":1,"a":2}', { contentType: 'Application/JSON; charset=UTF-8' })).toBe(await of('{"a":2,"b":1}'));
});

test('a new multipart boundary makes no difference, but the parts do', async () => {
  const form = (boundary, ...values) =>
    of(`${values.map((value) => `--${boundary}\r\n\r\n${value}\r\n`).join('')}--${boundary}--\r\n`, {
      contentType: `multipart/form-data; boundary="${boundary}"`,
    });
  expect(await form('one', 'a', 'b')).toBe(await form('--another one', 'a', 'b'));
  expect(await form('one', 'a', 'b')).not.toBe(await form('one', 'a', 'c'));
  expect(await form('one', 'a', 'b')).not.toBe(await form('two', 'a\r\n--one\r\n\r\nb'));
});

test('order makes no difference under 100,000 levels of nesting', async () => {
  const depth = 100_000;
  expect(await of(`${'{"b":0,"a":['.repeat(depth)}${']}'.repeat(depth)}`)).toBe(
    await of(`${'{"a":['.repeat(depth)}${'],"b":0}'.repeat(depth)}`),
  );
});

test('other work goes on while an object of 100,000 members is put in order', async () => {
  const members = Array.from({ length: 100_000 }, (_, index) => `"${index}":${index}`);
  let turns = 0;
  let timer = setImmediate(function count() {
    turns++;
    timer = setImmediate(count);
  });
  expect(await of(`{${members.join()}}`)).toBe(await of(`{${members.reverse().join()}}`));
  clearImmediate(timer);
  expect(turns).toBeGreaterThan(50);
});
