import { writeFileSync } from 'node:fs';
import { decodeJwt, SignJWT } from 'jose';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Issuers } from '../../src/identity/issuers.ts';
import { namesOf } from '../../src/identity/workload.ts';
import {
  altered,
  DOWN,
  issuerKey,
  nowS,
  policyOf,
  recordingLog,
  SITE,
  scratch,
  startProvider,
  unsigned,
} from './fixtures.ts';

const ISS = 'https://id.acme.example';
const folder = scratch();
const key = await issuerKey({ iss: ISS });
const invalid = { refused: 'token_invalid' };

function keyFile(name, ...keys) {
  writeFileSync(folder.path(name), JSON.stringify({ keys }));
  return { file: folder.path(name) };
}
const acme = { name: 'acme', issuer: ISS, keys: keyFile('acme', key.jwk) };

async function trust(...list) {
  const policy = policyOf(list);
  const issuers = new Issuers(policy, recordingLog().log);
  onTestFinished(() => issuers.close());
  await issuers.ready();
  return Object.assign(issuers, { policy });
}

afterEach(() => vi.useRealTimers());
afterAll(() => folder.remove());

describe('a workload JWT', () => {
  test('names its tenant, subject and task', async () => {
    const issuers = await trust({ ...acme, tenantClaim: ['org'], taskClaim: ['run', 'id'] });
    expect(await issuers.verify(`${await key.sign({ org: 'blue', run: { id: 7 } })}\n`)).toMatchObject({
      tenant: 'acme:blue',
      subject: 'acme:blue/crawler',
      workload: 'acme:blue/crawler#7',
      sub: 'crawler',
      claims: { org: 'blue' },
    });
  });

  test('cannot pass for another by the marks in its claims, and its names fit in a header', async () => {
    const issuers = await trust({ ...acme, tenantClaim: ['org'], taskClaim: ['task'] });
    const found: any = await issuers.verify(await key.sign({ org: 'a/b', sub: 'c#d\r\n', task: 'é %41' }));
    expect(found.workload).toBe('acme:a%2Fb/c%23d%0D%0A#%C3%A9%20%2541');
    expect(found).toMatchObject(namesOf(found.workload));
  });

  test.each(['RS256', 'PS384', 'ES512', 'EdDSA'])('may be signed with %s', async (alg) => {
    const other = await issuerKey({ iss: ISS }, alg);
    const issuers = await trust({ ...acme, keys: keyFile(alg, other.jwk) });
    expect(await issuers.verify(await other.sign())).toMatchObject({ workload: 'acme/crawler' });
  });

  test.each([
    ["the issuer's clock is 3 s ahead", () => ({ iat: nowS() + 3, nbf: nowS() + 3 })],
    ['it names several audiences', () => ({ aud: ['other', SITE] })],
    ['its audience has a final slash', () => ({ aud: `${SITE}/` })],
    ['it has a claim named "refused"', () => ({ refused: 'yes' })],
  ])('is accepted when %s', async (_, claims) => {
    expect(await (await trust(acme)).verify(await key.sign(claims()))).toMatchObject({ workload: 'acme/crawler' });
  });

  const hmac = async () =>
    new SignJWT(decodeJwt(await key.sign()))
      .setProtectedHeader({ alg: 'HS256', kid: key.jwk.kid })
      .sign(Buffer.from(JSON.stringify(key.jwk)));

  test.each([
    ['has no "exp" claim', () => key.sign({ exp: undefined })],
    ['has no "aud" claim', () => key.sign({ aud: undefined })],
    ['has no "sub" claim', () => key.sign({ sub: undefined })],
    [`is not for the audience ${SITE}`, () => key.sign({ aud: 'https://other.example' })],
    ['is not valid yet', () => key.sign({ nbf: nowS() + 120 })],
    ['is not from an issuer that this site trusts', () => key.sign({ iss: 'https://other.example' })],
    ['is not a signed JWT', async () => unsigned(await key.sign())],
    ['is signed with an algorithm that is not accepted', hmac],
    ['is signed with an unknown key', async () => (await issuerKey({ iss: ISS })).sign()],
    ['has a signature that does not verify', async () => altered(await key.sign(), {}, { sub: 'admin' })],
    ['is longer than 16384 bytes', () => key.sign({ padding: 'x'.repeat(20_000) })],
    ['is malformed', () => 'AAAA.AAAA.AAAA'],
  ])('is refused when it %s', async (flaw, make) => {
    const issuers = await trust(acme);
    expect(await issuers.verify(await make())).toEqual({ ...invalid, detail: expect.stringContaining(flaw) });
  });

  test("is refused if admitd signed it, even where a policy trusts admitd's own keys", async () => {
    const issuers = await trust({ ...acme, keys: keyFile('own', { ...key.jwk, kid: 'admitd-1' }) });
    const jwt = await key.sign({}, { kid: 'admitd-1' });
    expect(await issuers.verify(jwt)).toEqual({ ...invalid, detail: expect.stringContaining('admitd signed') });
  });

  test.each([undefined, null, '', {}, ['a'], true, 1.5, 2 ** 53, '\ud800', 'x'.repeat(513)].map((value) => [value]))(
    'is refused by name when its task or tenant claim is unfit (%#)',
    async (value) => {
      const jwt = await key.sign({ run: { id: value } });
      for (const setting of ['taskClaim', 'tenantClaim']) {
        const issuers = await trust({ ...acme, [setting]: ['run', 'id'] });
        expect(await issuers.verify(jwt)).toEqual({ ...invalid, detail: expect.stringContaining('"/run/id" claim') });
      }
    },
  );

  test('expires on time although it was verified before', async () => {
    const issuers = await trust(acme);
    const jwt = await key.sign({ exp: nowS() + 20 });
    expect(await issuers.verify(jwt)).toMatchObject({ sub: 'crawler' });
    vi.setSystemTime(Date.now() + 31_000);
    expect(await issuers.verify(jwt)).toMatchObject({ refused: 'token_expired' });
  });

  test('without a kid is tried against each key', async () => {
    const issuers = await trust({ ...acme, keys: keyFile('two', (await issuerKey()).jwk, key.jwk) });
    expect(await issuers.verify(await key.sign({}, { kid: undefined }))).toMatchObject({ sub: 'crawler' });
    expect(await issuers.verify(await key.sign({ exp: 1 }, { kid: undefined }))).toMatchObject({
      refused: 'token_expired',
    });
  });

  test('belongs to the issuer whose key signed it, where two have the same iss', async () => {
    const west = await issuerKey({ iss: ISS });
    const issuers = await trust(acme, { name: 'west', issuer: ISS, keys: keyFile('west', west.jwk) });
    expect(await issuers.verify(await key.sign())).toMatchObject({ tenant: 'acme' });
    expect(await issuers.verify(await west.sign())).toMatchObject({ tenant: 'west' });
  });

  test("is refused when one trusted issuer signs in another's name", async () => {
    const other = await issuerKey({ iss: ISS });
    const issuers = await trust(acme, { name: 'b', issuer: 'https://b.example', keys: keyFile('b', other.jwk) });
    expect(await issuers.verify(await other.sign())).toMatchObject(invalid);
  });

  test('stops working when its key is withdrawn, although it was verified before', async () => {
    const issuers = await trust({ ...acme, keys: keyFile('withdrawn', key.jwk) });
    const jwt = await key.sign();
    expect(await issuers.verify(jwt)).toMatchObject({ sub: 'crawler' });
    keyFile('withdrawn');
    await expect.poll(() => issuers.verify(jwt), { timeout: 10_000 }).toMatchObject(invalid);
  });
});

