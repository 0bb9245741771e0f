// How Envoy, on the generated configuration, treats real replicas that leave.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { PATHS } from '../../src/protocol/names.ts';
import { type Site, startSite } from '../support/index.ts';

let site: Site;
let token: string;

beforeAll(async () => {
  const docs = { scope: [{ prefix: '/docs' }], budget: { in_flight: 32, requests: 1_000_000 } };
  site = await startSite({ policy: { offers: { docs } } });
  ({ token } = await site.admit('docs'));
});
afterEach(async () => {
  await Promise.all(site.replicas.map((replica) => replica.start()));
  await site.settle();
});
afterAll(() => site.stop());

const ask = async () =>
  (await Promise.all([site.send('/docs', { token }), site.send(PATHS.discovery)])).map(({ status }) => status);

test('a rolling restart fails no request', async () => {
  const statuses = new Set<number>();
  let isRolling = true;
  const traffic = (async () => {
    while (isRolling) for (const status of await ask()) statuses.add(status);
  })();
  for (const replica of site.replicas) {
    expect(await replica.stop()).toBe('exit code 0');
    await replica.start();
    await site.settle();
  }
  isRolling = false;
  await traffic;
  expect([...statuses]).toEqual([200]);
});

test('a drain keeps an open response whole, over several keepalives and lease extensions', async () => {
  const stream = await site.open('/docs?slow=6000', { token });
  const stopped = Promise.all(site.replicas.map((replica) => replica.stop()));

  expect(await stream.ended).toBe('complete');
  expect(await stopped).toEqual(['exit code 0', 'exit code 0']);
});

test('requests go to the other replica as soon as one is killed, before any health check has failed', async () => {
  await site.replicas[0].kill();
  // These can meet a connection whose closing Envoy has yet to read, and so count as open requests.
  await ask();
  const statuses = await Promise.all(Array.from({ length: 8 }, ask));
  expect(statuses.flat()).toEqual(Array(16).fill(200));
});

test("Envoy cuts a frozen replica's streams, which that replica could not", async () => {
  const stream = await site.open('/docs?sse', { token });
  for (const replica of site.replicas) replica.signal('SIGSTOP');
  const ending = await stream.ended;
  for (const replica of site.replicas) replica.signal('SIGCONT');
  expect(ending).toBe('cut');
});
