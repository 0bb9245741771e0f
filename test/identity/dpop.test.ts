import { Registry } from 'prom-client';
import { afterAll, afterEach, describe, expect, test, vi } from 'vitest';
import { startRedis } from '../../src/dev/redis.ts';
import { Proofs } from '../../src/identity/dpop.ts';
import { Store } from '../../src/redis/store.ts';
import {
  altered,
  nowS,
  policyOf,
  proofKey,
  recordingLog,
  respellings,
  SITE,
  unsigned,
  withTwinSignature,
} from './fixtures.ts';

const redis = await startRedis();
const openStore = () => Store.open(redis.url, recordingLog().log, new Registry());
const stores = [await openStore(), await openStore()];
const policy = policyOf([], { hosts: ['api.example.com', 'docs.example.com'] });
const [here, there] = stores.map((store) => new Proofs(store, policy));
const key = await proofKey();
const request = { method: 'GET', host: 'api.example.com', path: '/docs/a?page=2', accessToken: 'token' };
const prove = (claims = {}, header = {}) => key.prove('GET', `${SITE}/docs/a`, 'token', claims, header);
const refusal = (detail = '') => ({ refused: 'proof_invalid', detail: expect.stringContaining(detail) });

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});
afterAll(async () => {
  for (const store of stores) store.close();
  await redis.stop();
});