describe('a policy reload', () => {
  test('applies to JWTs that were verified before it', async () => {
    const issuers = await trust();
    const jwt = await key.sign({ task: 't' });
    issuers.policy.reload([acme]);
    expect(await issuers.verify(jwt)).toMatchObject({ workload: 'acme/crawler' });
    issuers.policy.reload([{ ...acme, taskClaim: ['task'] }]);
    expect(await issuers.verify(jwt)).toMatchObject({ workload: 'acme/crawler#t' });
    issuers.policy.reload([acme], { site: 'https://other.example' });
    expect(await issuers.verify(jwt)).toMatchObject(invalid);
    issuers.policy.reload([]);
    expect(await issuers.verify(jwt)).toMatchObject(invalid);
  });

  test("during an issuer's outage keeps its known keys", async () => {
    const provider = await startProvider();
    onTestFinished(provider.close);
    provider.keys = [key.jwk];
    const remote = { ...acme, keys: { url: `${provider.url}/keys`, discover: false } };
    const issuers = await trust(remote);
    provider.answer = DOWN;
    issuers.policy.reload([structuredClone(remote)]);
    expect(await issuers.verify(await key.sign())).toMatchObject({ sub: 'crawler' });
    expect(provider.requests).toHaveLength(1);
  });
});

describe('SPIFFE', async () => {
  const ID = 'spiffe://example.org/ns/agents/crawler';
  const [svid, root] = [await issuerKey({ sub: ID }), await issuerKey({ sub: ID })];
  const bundle = keyFile('bundle', { ...svid.jwk, use: 'jwt-svid' }, { ...root.jwk, use: 'x509-svid' });
  const mesh = { name: 'mesh', kind: 'spiffe', issuer: 'spiffe://example.org', keys: bundle };

  test('a JWT-SVID, with or without iss, is the same workload as the certificate', async () => {
    const issuers = await trust(mesh);
    const workload = { workload: `mesh/${ID}`, sub: ID };
    expect(issuers.fromCertificate(ID)).toMatchObject(workload);
    expect(await issuers.verify(await svid.sign())).toMatchObject(workload);
    expect(await issuers.verify(await svid.sign({ iss: 'https://spire.example' }))).toMatchObject(workload);
  });

  test("a bundle's X.509 root does not sign JWTs", async () => {
    expect(await (await trust(mesh)).verify(await root.sign())).toMatchObject(invalid);
  });

  test.each([
    'spiffe://example.org.evil/a',
    'spiffe://example.org@evil/a',
    'spiffe://example.org:443/a',
    'spiffe://EXAMPLE.org/a',
    'spiffe://example.org',
    'spiffe://example.org/a/',
    'spiffe://example.org/a/../b',
    'spiffe://example.org/%61',
    'crawler.example.org',
    ISS,
  ])('%s is no workload of the trust domain', async (id) => {
    const issuers = await trust(mesh, acme);
    expect(issuers.fromCertificate(id)).toMatchObject(invalid);
    expect(await issuers.verify(await svid.sign({ sub: id }))).toMatchObject(invalid);
  });

  test('a trust domain without a bundle takes certificates only', async () => {
    const issuers = await trust({ ...mesh, keys: undefined });
    expect(issuers.fromCertificate(ID)).toMatchObject({ sub: ID });
    expect(await issuers.verify(await svid.sign())).toMatchObject(invalid);
  });
});

