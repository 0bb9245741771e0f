import { createLocalJWKSet, decodeJwt, jwtVerify, SignJWT } from 'jose';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { createKeyFile, generateSigningKeys } from '../../src/identity/key-file.ts';
import { loadSigningKeys } from '../../src/identity/signing-keys.ts';
import { Tokens } from '../../src/identity/tokens.ts';
import { TOKEN_PREFIX } from '../../src/protocol/names.ts';
import { altered, issuerKey, policyOf, recordingLog, respellings, SITE, scratch, unsigned } from './fixtures.ts';

const folder = scratch();
await createKeyFile(folder.path('keys.json'), generateSigningKeys());
const keys = await loadSigningKeys(folder.path('keys.json'), recordingLog().log);
const tokens = new Tokens(keys, policyOf());
const grant: any = {
  contract: 'c1',
  ancestors: [],
  workload: 'acme/crawler#7',
  offer: 'docs',
  scope: [{ methods: ['GET'], prefix: '/docs' }],
  classes: ['read'],
};
const { token } = await tokens.issue(grant);
const claims = decodeJwt(token);
const invalid = { refused: 'token_invalid' };

afterEach(() => vi.useRealTimers());
afterAll(() => {
  keys.close();
  folder.remove();
});

test.each([
  ['a root', {}],
  ['a child', { ancestors: ['a', 'b'], name: 'Übersetzer', classes: ['read', 'mutate'] }],
  ['a DPoP holder', { binding: { jkt: 'thumb' } }],
  ['a certificate holder', { binding: { spiffeId: 'spiffe://example.org/a' } }],
])('the token of %s carries its whole grant', async (_, more) => {
  const issued = await tokens.issue({ ...grant, ...more });
  const expiresAt = decodeJwt(issued.token).exp! * 1000;
  expect(await tokens.verify(issued.token)).toEqual({ ...grant, ...more, expiresAt });
});

test('a token follows RFC 9068 and verifies with the published keys', async () => {
  const { payload } = await jwtVerify(token, createLocalJWKSet(keys.jwks()), {
    typ: 'at+jwt',
    issuer: SITE,
    audience: SITE,
    requiredClaims: ['exp', 'sub', 'client_id', 'iat', 'jti', 'scope'],
  });
  expect(payload.exp! - payload.iat!).toBe(300);
});

test('only a DPoP key goes in cnf', async () => {
  const cnfOf = async (binding) => decodeJwt((await tokens.issue({ ...grant, binding })).token).cnf;
  expect(await cnfOf({ jkt: 'thumb' })).toEqual({ jkt: 'thumb' });
  expect(await cnfOf({ spiffeId: 'spiffe://example.org/a' })).toBeUndefined();
});

test('tokens and assertions start with the prefix that tells them from other credentials', async () => {
  for (const jwt of [token, await tokens.issueAssertion('c2', Date.now())]) {
    expect(jwt.slice(0, TOKEN_PREFIX.length)).toBe(TOKEN_PREFIX);
  }
});

test('a token expires at the moment that its grant gives', async () => {
  vi.setSystemTime(claims.exp! * 1000 - 1);
  expect(await tokens.verify(token)).toMatchObject({ contract: 'c1' });
  vi.setSystemTime(claims.exp! * 1000);
  expect(await tokens.verify(token)).toMatchObject({ refused: 'token_expired' });
});

test('a token from a replica whose clock is ahead is accepted', async () => {
  vi.setSystemTime(Date.now() - 30_000);
  expect(await tokens.verify(token)).toMatchObject({ contract: 'c1' });
});

test.each([
  ['without exp', () => keys.sign('at+jwt', { ...claims, exp: undefined })],
  ['for another audience', () => keys.sign('at+jwt', { ...claims, aud: 'https://other.example' })],
  ['of another site with the same keys', () => keys.sign('at+jwt', { ...claims, iss: 'https://other.example' })],
  ['of another type', () => keys.sign('JWT', claims)],
  ['with alg none', () => unsigned(token)],
  ['with alg none and a signature', () => altered(token, { alg: 'none' })],
  ['with a widened scope', () => altered(token, {}, { scope: 'read mutate' })],
  ['with an unknown key', () => altered(token, { kid: 'admitd-other' })],
  ['that is a workload JWT', async () => (await issuerKey()).sign(claims, { typ: 'at+jwt' })],
  ['that is a child assertion', () => tokens.issueAssertion('c1', Date.now() + 60_000)],
  ['that is empty', () => ''],
  ['that is not JSON', () => 'AAAA.AAAA.AAAA'],
  [
    'that uses the public key as an HMAC secret',
    () => {
      const [{ kid, n }] = keys.jwks().keys;
      return new SignJWT(claims).setProtectedHeader({ kid, alg: 'HS256', typ: 'at+jwt' }).sign(Buffer.from(n!));
    },
  ],
])('a token %s is invalid', async (_, make) => {
  expect(await tokens.verify(await make())).toMatchObject(invalid);
});

test('a token has only one spelling', async () => {
  for (const other of [...respellings(token), `${token}\n`]) expect(await tokens.verify(other)).toMatchObject(invalid);
});

test('an oversized token is refused by its length, and none is ever issued', async () => {
  expect(await tokens.verify(token + 'A'.repeat(1e6))).toEqual({
    ...invalid,
    detail: 'The token is longer than 16384 bytes.',
  });
  await expect(tokens.issue({ ...grant, scope: [{ prefix: '/a'.repeat(8000) }] })).rejects.toThrow('16384 bytes');
});

test('an assertion names its child until its time is up', async () => {
  const until = Date.now() + 3600_000;
  const assertion = await tokens.issueAssertion('c2', until);
  vi.setSystemTime(until - 1);
  expect(await tokens.verifyAssertion(`${assertion}\n`)).toEqual({ child: 'c2' });
  vi.setSystemTime(until + 1000);
  expect(await tokens.verifyAssertion(assertion)).toMatchObject({ refused: 'token_expired' });
});

test('neither a token nor a workload JWT is an assertion', async () => {
  expect(await tokens.verifyAssertion(token)).toMatchObject(invalid);
  expect(await tokens.verifyAssertion(await (await issuerKey({ iss: SITE })).sign())).toMatchObject(invalid);
});
