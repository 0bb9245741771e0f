import fc from 'fast-check';
import { serializeItem } from 'structured-headers';
import { expect, test } from 'vitest';
import { parseKey } from '../../src/idempotency/key.ts';

const invalid = { refused: 'idempotency_key_invalid' };
const printable = fc.string({ minLength: 1, maxLength: 255, size: 'max' });

test('any printable key of up to 255 characters survives quoting', () => {
  fc.assert(fc.property(printable, (key) => parseKey(serializeItem(key), 'any') === key));
});

test('a bare key is the same key as its quoted form', () => {
  const bare = printable.map((key) => key.replace(/^"|,/g, '-'));
  fc.assert(fc.property(bare, (key) => parseKey(key, 'any') === key && parseKey(serializeItem(key), 'any') === key));
});

test('any field gives a printable key or a refusal, and never throws', () => {
  const field = fc.tuple(fc.constantFrom('', '"'), fc.string({ unit: 'binary' }), fc.constantFrom('', '"'));
  fc.assert(
    fc.property(field, (parts) => {
      const key = parseKey(parts.join(''), 'any');
      return typeof key === 'string' ? /^[ -~]{1,255}$/.test(key) : key.refused === invalid.refused;
    }),
  );
});

test.each(['', '""', 'a,b', '"a","b"', '"a", "a"', '"open', '"a"b', 'é', '"é"', 'a\tb', 'k'.repeat(256)])(
  'the field %j is refused',
  (field) => expect(parseKey(field, 'any')).toMatchObject(invalid),
);

test('parameters after a quoted key are ignored', () => {
  expect(parseKey('"a";v=1', 'any')).toBe('a');
});

test('a route that wants a UUID takes one in either case, and nothing else', () => {
  const uuid = '8e03978e-40d5-43e8-bc93-6894a57f9324';
  expect(parseKey(`"${uuid.toUpperCase()}"`, 'uuid')).toBe(uuid);
  expect(parseKey('order-1', 'uuid')).toMatchObject(invalid);
});