describe('a DPoP proof', () => {
  test.each(['ES256', 'PS256', 'Ed25519'])("signed with %s gives its key's thumbprint", async (alg) => {
    const { prove, jkt } = await proofKey(alg);
    expect(await here.verify(await prove('GET', `${SITE}/docs/a`, 'token'), request)).toEqual({ jkt });
  });

  test.each([
    ['another type', () => prove({}, { typ: 'JWT' })],
    ['malformed', () => prove({}, { jwk: undefined })],
    ['malformed', () => prove({}, { jwk: key.privateJwk })],
    ['malformed', () => 'AAAA.AAAA.AAAA'],
    ['does not verify', async () => prove({}, { jwk: (await proofKey()).jwk })],
    ['does not verify', async () => altered(await prove(), {}, { jti: 'fresh' })],
    ['not a signed JWT', async () => unsigned(await prove())],
    ['not a signed JWT', async () => `${await prove()},${await prove()}`],
    ['algorithm', async () => altered(await prove(), { alg: 'HS256', jwk: { kty: 'oct', k: 'c2VjcmV0' } })],
    ['"htm"', () => prove({ htm: 'POST' })],
    ['"htu"', () => prove({ htu: undefined })],
    ['"ath"', () => prove({ ath: undefined })],
    ['"ath"', () => key.prove('GET', `${SITE}/docs/a`, 'another token')],
    ['"jti"', () => prove({ jti: undefined })],
    ['"iat"', () => prove({ iat: undefined })],
    ['within 60 s', () => prove({ iat: nowS() - 61 })],
    ['within 60 s', () => prove({ iat: nowS() + 120 })],
    ['within 60 s', () => prove({ iat: 1e300 })],
    ['longer than', () => prove({ padding: 'x'.repeat(20_000) })],
  ])('that is faulty is refused with the cause: %s (%#)', async (detail, make) => {
    const before = await stores[0].client.dbsize();
    expect(await here.verify(await make(), request)).toEqual(refusal(detail));
    expect(await stores[0].client.dbsize()).toBeLessThanOrEqual(before);
  });

  test.each([
    ['api.example.com', '/a', 'https://API.example.com:443/a?x=1#y', true],
    ['API.example.com:8080', '/a', 'https://api.example.com/a', true],
    ['envoy.internal', '/a', 'https://api.example.com/a', true],
    ['docs.example.com', '/a', 'https://docs.example.com/a', true],
    ['127.0.0.1:8080', '/a', 'http://127.0.0.1:8080/a', true],
    ['localhost:8443', '/a', 'https://localhost:8443/a', true],
    ['127.0.0.1:8080', '/a', 'https://api.example.com/a', true],
    ['api.example.com', '/~caf%C3%A9', 'https://api.example.com/%7Ecaf%c3%a9', true],
    ['api.example.com', '/a', 'http://api.example.com/a', false],
    ['api.example.com', '/a', 'https://api.example.com/a/', false],
    ['api.example.com', '/a/b', 'https://api.example.com/a%2Fb', false],
    ['api.example.com', '//docs.example.com/a', 'https://api.example.com/a', false],
    ['api.example.com', '/a', 'https://docs.example.com/a', false],
    ['docs.example.com', '/a', 'https://api.example.com/a', false],
    ['stranger.example', '/a', 'https://stranger.example/a', false],
    ['127.0.0.1:8080', '/a', 'http://127.0.0.1:9090/a', false],
    ['api.example.com', '/a', '/a', false],
  ])('for Host %s and path %s, with htu %s, is good: %s', async (host, path, htu, isGood) => {
    const result = await here.verify(await key.prove('POST', htu), { method: 'POST', host, path });
    expect(result).toEqual(isGood ? { jkt: key.jkt } : refusal('"htu"'));
  });

  test('is accepted once, however many replicas race for it', async () => {
    const proof = await prove();
    const results = await Promise.all([here, there, here, there].map((replica) => replica.verify(proof, request)));
    expect(results.filter((result) => 'jkt' in result)).toHaveLength(1);
    expect(results).toContainEqual(refusal('used before'));
  });

  test('is not accepted again in another spelling', async () => {
    const proof = await prove();
    expect(await here.verify(proof, request)).toEqual({ jkt: key.jkt });
    expect(await there.verify(withTwinSignature(proof), request)).toEqual(refusal('used before'));
    for (const other of respellings(proof)) expect(await there.verify(other, request)).toEqual(refusal());
  });

  test("does not use up another key's jti", async () => {
    for (const { prove, jkt } of [key, await proofKey()]) {
      expect(await here.verify(await prove('GET', `${SITE}/docs/a`, 'token', { jti: '1' }), request)).toEqual({ jkt });
    }
  });

  test('is not taken for its own replay when the command is resent', async () => {
    const run = stores[0].run.bind(stores[0]);
    vi.spyOn(stores[0], 'run').mockImplementation((...call) => run(...call).then(() => run(...call)));
    expect(await here.verify(await prove(), request)).toEqual({ jkt: key.jkt });
  });

  test("is dated by Redis's clock, and forgotten only when it is too old to use", async () => {
    await stores[0].client.flushall();
    const iat = nowS() + 30;
    const proof = await prove({ iat });
    vi.setSystemTime(Date.now() + 600_000);
    expect(await here.verify(proof, request)).toEqual({ jkt: key.jkt });
    const [record] = await stores[0].client.keys('*');
    expect(await stores[0].client.pexpiretime(record)).toBe((iat + 60) * 1000);
  });

  test('is never accepted without Redis', async () => {
    const store = await openStore();
    store.close();
    await expect(new Proofs(store, policy).verify(await prove(), request)).rejects.toThrow('use-proof');
  });
});

describe('a bound token', () => {
  const sent = (more) => ({ id: '1', address: '127.0.0.1', ...request, headers: {}, ...more });

  test('needs a proof made with its own DPoP key', async () => {
    const check = (headers) => here.checkBinding({ jkt: key.jkt }, sent({ headers }), 'token');
    const foreign = await (await proofKey()).prove('GET', `${SITE}/docs/a`, 'token');
    expect(await check({ dpop: await prove() })).toBeUndefined();
    expect(await check({ dpop: foreign })).toEqual(refusal("the token's key"));
    expect(await check({})).toEqual(refusal('no DPoP header'));
  });

  test('needs a client certificate with its own SPIFFE ID', async () => {
    const spiffeId = 'spiffe://example.org/a';
    const check = (more) => here.checkBinding({ spiffeId }, sent(more), 'token');
    expect(await check({ principal: spiffeId })).toBeUndefined();
    expect(await check({ principal: `${spiffeId}b` })).toEqual(refusal('another'));
    expect(await check({ headers: { 'admission-peer': spiffeId } })).toEqual(refusal('none'));
  });
});
