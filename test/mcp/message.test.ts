import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readMessage } from '../../src/mcp/message.ts';

const read = (text: string | Buffer) => readMessage(Buffer.from(text));

test.each([
  [
    '{"method":"tools/call","params":{"name":"a","arguments":{"name":"b","Name":"c"}}}',
    { method: 'tools/call', name: 'a' },
  ],
  ['\ufeff { "m\\u0065thod" : "ping" }', { method: 'ping' }],
  ['{"method":"resources/read","params":{"uri":"file:///a"}}', { method: 'resources/read', name: 'file:///a' }],
  ['{"id":1,"result":{}}', {}],
])('%s is read', (text, message) => expect(read(text)).toEqual(message));

test.each([
  '{"method":"tools/call","method":"ping"}',
  '{"method":"ping","m\\u0065thod":"ping"}',
  '{"method":"ping","Method":"tools/call"}',
  '{"method\\u0000":"tools/call","method":"ping"}',
  '{"method":"tools/call","params":{"name":"a"},"paramſ":{"name":"b"}}',
  '{"method":"tools/call","params":{"name":"b","arguments":{},"name":"a"}}',
  '{"method":"tools/call","params":{"name":"a","NAME":"b"}}',
  '[{"method":"ping"}]',
  Buffer.from([0x7b, 0xff, 0x7d]),
])('%s could be read two ways', (text) => expect(read(text)).toMatchObject({ refused: 'request_ambiguous' }));

test.each([
  '',
  '{}',
  '7',
  '{"method":"ping"}{"method":"x"}',
  '{"method":["tools/call"]}',
  '{"method":"tools/call","params":["a"]}',
])('%j is no message', (text) => expect(read(text)).toMatchObject({ refused: 'request_invalid' }));

test("a tool's arguments never change what is read", () => {
  const property = fc.property(fc.string(), fc.jsonValue(), (name, args) => {
    const text = JSON.stringify({ params: { arguments: args, name }, method: 'tools/call' });
    expect(read(text)).toEqual({ method: 'tools/call', name });
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
