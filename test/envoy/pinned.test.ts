// What admitd relies on Envoy to do, shown on the real binary with the generated configuration.
import { once } from 'node:events';
import { connect } from 'node:net';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { AUTHZ_FILTER, BODY_MODE, HEADER_MODE, PROC_FILTER } from '../../src/envoy/messages.ts';
import { inParallel, open, openSocket, send, until } from '../support/index.ts';
import { type Edge, type StandIn, startEdge, startStandIn } from '../support/stand-in.ts';

let admitd: StandIn;
let edge: Edge;

beforeAll(async () => {
  admitd = await startStandIn();
  edge = await startEdge({}, { grpc: [admitd.endpoint] });
});
beforeEach(() => {
  admitd.onHeaders = () => ({ requestHeaders: {} });
});
afterAll(async () => {
  await edge.stop();
  admitd.stop();
});

const REFUSAL = { immediateResponse: { status: { code: 403 } } };
const lastStream = () => admitd.streams.at(-1)!;

async function stat(name: string) {
  const { text } = await send(edge.envoy.admin, `/stats?filter=^${name}$`);
  return Number(text.split(': ')[1]);
}

async function openResponse(path: string) {
  const reply = await open(edge.url, path);
  await until(() => reply.text);
  return reply;
}

async function openWebSocket() {
  const { socket, messages, closed } = await openSocket(edge.url, '/socket');
  socket.send('hello');
  await until(() => messages.length);
  return { ended: closed.then((code) => (code === 1006 ? 'cut' : 'complete')), abort: () => socket.terminate() };
}

describe.each([
  ['a download', () => openResponse('/download?hold')],
  ['an event stream', () => openResponse('/events?sse')],
  ['a WebSocket', openWebSocket],
])('%s', (_, begin) => {
  test('holds its ext_proc stream to the last byte, and sends it none', async () => {
    const client = await begin();
    const stream = lastStream();
    // A close that Envoy had sent would arrive before this later request's Check.
    await send(edge.url, '/later');
    expect(stream.events).toEqual([]);

    edge.origin.finishAll();
    expect(await client.ended).toBe('complete');
    await until(() => stream.events.length === 2);
    expect(stream.events).toEqual(['end', 'cancelled']);
    expect(stream.messages).toHaveLength(1);
  });

  test('is cut at both ends by an unasked immediate response, with no delayed close', async () => {
    const client = await begin();
    lastStream().call.write(REFUSAL);
    expect(await client.ended).toBe('cut');
    await until(() => edge.origin.requests.at(-1)!.state === 'aborted');
    expect(await stat('http.edge.downstream_cx_delayed_close_timeout')).toBe(0);
  });

  test("that its client abandons is reset at the origin, and its stream ends as a finished one's does", async () => {
    (await begin()).abort();
    await until(() => lastStream().events.length === 2 && edge.origin.requests.at(-1)!.state === 'aborted');
    expect(lastStream().events).toEqual(['end', 'cancelled']);
  });
});

test('an unasked immediate response before the origin has answered becomes the answer', async () => {
  const reply = send(edge.url, '/early?wait');
  await until(() => edge.origin.seen('/early').length);
  lastStream().call.write(REFUSAL);
  expect((await reply).status).toBe(403);
});

test('a client that is still uploading can read its refusal', async () => {
  admitd.onHeaders = () => REFUSAL;
  expect((await send(edge.url, '/upload', { body: Buffer.alloc(100_000) })).status).toBe(403);
});

test("Check's metadata reaches the stream", async () => {
  await send(edge.url, '/ticket');
  const metadata = lastStream().messages[0]!.metadataContext!.filterMetadata![AUTHZ_FILTER]!;
  expect(metadata.fields!.ticket).toEqual({ stringValue: 'a ticket' });
});

test("a stream that asks for the response's headers learns whether the origin sent them", async () => {
  const { send: sent, skip } = HEADER_MODE;
  const bodies = { requestBodyMode: BODY_MODE.none, responseBodyMode: BODY_MODE.none };
  const heads = {
    requestHeaderMode: sent,
    responseHeaderMode: sent,
    requestTrailerMode: skip,
    responseTrailerMode: sent,
  };
  admitd.onHeaders = () => ({ requestHeaders: {}, modeOverride: { ...heads, ...bodies } });
  const details = () => lastStream().messages[1]!.attributes![PROC_FILTER]!.fields!;

  await send(edge.url, '/up');
  expect(details()['response.code_details']).toEqual({ stringValue: 'via_upstream' });
  await edge.origin.stop();
  await send(edge.url, '/down', { agent: false });
  await edge.origin.start();
  expect(details()['response.code_details']!.stringValue).toMatch(/^upstream_reset_before_response_started/);
  expect(details()['upstream.request_attempt_count']).toEqual({ numberValue: 1 });
});

test("more abandoned Checks than Node's limit on stream resets disturb no other request", async () => {
  const bystander = await openResponse('/bystander?hold');
  const stream = lastStream();
  const hangUp = () => {
    const socket = connect(Number(new URL(edge.url).port), '127.0.0.1');
    socket.write('GET /abandoned HTTP/1.1\r\nhost: site.test\r\n\r\n', () => socket.destroy());
    return once(socket, 'close');
  };
  while ((await stat('cluster.admitd_check.http2.tx_reset')) < 1500) {
    const replies = await inParallel(500, 50, async (index) => (index % 10 ? hangUp() : send(edge.url, '/other')));
    expect(replies.filter((reply) => 'status' in reply && reply.status !== 200)).toEqual([]);
  }

  expect(await stat('cluster.admitd_check.upstream_cx_close_notify'), 'GOAWAY frames from Node').toBe(0);
  expect(bystander.isOpen).toBe(true);
  stream.call.write(REFUSAL);
  expect(await bystander.ended).toBe('cut');
});

test('more than 1,024 responses can be open at once', async () => {
  const replies = await inParallel(1100, 50, () => open(edge.url, '/many?hold'));
  expect(replies.filter(({ status, isOpen }) => status === 200 && isOpen)).toHaveLength(1100);
  for (const reply of replies) reply.abort();
});
