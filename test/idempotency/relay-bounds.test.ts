// The relay alone, with the test's origin standing in for Envoy's return listener.
import { once } from 'node:events';
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Relay } from '../../src/http/relay/relay.ts';
import { Seals } from '../../src/identity/seal.ts';
import { parsePolicy } from '../../src/policy/load.ts';
import { freePort, send, startOrigin, until } from '../support/index.ts';

const POLICY = 'site: https://shop.example\nroutes: [{ prefix: /, access: public, idempotency: optional }]';
const seals = new Seals({ secrets: () => [Buffer.from('new'), Buffer.from('old')] });

async function startRelay({ toItself = false, ...options } = {}) {
  const [back, port] = await Promise.all([startOrigin(), freePort()]);
  const url = `http://127.0.0.1:${port}`;
  const recorder = { refused: vi.fn() };
  const relay = new Relay({
    returnUrl: new URL(toItself ? url : back.url),
    seals,
    policy: { current: parsePolicy(POLICY, 'policy.yaml', { wiring: 'both' }), onChange() {} },
    recorder,
    log: pino({ enabled: false }),
    registry: new Registry(),
    isReady: () => true,
    ...options,
  });
  await once(relay.server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => back.stop().then(() => relay.drain()));
  const headers = { 'idempotency-key': '1', 'admission-client': '192.0.2.1' };
  return { back, recorder, post: (path, how = {}) => send(url, path, { body: 'x', headers, ...how }) };
}

test.each([
  ['at the deadline', '/?wait', 50],
  ['at once if its answer is a stream', '/?sse&delay=50', 3_600_000],
])('a write whose client has gone is given up %s', async (_, path, deadlineMs) => {
  const { back, post } = await startRelay({ deadlineMs });
  const leaving = new AbortController();
  post(path, { signal: leaving.signal }).catch(() => {});
  const seen = await until(() => back.requests[0]);
  leaving.abort();
  await until(() => seen.state !== 'open');
  expect(seen.state).toBe('aborted');
});

test('uploads without a contract share a bound, which small ones do not meet and answered ones leave', async () => {
  const { back, recorder, post } = await startRelay({ anonymousBytes: 2 ** 20 });
  const body = Buffer.alloc(800_000);
  const first = post('/?wait&bytes=1', { body });
  await until(() => back.requests[0].body.length > 0);
  expect((await post('/?bytes=1', { body })).json.reason).toBe('unavailable');
  expect(recorder.refused).toHaveBeenCalledOnce();
  expect((await post('/')).status).toBe(200);
  back.finishAll();
  await first;
  expect((await post('/?bytes=1', { body })).status).toBe(200);
});

test('a return address that is down, or leads back to the relay, gives 503 and one event', async () => {
  for (const toItself of [false, true]) {
    const { back, recorder, post } = await startRelay({ toItself });
    await back.stop();
    expect((await post('/')).json.reason).toBe('unavailable');
    expect(recorder.refused).toHaveBeenCalledOnce();
  }
});

test('a seal holds for its own request, under any current key, for a short time', () => {
  const request = { id: '', method: 'POST', host: 'a', path: '/', headers: { 'idempotency-key': '1' }, address: '::1' };
  const seal = new Seals({ secrets: () => [Buffer.from('old')] }).make({ ...request, address: '192.0.2.1' });
  expect(seals.open(seal, request)).toMatchObject({ request: { address: '192.0.2.1' } });
  for (const change of [{ method: 'PUT' }, { host: 'b' }, { path: '/b' }, { headers: { 'idempotency-key': '2' } }]) {
    expect(seals.open(seal, { ...request, ...change })).toHaveProperty('refused');
  }
  vi.setSystemTime(Date.now() + 600_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(seals.open(seal, request)).toHaveProperty('refused');
});
