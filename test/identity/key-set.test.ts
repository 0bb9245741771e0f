import { writeFileSync } from 'node:fs';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { KeySet } from '../../src/identity/key-set.ts';
import { createAuthority } from '../support/certificates.ts';
import { DOWN, issuerKey, recordingLog, SITE, scratch, startProvider } from './fixtures.ts';

const folder = scratch();
const [key, newKey, stranger] = [await issuerKey(), await issuerKey(), await issuerKey()];
const accepted = { claims: { sub: 'crawler' } };
const unavailable = { refused: 'unavailable', retryAfterMs: expect.any(Number) };

function write(name, text) {
  writeFileSync(folder.path(name), text);
  return folder.path(name);
}

async function provide(tls?) {
  const provider = await startProvider(tls);
  provider.keys = [key.jwk];
  onTestFinished(provider.close);
  return provider;
}

async function open(source, issuer = source.url) {
  const { log, lines } = recordingLog();
  const keySet = new KeySet(source, issuer, log);
  onTestFinished(() => keySet.close());
  await keySet.ready();
  return { lines, keySet, verify: async (signer) => keySet.verify(await signer.sign(), { audience: SITE }) };
}

const direct = (provider) => ({ url: `${provider.url}/keys`, discover: false });
const fakeClock = () => vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });

afterEach(() => vi.useRealTimers());
afterAll(() => folder.remove());

describe('keys at a URL', { timeout: 20_000 }, () => {
  test('are found by discovery, and known keys cost no further fetch', async () => {
    const provider = await provide();
    const { verify } = await open({ url: provider.url, discover: true });
    expect(await verify(key)).toMatchObject(accepted);
    expect(provider.requests.map(({ path }) => path)).toEqual(['/.well-known/openid-configuration', '/keys']);
  });

  test('a new key works at once, and a flood of unknown keys shares its one fetch', async () => {
    const provider = await provide();
    const { verify, keySet } = await open(direct(provider));
    const junk = await stranger.sign();
    const flood = Array.from({ length: 50 }, () => keySet.verify(junk, { audience: SITE }));
    provider.keys = [key.jwk, newKey.jwk];
    expect(await verify(newKey)).toMatchObject(accepted);
    for (const result of await Promise.all(flood)) expect(result).toMatchObject({ refused: 'token_invalid' });
    // The first read, and one more if the flood's fetch had begun before the new key's JWT came.
    expect(provider.requests.length).toBeLessThanOrEqual(3);
  });

  test('known keys work through an hour of outage, with few fetches and one log line', async () => {
    const provider = await provide();
    fakeClock();
    const { verify, lines } = await open(direct(provider));
    provider.answer = DOWN;
    vi.advanceTimersByTime(3600_000);
    expect(await verify(stranger)).toMatchObject(unavailable);
    const fetches = provider.requests.length;
    for (let round = 0; round < 50; round++) {
      expect(await verify(key)).toMatchObject(accepted);
      expect(await verify(stranger)).toMatchObject(unavailable);
    }
    expect(provider.requests).toHaveLength(fetches);
    expect(lines.filter(({ msg }) => msg === 'cannot load issuer keys')).toHaveLength(1);
  });

  test('a withdrawn key is dropped in the background', async () => {
    const provider = await provide();
    fakeClock();
    const { keySet } = await open(direct(provider));
    provider.keys = [newKey.jwk];
    vi.advanceTimersByTime(60_000);
    vi.useRealTimers();
    await expect.poll(() => keySet.jwks.keys, { timeout: 10_000 }).toEqual([newKey.jwk]);
  });

  test('keys that nobody has confirmed for a day are no longer trusted', async () => {
    const provider = await provide();
    fakeClock();
    const { verify } = await open(direct(provider));
    provider.answer = DOWN;
    vi.advanceTimersByTime(24 * 3600_000);
    expect(await verify(key)).toMatchObject(unavailable);
  });

  test('an issuer that is down at the start is unavailable until it is back', async () => {
    const provider = await provide();
    provider.answer = DOWN;
    const { verify } = await open(direct(provider));
    expect(await verify(key)).toMatchObject(unavailable);
    provider.answer = undefined;
    await expect.poll(() => verify(key), { timeout: 10_000 }).toMatchObject(accepted);
  });

  test.each([
    ['exceeded max size', (response) => response.end(' '.repeat(2 * 1024 * 1024))],
    ['is not a JWKS', (response) => response.end('<html>Sign in</html>')],
    ['status 302', (response) => response.writeHead(302, { location: '/keys' }).end()],
  ])('a bad answer is logged with its cause: %s', async (cause, answer) => {
    const provider = await provide();
    provider.answer = answer;
    const { verify, lines } = await open(direct(provider));
    expect(await verify(key)).toMatchObject(unavailable);
    expect(lines[0].cause).toContain(cause);
  });

  test('an answer that never ends is given up', async () => {
    const provider = await provide();
    fakeClock();
    provider.answer = (response) => response.write('{', () => vi.advanceTimersByTime(3000));
    const { lines } = await open(direct(provider));
    expect(lines[0].cause).toContain('no answer in 3000 ms');
  });

  test('metadata for another issuer is not believed', async () => {
    const provider = await provide();
    provider.metadata = { issuer: 'https://other.example' };
    const { verify, lines } = await open({ url: provider.url, discover: true });
    expect(await verify(key)).toMatchObject(unavailable);
    expect(lines[0].cause).toContain('is for the issuer "https://other.example"');
  });
});

