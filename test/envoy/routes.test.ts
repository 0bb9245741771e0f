// Where the generated configuration sends a request, and what it does when admitd is not there to ask.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TOKEN_PREFIX } from '../../src/protocol/names.ts';
import { freePort, type SendOptions, send, until } from '../support/index.ts';
import { type Edge, type StandIn, startEdge, startStandIn } from '../support/stand-in.ts';

const TOKEN = `${TOKEN_PREFIX}abc.def.ghi`;
const FORGED = {
  'Admission-Workload': 'a',
  admission_tenant: 'b',
  'admission.contract': 'c',
  'Admission-Token': TOKEN,
};
const nowhere = async () => ({ grpc: [{ host: '127.0.0.1', port: await freePort() }] });
const admissionHeaders = (headers: object) => Object.keys(headers).filter((name) => name.startsWith('admission'));

describe('with admitd down', () => {
  let edge: Edge;
  beforeAll(async () => {
    const routes = [
      { prefix: '/status', access: 'bypass' },
      { prefix: '/assets', methods: ['GET'], access: 'bypass' },
      { prefix: '/assets/big', cost: 5 },
      { path: '/users/*/avatar.png', host: 'cdn.site.test', access: 'bypass' },
    ];
    edge = await startEdge({ routes }, await nowhere());
  });
  afterAll(() => edge.stop());

  test.each(['/docs', '/admission/contracts'])('%s gets the problem document for 503', async (path) => {
    const { status, headers, json } = await send(edge.url, path);
    expect(status).toBe(503);
    expect(headers).toMatchObject({ 'content-type': 'application/problem+json', 'retry-after': '1' });
    expect(json).toMatchObject({ reason: 'unavailable', retryable: true });
    expect([...edge.origin.seen(path), ...edge.agentApi.seen(path)]).toEqual([]);
  });

  test.each<[string, SendOptions?]>([
    ['/status'],
    ['/status/'],
    ['/status?next=/../admin&payment_method=card'],
    ['/status/db/.well-known/v1.2', { method: 'DELETE' }],
    ['/assets/caf%C3%A9%20menu.pdf'],
    ['/assets/%E6%96%87%E6%A1%A3'],
    ['/assets/big/film.mp4', { method: 'HEAD' }],
    ['/users/7/avatar.png', { headers: { host: 'CDN.site.test:443' } }],
  ])('%s is on a bypass route, and reaches the origin as it was sent', async (path, options) => {
    expect((await send(edge.url, path, options)).status).toBe(200);
    expect(edge.origin.requests.at(-1)!.path).toBe(path);
  });

  test.each<[string, SendOptions?]>([
    ['/status-page'],
    ['/admin?next=/status'],
    ['/status/../admin'],
    ['/status/..'],
    ['/status/..;x/admin'],
    ['/status/%2e%2e/admin'],
    ['/status/%252e%252e/admin'],
    ['/status/.%20./admin'],
    ['/status/..%20/admin'],
    ['/status/%c0%ae%c0%ae/admin'],
    ['/status/%EF%BC%8E%EF%BC%8E/admin'],
    ['/status/x%2f..%2f..%2fadmin'],
    ['/status/x\\..\\..\\admin'],
    ['/status//admin'],
    ['/status', { headers: { 'X-Original-URL': '/admin' } }],
    ['/assets/a', { method: 'POST' }],
    ['/assets/big/a', { method: 'POST' }],
    ['/assets/a', { headers: { 'X-HTTP-Method-Override': 'DELETE' } }],
    ['/assets/a?x=1&_method=DELETE'],
    ['/assets/a?%5Fmethod=DELETE'],
    ['/users/7/avatar.png'],
    ['/users/../avatar.png', { headers: { host: 'cdn.site.test' } }],
    ['/users/7/avatarxpng', { headers: { host: 'cdn.site.test' } }],
  ])('%s %j is not plainly on a bypass route, and does not pass', async (path, options) => {
    edge.origin.reset();
    expect((await send(edge.url, path, options)).status).toBe(503);
    expect(edge.origin.requests).toEqual([]);
  });

  test("a bypass route keeps admitd's headers and token from the origin", async () => {
    const headers = { ...FORGED, 'Admission-Anything': 'd', X_HTTP_Method_Override: 'DELETE' };
    const { json } = await send(edge.url, '/status', { token: TOKEN, headers });
    expect(admissionHeaders(json.headers)).toEqual([]);
    expect(json.headers).not.toHaveProperty('authorization');
    expect(json.headers).not.toHaveProperty('x_http_method_override');
  });

  test("a bypass route leaves the origin's own Authorization alone", async () => {
    const { json } = await send(edge.url, '/status', { token: 'eyJhbGciOiJFUzI1NiJ9.a.b' });
    expect(json.headers.authorization).toBe('Bearer eyJhbGciOiJFUzI1NiJ9.a.b');
  });
});

