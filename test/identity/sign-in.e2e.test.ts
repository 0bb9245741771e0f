// Every credential and every rotation, through Envoy with mutual TLS and two replicas.
import { writeFileSync } from 'node:fs';
import https from 'node:https';
import { decodeJwt, decodeProtectedHeader } from 'jose';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { createReplica } from '../../src/dev/replica.ts';
import { generateSigningKeys, replaceKeyFile, rotateSigningKeys } from '../../src/identity/key-file.ts';
import { loadSigningKeys } from '../../src/identity/signing-keys.ts';
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import { createAuthority } from '../support/certificates.ts';
import { send } from '../support/http.ts';
import { startSite, sumMetric } from '../support/site.ts';
import { tally } from '../support/tally.ts';
import { until } from '../support/until.ts';
import {
  DOWN,
  issuerKey,
  nowS,
  proofKey,
  recordingLog,
  respellings,
  scratch,
  startProvider,
  unsigned,
  withTwinSignature,
} from './fixtures.ts';

const folder = scratch();
function write(name, content) {
  writeFileSync(folder.path(name), typeof content === 'string' ? content : JSON.stringify(content));
  return folder.path(name);
}

const authority = await createAuthority();
const server = await authority.server();
https.globalAgent.options.ca = authority.ca;

const [provider, late] = [await startProvider(), await startProvider()];
const providerKey = await issuerKey({ iss: provider.url });
provider.keys = [providerKey.jwk];
late.answer = DOWN;
const svidKey = await issuerKey();

// A file for each replica, so that they can be given a rotation at different times.
const signingKeys = generateSigningKeys();
const keyFiles = [write('keys-0', signingKeys), write('keys-1', signingKeys)];

const scope = [{ methods: ['GET'], prefix: '/docs' }];
const site = await startSite({
  serveFlags: (replica) => ['--signing-keys', keyFiles[replica]],
  envoyOptions: {
    tls: { cert: write('crt', server.cert), key: write('key', server.key), clientCa: write('ca', authority.ca) },
  },
  policy: ({ issuer }) => ({
    issuers: [
      issuer,
      { name: 'oidc', issuer: provider.url },
      { name: 'late', issuer: late.url },
      {
        name: 'mesh',
        trust_domain: 'example.org',
        keys: write('bundle', { keys: [{ ...svidKey.jwk, use: 'jwt-svid' }] }),
      },
    ],
    offers: {
      docs: { issuers: ['test', 'oidc', 'late', 'mesh'], scope },
      bound: { issuers: ['test', 'mesh'], scope, binding: 'required' },
      narrow: { subjects: ['ci:*'], claims: { '/repo/name': ['shop'], groups: 'readers' }, scope },
    },
  }),
});

beforeEach(() => site.origin.reset());
afterAll(async () => {
  await site.stop();
  provider.close();
  late.close();
  folder.remove();
});

const outcome = ({ status, json }) => [status, json?.reason];
const get = (token, how = {}) => site.send('/docs/a', { token, ...how });
const negotiate = (jwt, offer = 'docs') => site.negotiate(jwt, { offer });
const askToken = (form, how = {}) =>
  site.send(PATHS.token, { form: { grant_type: JWT_BEARER_GRANT, ...form }, ...how });
const workloadsSeen = () => site.origin.requests.map(({ headers }) => headers['admission-workload']);

/** Repeats a request until each replica has decided one, and returns all the replies. */
async function onEachReplica(request) {
  const decisions = () =>
    Promise.all(
      site.replicas.map(async ({ metrics }) =>
        sumMetric((await send(metrics, '/metrics')).text, 'admitd_decisions_total'),
      ),
    );
  const before = await decisions();
  const replies: any[] = [];
  await until(async () => {
    replies.push(await request());
    return (await decisions()).every((count, replica) => count > before[replica]);
  });
  return replies;
}