describe('keys behind a CA and a bearer token', { timeout: 20_000 }, async () => {
  const authority = await createAuthority();
  const tls = await authority.server();
  const caFile = write('ca.crt', authority.ca);

  test('the token is read again for each fetch', async () => {
    const provider = await provide(tls);
    const { verify } = await open({ ...direct(provider), caFile, tokenFile: write('token', 'one\n') });
    write('token', 'two\n');
    provider.keys = [newKey.jwk];
    expect(await verify(newKey)).toMatchObject(accepted);
    expect(provider.requests.map(({ authorization }) => authorization)).toEqual(['Bearer one', 'Bearer two']);
  });

  test('the token does not follow metadata to another origin', async () => {
    const [provider, elsewhere] = [await provide(tls), await provide(tls)];
    provider.metadata = { jwks_uri: `${elsewhere.url}/keys` };
    const { verify } = await open({ url: provider.url, discover: true, caFile, tokenFile: write('token', 'one') });
    expect(await verify(key)).toMatchObject(accepted);
    expect(provider.requests[0].authorization).toBe('Bearer one');
    expect(elsewhere.requests).toEqual([{ path: '/keys', authorization: undefined }]);
  });

  test('metadata cannot lead from HTTPS to plain HTTP', async () => {
    const [provider, plain] = [await provide(tls), await provide()];
    provider.metadata = { jwks_uri: `${plain.url}/keys` };
    const { verify } = await open({ url: provider.url, discover: true, caFile });
    expect(await verify(key)).toMatchObject(unavailable);
    expect(plain.requests).toEqual([]);
  });

  test('a server that the CA does not vouch for is sent nothing', async () => {
    const provider = await provide(await (await createAuthority()).server());
    const { verify } = await open({ ...direct(provider), caFile, tokenFile: write('token', 'one') });
    expect(await verify(key)).toMatchObject(unavailable);
    expect(provider.requests).toEqual([]);
  });
});

describe('keys in a file', () => {
  test('a new key works at once, even under the old kid', async () => {
    const { verify } = await open({ file: write('keys', `\uFEFF${JSON.stringify({ keys: [key.jwk] })}\r\n`) }, 'acme');
    expect(await verify(key)).toMatchObject(accepted);
    write('keys', JSON.stringify({ keys: [{ ...newKey.jwk, kid: key.jwk.kid }] }));
    expect(await verify({ sign: () => newKey.sign({}, { kid: key.jwk.kid }) })).toMatchObject(accepted);
  });

  test.each([
    ['cannot read', () => folder.path('absent')],
    ['is not a JWKS', () => write('pem', '-----BEGIN PUBLIC KEY-----')],
    ['holds a private or shared key', () => write('shared', '{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}')],
  ])('a bad file stops the start: %s', async (message, make) => {
    await expect(open({ file: make() }, 'acme')).rejects.toThrow(message);
  });
});