describe("the claim of an origin's own JWT", () => {
  const caller = { claim: 'customer', issuer: 'acme', audience: 'shop' };

  test('is read only from a valid JWT for the right audience', async () => {
    const issuers = await trust(acme);
    const jwt = await key.sign({ aud: 'shop', customer: 42, org: { id: 'x' } });
    expect(await issuers.claimOf(jwt, { ...caller, claim: '/org/id' })).toBe('x');
    expect(await issuers.claimOf(jwt, caller)).toBe('42');
    expect(await issuers.claimOf(jwt, { ...caller, audience: undefined })).toBeUndefined();
    expect(await issuers.claimOf(jwt, { ...caller, claim: 'constructor' })).toBeUndefined();
    expect(await issuers.claimOf(altered(jwt, {}, { customer: 43 }), caller)).toBeUndefined();
    expect(await issuers.verify(jwt)).toMatchObject(invalid);
  });

  test("is a fault, not an absence, while the issuer's keys cannot be had", async () => {
    const provider = await startProvider();
    onTestFinished(provider.close);
    provider.answer = DOWN;
    const issuers = await trust({ ...acme, keys: { url: `${provider.url}/keys`, discover: false } });
    await expect(issuers.claimOf(await key.sign({ aud: 'shop' }), caller)).rejects.toThrow('cannot be fetched');
  });
});