describe('tokens and workload JWTs', () => {
  test('no faulty token reaches the origin, and each gets 401 with a challenge', async () => {
    const { jwt, id, token } = await site.admit('docs');
    const child = await site.send(`${PATHS.contracts}/${id}/children`, { token: jwt, json: { purpose: 'part' } });
    const keys = await loadSigningKeys(keyFiles[0], recordingLog().log);
    keys.close();
    const resigned = (claims) => keys.sign('at+jwt', { ...decodeJwt(token), ...claims });
    expect((await get(await resigned({}))).status).toBe(200);
    expect((await get(token)).status).toBe(200);

    const faulty = [
      await resigned({ exp: undefined }),
      await resigned({ aud: 'https://other.example' }),
      unsigned(token),
      jwt,
      child.json.assertion,
      token + 'A'.repeat(20_000),
      ...respellings(token),
    ];
    for (const candidate of faulty) {
      const reply = await get(undefined, { headers: { 'admission-token': candidate } });
      expect(outcome(reply)).toEqual([401, 'token_invalid']);
      expect(reply.headers['www-authenticate']).toContain('resource_metadata');
    }
    expect((await get(jwt)).status).toBe(401);
    expect(outcome(await get(await resigned({ exp: nowS() - 1 })))).toEqual([401, 'token_expired']);
    const event = await until(() => site.events({ reason: 'token_expired' })[0]);
    expect(event).toMatchObject({
      workload: expect.stringContaining('/'),
      contract: expect.stringMatching(/^\w{28}$/),
    });
    expect(site.origin.requests).toHaveLength(2);
  });

  test('no faulty JWT gets a contract, and neither does a token', async () => {
    const faulty = [
      await site.jwt({ exp: undefined }),
      await site.jwt({ aud: 'https://other.example' }),
      await site.jwt({ task: undefined }),
      await site.jwt({ padding: 'x'.repeat(20_000) }),
      unsigned(await site.jwt()),
      (await site.admit('docs')).token,
    ];
    for (const jwt of faulty) expect(outcome(await negotiate(jwt))).toEqual([401, 'token_invalid']);
  });

  test('a JWT just under the size limit works at both endpoints', async () => {
    const { jwt, token } = await site.admit('docs', { claims: { padding: 'x'.repeat(11_900) } });
    expect(jwt.length).toBeGreaterThan(16_100);
    expect((await get(token)).status).toBe(200);
  });

  test("a JWT is accepted when its issuer's clock is 3 s ahead", async () => {
    expect((await negotiate(await site.jwt({ iat: nowS() + 3, nbf: nowS() + 3 }))).status).toBe(201);
  });

  test('an offer is narrowed by subjects and claims', async () => {
    const fit = { sub: 'ci:build', repo: { name: 'shop' }, groups: ['staff', 'readers'] };
    expect((await negotiate(await site.jwt(fit), 'narrow')).status).toBe(201);
    for (const change of [{ sub: 'not-ci:build' }, { repo: { name: 'shop2' } }, { groups: undefined }]) {
      const jwt = await site.jwt({ ...fit, ...change });
      expect(outcome(await negotiate(jwt, 'narrow'))).toEqual([403, 'offer_not_available']);
      expect((await askToken({ assertion: jwt, scope: 'offer:narrow' })).json.reason).toBe('offer_not_available');
    }
  });
});