test("a site in shadow fails open, and still keeps admitd's headers and token from those behind Envoy", async ({
  onTestFinished,
}) => {
  const edge = await startEdge({ mode: 'shadow' }, await nowhere());
  onTestFinished(async () => void (await edge.stop()));
  const { status, json } = await send(edge.url, '/docs', { token: TOKEN, headers: FORGED });
  expect(status).toBe(200);
  expect(admissionHeaders(json.headers)).toEqual([]);
  expect(json.headers).not.toHaveProperty('authorization');

  const forged = await send(edge.url, '/admission/token', { headers: { 'Admission-Peer': 'spiffe://site.test/boss' } });
  expect(admissionHeaders(forged.json.headers)).toEqual([]);
});

describe.each([
  { wiring: 'both', checks: 1, streams: 1 },
  { wiring: 'authz', checks: 1, streams: 0 },
  { wiring: 'proc', checks: 0, streams: 1 },
] as const)('in the wiring $wiring', ({ wiring, checks, streams }) => {
  let admitd: StandIn;
  let edge: Edge;
  beforeAll(async () => {
    admitd = await startStandIn();
    edge = await startEdge({}, { wiring, grpc: [admitd.endpoint], originServesOauth: wiring === 'authz' });
  });
  afterAll(() => edge.stop());

  async function calls(path: string) {
    admitd.checks = [];
    admitd.streams = [];
    await send(edge.url, path);
    const to = edge.origin.seen(path).length > 0 ? 'origin' : 'agent API';
    return {
      to,
      checks: admitd.checks.map((check) => check.contextExtensions?.admitd),
      streams: admitd.streams.length,
    };
  }
  const enforced = { to: 'origin', checks: Array(checks).fill(undefined), streams };
  const agentApi = { to: 'agent API', checks: ['agent-api'], streams: 0 };

  test('only the paths of the agent API go to admitd, with a Check that says so and no stream', async () => {
    expect(await calls('/admission/contracts?wait_for=1')).toEqual(agentApi);
    expect(await calls('/.well-known/admission')).toEqual(agentApi);
    expect(await calls('/.well-known/oauth-authorization-server')).toEqual(wiring === 'authz' ? enforced : agentApi);
    expect(await calls('/.well-known/acme-challenge/x')).toEqual(enforced);
    expect(await calls('/admissions')).toEqual(enforced);
  });

  test('when admitd dies, a new request is told to retry, and one that the origin has is not', async () => {
    const reply = send(edge.url, '/orders?wait', { method: 'POST' });
    await until(() => edge.origin.seen('/orders').length);
    admitd.stop();
    if (streams === 0) edge.origin.finishAll();
    expect((await reply).status).toBe(streams === 0 ? 200 : 503);
    expect((await reply).headers).not.toHaveProperty('retry-after');
    expect((await send(edge.url, '/orders', { method: 'POST' })).json.reason).toBe('unavailable');
  });
});
