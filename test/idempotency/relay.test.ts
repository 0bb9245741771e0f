import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import { proofKey } from '../identity/fixtures.ts';
import { createAuthority } from '../support/certificates.ts';
import { type Site, send, startSite, tally, until } from '../support/index.ts';
import { keyedWrite, OFFER, spent } from './writes.ts';

const ID = 'spiffe://example.org/buyer';
const authority = await createAuthority();
const folder = scratchFolder();
const save = (name, text) => {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
};

/** As under a gateway that has one set of routes: the second pass is treated as any client's request would be. */
function returnAsAClient({ static_resources: { listeners } }) {
  const [edge, back] = listeners.map((listener) => listener.filter_chains[0].filters[0]);
  const { routes } = edge.typed_config.route_config.virtual_hosts[0];
  routes
    .find(({ name }) => name === 'admitd_relay')
    .match.headers.push({ name: 'admission-relay', present_match: false });
  back.typed_config = edge.typed_config;
}

describe.each([
  ['a listener of its own', undefined],
  ["a listener with the edge's settings and routes", returnAsAClient],
])('with the second pass through %s', (_, editEnvoy) => {
  let site: Site;
  let back: string;
  let token: string;

  beforeAll(async () => {
    const { cert, key } = await authority.server();
    const files = { cert: save('cert.pem', cert), key: save('key.pem', key), clientCa: save('ca.pem', authority.ca) };
    const started = await startSite({
      envoyOptions: { tls: files },
      editEnvoy(bootstrap) {
        back = `http://127.0.0.1:${bootstrap.static_resources.listeners[1].address.socket_address.port_value}`;
        editEnvoy?.(bootstrap);
      },
      policy: ({ issuer }) => ({
        issuers: [issuer, { name: 'mesh', kind: 'spiffe', trust_domain: 'example.org' }],
        routes: [
          { prefix: '/shared', access: 'shared', idempotency: 'optional' },
          { prefix: '/off', idempotency: 'off' },
        ],
        anonymous: { per_address: '1/h' },
        offers: { shop: OFFER },
      }),
    });
    const sendOverTls = started.send;
    started.send = (path, how) => sendOverTls(path, { ...how, tls: { ca: authority.ca, ...how?.tls } });
    site = started;
    ({ token } = await site.admit('shop'));
  });
  afterAll(() => site?.stop());

  const boundToken = async (how) => {
    const form = { grant_type: JWT_BEARER_GRANT, assertion: await site.jwt(), scope: 'offer:shop read mutate' };
    return (await site.send(PATHS.token, { form, ...how })).json.access_token;
  };

  test('a write whose client has gone holds its slot until the origin answers, and is charged once', async () => {
    const { id, token } = await site.admit('shop');
    const write = keyedWrite(site, token, '/orders', '?wait');
    const seen = await write.abandon();
    expect(await spent(site, id)).toEqual({ requests: 1, mutations: 1, open: 1 });
    seen.finish();
    const { json, headers } = await write.retry();
    expect([json.serial, headers['idempotent-replayed']]).toEqual([seen.serial, 'true']);
    expect(write.runs().map(({ state }) => state)).toEqual(['finished']);
    await until(async () => (await spent(site, id)).open === 0);
    expect(await spent(site, id)).toEqual({ requests: 1, mutations: 1, open: 0 });
  });

  test.each([{}, { 'transfer-encoding': 'chunked' }])(
    'the origin sees the request with %j as it would without a key',
    async (framing) => {
      const headers = {
        ...framing,
        host: 'shop.example:8443',
        authorization: 'Basic YTpi',
        cookie: 'a=1; b=2',
        'x-forwarded-for': '203.0.113.9',
        'x-repeated': ['2', '1'],
        'x-bytes': 'caf\xe9',
        'admission-client': `198.51.100.1 ${ID}`,
      };
      const how = {
        headers,
        body: Buffer.from('one order'),
        localAddress: '127.0.0.7',
        tls: { servername: 'localhost' },
      };
      const write = keyedWrite(site, token, '/orders', '?a=%2F&b', how);
      await write.send();
      await write.send({ headers: { 'idempotency-key': undefined } });
      const [keyed, plain] = write.runs();
      // How a body is framed is each hop's own affair.
      for (const { headers } of [keyed, plain])
        for (const name in framing) headers[name] = headers['content-length'] = '';
      const { 'idempotency-key': key, ...others } = keyed.headers;
      expect([key, keyed.path, String(keyed.body)]).toEqual([write.key, plain.path, 'one order']);
      expect(others).toEqual({ ...plain.headers, 'x-request-id': expect.any(String) });
      expect(others).toMatchObject({ 'x-envoy-external-address': '127.0.0.7', 'x-forwarded-proto': 'https' });
      await until(() => site.events({ request_id: others['x-request-id'] })[0]);
    },
  );

  test("the anonymous allowance is the client's address's, whatever the client says that is", async () => {
    const from = async (localAddress) => {
      const headers = { 'admission-client': '198.51.100.1 ' };
      return (await keyedWrite(site, undefined, '/shared').send({ localAddress, headers })).status;
    };
    expect([await from('127.0.0.8'), await from('127.0.0.8'), await from('127.0.0.9')]).toEqual([200, 429, 200]);
  });

  test('a token bound to a certificate works over that certificate, and on no word for it', async () => {
    const tls = await authority.client(ID);
    const write = keyedWrite(site, await boundToken({ tls }));
    const headers = { 'admission-client': `127.0.0.1 ${ID}`, 'admission-peer': ID };
    const other = await authority.client('spiffe://example.org/other');
    expect(tally([await write.send({ headers }), await write.send({ tls: other })])).toEqual({ proof_invalid: 2 });
    expect((await write.send({ tls })).status).toBe(200);
  });

  test('a DPoP proof is used up once, and a retry with a new one is replayed', async () => {
    const key = await proofKey();
    const token = await boundToken({ headers: { dpop: await key.prove('POST', site.edge + PATHS.token) } });
    const write = keyedWrite(site, undefined);
    const proof = async () => ({
      headers: { authorization: `DPoP ${token}`, dpop: await key.prove('POST', site.edge + write.path, token) },
    });
    const used = await proof();
    const first = await write.send(used);
    expect((await write.send(used)).json.reason).toBe('proof_invalid');
    expect((await write.send(await proof())).json.serial).toBe(first.json.serial);
    expect(write.runs()).toHaveLength(1);
  });

  test('no listener lets a write past admission', async () => {
    const { key, path, runs, send: throughEdge } = keyedWrite(site, undefined);
    const direct = (base, headers) => send(base, path, { body: 'x', headers: { 'idempotency-key': key, ...headers } });
    const forged = { 'admission-relay': `${'A'.repeat(43)}${Buffer.from('[]').toString('base64url')}` };
    const reader = await site.admit('shop', { scope: 'read' });

    expect((await throughEdge()).json.reason).toBe('token_missing');
    expect((await throughEdge({ token: reader.token })).json.reason).toBe('class_not_granted');
    expect([400, 401]).toContain((await throughEdge({ headers: forged })).status);
    expect([401, 503]).toContain((await direct(back, {})).status);
    expect((await direct(back, { ...forged, 'admission-token': token })).json.reason).toBe('request_ambiguous');
    expect((await direct(site.replicas[0].relay, { 'admission-client': '127.0.0.1' })).json.reason).toBe(
      'token_missing',
    );
    expect(runs()).toEqual([]);
  });

  test('where keys are off, the origin learns that the client has gone', async () => {
    const seen = await keyedWrite(site, token, '/off', '?wait').abandon();
    await until(() => seen.state !== 'open');
    expect(seen.state).toBe('aborted');
  });
});
