// Which calls Envoy makes, and the ends of a call that its ordinary traffic does not show.
import { once } from 'node:events';
import { connect } from 'node:http2';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CHECK_PATH, PROCESS_PATH } from '../../src/envoy/protos.ts';
import { type Site, send, startSite, until } from '../support/index.ts';

let site: Site;

beforeAll(async () => {
  const docs = { scope: [{ prefix: '/docs' }], budget: { in_flight: 4, requests: 100 } };
  const routes = [
    { prefix: '/status', access: 'public' },
    { prefix: '/blog', access: 'shared' },
  ];
  site = await startSite({
    policy: { routes, offers: { docs } },
    replicas: 1,
    serveFlags: ['--drain-timeout', '100ms'],
  });
});
afterAll(() => site.stop());

/** The gRPC status of a call that sends these bytes and ends. */
async function statusOf(path: string, bytes: number[]) {
  const session = connect(site.replicas[0].grpc);
  const call = session.request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc' });
  let status: unknown;
  for (const part of ['response', 'trailers']) call.on(part, (headers) => (status ??= headers['grpc-status']));
  await once(call.end(Buffer.from(bytes)).resume(), 'close');
  session.close();
  return Number(status);
}

const UNDECODABLE = [0, 0, 0, 0, 2, 0x0a, 0x7f];

test('a Check with no request is an error, not an allow', async () => {
  expect(await statusOf(CHECK_PATH, [])).toBe(3);
});

test.each([CHECK_PATH, PROCESS_PATH])('a message to %s that cannot be decoded is an error', async (path) => {
  expect(await statusOf(path, UNDECODABLE)).toBe(13);
});

test('a request with no slot and no body to decide opens no stream', async () => {
  const streams = async () => (await send(site.envoy.admin, '/stats?filter=^http.edge.*streams_started$')).text.trim();
  const { token } = await site.admit('docs');
  for (const path of ['/status', '/blog']) expect((await site.send(path)).status).toBe(200);
  expect(await streams()).toMatch(/: 0$/);
  expect((await site.send('/docs', { token })).status).toBe(200);
  expect(await streams()).toMatch(/: 1$/);
});

test('a response that outlasts the drain is cut, has its event, and frees its slot', async () => {
  const { token, id } = await site.admit('docs');
  const stream = await site.open('/docs?sse', { token });
  expect(await site.replicas[0].stop()).toBe('exit code 0');

  expect(await stream.ended).toBe('cut');
  expect(site.events({ event: 'request_cut' })).toMatchObject([{ contract: id, reason: 'unavailable' }]);
  expect(await site.redisClient().keys('*leases')).toEqual([]);
  await until(() => site.origin.open === 0);
});