describe('keys', () => {
  const times = (count, request) => Promise.all(Array.from({ length: count }, (_, index) => request(index)));

  test("an issuer's new key works at once on both replicas, and known keys outlast its outage", async () => {
    const [newKey, unknown] = [await issuerKey({ iss: provider.url }), await issuerKey({ iss: provider.url })];
    const signIn = (key) => async (index) => negotiate(await key.sign({ aud: site.edge, sub: `agent-${index}` }));
    provider.keys = [providerKey.jwk, newKey.jwk];
    expect(tally(await times(10, signIn(newKey)))).toEqual({ 201: 10 });

    provider.answer = DOWN;
    provider.requests.length = 0;
    const startedAt = performance.now();
    expect(tally(await times(40, signIn(unknown)))).toEqual({ unavailable: 40 });
    for (const key of [providerKey, newKey]) expect(tally(await times(10, signIn(key)))).toEqual({ 201: 10 });
    const seconds = Math.ceil((performance.now() - startedAt) / 1000);
    expect(provider.requests.length).toBeLessThanOrEqual(site.replicas.length * (seconds + 1));
  });

  test('an issuer that has been down since the start gives 503, and stops nothing else', async () => {
    const reply = await negotiate(await (await issuerKey()).sign({ iss: late.url, aud: site.edge }));
    expect(outcome(reply)).toEqual([503, 'unavailable']);
    expect(Number(reply.headers['retry-after'])).toBeGreaterThan(0);
  });

  test("a missing file of an issuer's keys stops the start, and is named", async () => {
    const issuers = [{ name: 'acme', issuer: provider.url, keys: 'absent.json' }];
    const policy = write('policy.json', { site: site.edge, issuers, offers: { docs: { issuers: ['acme'], scope } } });
    const flags = ['--policy', policy, '--signing-keys', keyFiles[0], '--redis', site.redisUrl];
    const replica = await createReplica({ name: 'admitd', flags, env: { ADMITD_OPERATOR_TOKEN: site.operatorToken } });
    await expect(replica.start()).rejects.toThrow(/exit code 1.*cannot read \S+absent\.json/s);
  });

  test('a signing key rotation fails no request, though the replicas get it at different times', async () => {
    const { jwt, id, token } = await site.admit('docs');
    const tokens = [token];
    const publish = async (content, replica) => {
      await replaceKeyFile(keyFiles[replica], content);
      const kids = (keys) => keys.map(({ kid }) => kid).join();
      const { agent } = site.replicas[replica];
      await until(async () => kids((await send(agent, PATHS.jwks)).json.keys) === kids(content.keys));
    };
    const rotated = rotateSigningKeys(signingKeys);
    for (const replica of [0, 1]) {
      await publish(rotated, replica);
      for (const { agent } of site.replicas) {
        const form = { grant_type: JWT_BEARER_GRANT, assertion: jwt, contract: id };
        tokens.push((await send(agent, PATHS.token, { form })).json.access_token);
      }
      for (const each of tokens) expect(Object.keys(tally(await onEachReplica(() => get(each))))).toEqual(['200']);
    }
    const [before, after] = signingKeys.keys.map(({ kid }) => kid);
    expect(tokens.map((each) => decodeProtectedHeader(each).kid)).toEqual([before, after, before, after, after]);

    // Each replica has this token cached by now.
    const retired = { keys: rotated.keys.filter(({ status }) => status !== 'previous') };
    await Promise.all([publish(retired, 0), publish(retired, 1)]);
    await until(async () => (await onEachReplica(() => get(token))).every(({ status }) => status === 401));
    expect((await get(tokens[1])).status).toBe(200);
  });
});

