import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readMessage } from '../../src/mcp/message.ts';
import { walkJson } from '../../src/mcp/walk-json.ts';

const read = (text: string | Buffer) => readMessage(Buffer.from(text));

test.each([
  [
    '{"method":"tools/call","params":{"name":"a","arguments":{"name":"b","Name":"c"}}}',
    { method: 'tools/call', name: 'a' },
  ],
  ['\ufeff { "m\\u0065thod" : "ping" }', { method: 'ping' }],
  ['{"method":"resources/read","params":{"uri":"file:///a"}}', { method: 'resources/read', name: 'file:///a' }],
  ['{"id":1,"result":{}}', {}],
  ['{"method":"tools/call","params":{"name":"a"},"other":{"name":"b"}}', { method: 'tools/call', name: 'a' }],
])('%s is read', (text, message) => expect(read(text)).resolves.toEqual(message));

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
])('%s could be read two ways', (text) => expect(read(text)).resolves.toMatchObject({ refused: 'request_ambiguous' }));

test.each([
  '',
  '{}',
  '7',
  '{"method":"tools/call","params":[{"name":"a"}]}',
  '{"method":"tools/call","params":{},"other":{"name":"a"}}',
  '{"method":"ping"}{"method":"x"}',
  '{"method":["tools/call"]}',
  '{"method":"tools/call","params":["a"]}',
])('%j is no message', (text) => expect(read(text)).resolves.toMatchObject({ refused: 'request_invalid' }));

test("a tool's arguments never change what is read", async () => {
  const property = fc.asyncProperty(fc.string(), fc.jsonValue(), async (name, args) => {
    const text = JSON.stringify({ params: { arguments: args, name }, method: 'tools/call' });
    expect(await read(text)).toEqual({ method: 'tools/call', name });
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('the walk accepts exactly the texts that JSON.parse does', async () => {
  const piece = fc.constantFrom(...'{}[],:" \t\n\f\0\\/-+.01eEuxé\u00a0', '"a"', '"a":', '\\u00e', 'true', 'nul', '//');
  const damaged = fc
    .tuple(fc.json({ maxDepth: 3 }), fc.nat(), fc.nat(1), fc.string({ unit: piece, maxLength: 2 }))
    .map(([text, at, cut, put]) => text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut));
  const property = fc.asyncProperty(fc.oneof(damaged, fc.string({ unit: piece, maxLength: 6 })), async (text) => {
    const json = Buffer.from(text);
    const isJson = await new Response(json).json().then(
      () => true,
      () => false,
    );
    expect((await walkJson(json, () => {})) !== undefined).toBe(isJson);
  });
  await fc.assert(property, { seed: 1, numRuns: 10_000 });
});

test.each([
  ['nested arrays', `"a":${'['.repeat(2e6)}${']'.repeat(2e6)}`],
  ['empty objects', `"a":[${'{},'.repeat(1e6)}0]`],
  ['members', `${'"a":0,'.repeat(5e5)}"z":0`],
])('other work goes on while megabytes of %s are read', async (_, filling) => {
  let turns = 0;
  let timer = setImmediate(function count() {
    turns++;
    timer = setImmediate(count);
  });
  expect(await read(`{${filling},"method":"ping"}`)).toEqual({ method: 'ping' });
  clearImmediate(timer);
  expect(turns).toBeGreaterThan(50);
});