describe('SPIFFE', async () => {
  const ID = 'spiffe://example.org/crawler';
  const tls = await authority.client(ID);
  const terms = { json: { offer: 'bound', purpose: 'a test' } };

  test('a JWT-SVID gets a contract and a token', async () => {
    const { token } = await site.admit('docs', { jwt: await svidKey.sign({ sub: ID, aud: [site.edge] }) });
    await get(token);
    expect(workloadsSeen()).toEqual([`mesh/${ID}`]);
  });

  test('a client certificate gets a contract, and a token that works over no other identity', async () => {
    const contract = await site.send(PATHS.contracts, { ...terms, tls });
    expect(contract.json).toMatchObject({ state: 'active', workload: `mesh/${ID}` });
    const token = (await askToken({ contract: contract.json.id }, { tls })).json.access_token;
    expect((await get(token, { tls })).status).toBe(200);
    expect((await get(token, { tls: await authority.client(ID) })).status).toBe(200);

    const other = await authority.client('spiffe://example.org/other');
    for (const how of [{ tls: other }, {}, { headers: { 'admission-peer': ID } }]) {
      expect(outcome(await get(token, how))).toEqual([401, 'proof_invalid']);
    }
    expect((await askToken({ contract: contract.json.id }, { tls: other })).json.reason).toBe('not_found');
    expect(workloadsSeen()).toEqual([`mesh/${ID}`, `mesh/${ID}`]);
  });

  test("a JWT's token is bound to the certificate that it was asked for over", async () => {
    const token = (await askToken({ assertion: await site.jwt(), scope: 'offer:docs' }, { tls })).json.access_token;
    expect((await get(token, { tls })).status).toBe(200);
    expect(outcome(await get(token))).toEqual([401, 'proof_invalid']);
  });

  test('a header, another trust domain and another CA sign nobody in', async () => {
    const signIn = (how) => site.send(PATHS.contracts, { ...terms, ...how });
    for (const name of ['admission-peer', 'Admission_Peer']) {
      expect(outcome(await signIn({ headers: { [name]: ID } }))).toEqual([401, 'token_missing']);
    }
    const foreign = {
      tls: await authority.client('spiffe://other.example/crawler'),
      headers: { 'admission-peer': ID },
    };
    expect(outcome(await signIn(foreign))).toEqual([401, 'token_invalid']);
    await expect(signIn({ tls: await (await createAuthority()).client(ID) })).rejects.toThrow();
  });
});

describe('DPoP', async () => {
  const key = await proofKey();
  const url = `${site.edge}/docs/a`;
  const proofForToken = () => key.prove('POST', site.edge + PATHS.token);
  const getWith = (token, dpop) => get(undefined, { headers: { authorization: `DPoP ${token}`, dpop } });

  async function boundToken() {
    const form = { assertion: await site.jwt(), scope: 'offer:docs' };
    const { json } = await askToken(form, { headers: { dpop: await proofForToken() } });
    expect(json.token_type).toBe('DPoP');
    return json.access_token;
  }

  test('a bound token is refused without its key, also once it is cached', async () => {
    const token = await boundToken();
    const allowed = await onEachReplica(async () => getWith(token, await key.prove('GET', url, token)));
    expect(tally(allowed)).toEqual({ 200: allowed.length });

    const refused = [
      await get(token),
      await getWith(token, undefined),
      await getWith(token, await (await proofKey()).prove('GET', url, token)),
      await getWith(token, await key.prove('GET', `${site.edge}/docs/b`, token)),
      await getWith(token, [await key.prove('GET', url, token), await key.prove('GET', url, token)]),
    ];
    expect(tally(refused)).toEqual({ proof_invalid: 5 });
    expect(refused[0].headers['www-authenticate']).toMatch(/DPoP .*invalid_dpop_proof/);
    expect(site.origin.requests).toHaveLength(allowed.length);
  });

  test('a replayed proof is refused on both replicas, in either spelling', async () => {
    const token = await boundToken();
    const proof = await key.prove('GET', url, token);
    expect((await getWith(token, proof)).status).toBe(200);
    for (const replay of [proof, withTwinSignature(proof)]) {
      expect(Object.keys(tally(await onEachReplica(() => getWith(token, replay))))).toEqual(['proof_invalid']);
    }
    expect(site.origin.requests).toHaveLength(1);
  });

  test('an offer that requires binding gives a token only for a fresh proof', async () => {
    const assertion = await site.jwt();
    const form = { assertion, contract: (await negotiate(assertion, 'bound')).json.id };
    const headers = { dpop: await proofForToken() };
    expect((await askToken(form)).json.reason).toBe('proof_invalid');
    expect(decodeJwt((await askToken(form, { headers })).json.access_token).cnf).toEqual({ jkt: key.jkt });
    expect((await askToken(form, { headers })).json.error).toBe('invalid_dpop_proof');
  });
});
