import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { calculateJwkThumbprint, exportJWK, generateKeyPair, SignJWT } from 'jose';
import { pino } from 'pino';

export const SITE = 'https://api.example.com';
export const nowS = () => Math.floor(Date.now() / 1000);

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'admitd-identity-'));
  return { path: (...names) => join(folder, ...names), remove: () => rmSync(folder, { recursive: true }) };
}

export function recordingLog() {
  const lines: any[] = [];
  return { lines, log: pino({}, { write: (line) => lines.push(JSON.parse(line)) }) };
}

/** The part of a policy that identity reads. */
export function policyOf(issuers: any[] = [], settings = {}): any {
  const build = (list, more) => ({
    site: SITE,
    hosts: [],
    issuers: new Map(list.map((issuer) => [issuer.name, { kind: 'oidc', ...issuer }])),
    ...more,
  });
  const listeners: any[] = [];
  return {
    current: build(issuers, settings),
    onChange: (listener) => listeners.push(listener),
    reload(list, more = {}) {
      this.current = build(list, more);
      for (const listener of listeners) listener(this.current);
    },
  };
}

/** An issuer's key. A claim that is set to undefined is left out. */
export async function issuerKey(defaults = {}, alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  const kid = randomUUID();
  return {
    jwk: { ...(await exportJWK(publicKey)), kid },
    sign: (claims = {}, header = {}) =>
      new SignJWT({ sub: 'crawler', aud: SITE, exp: nowS() + 7200, ...defaults, ...claims })
        .setProtectedHeader({ kid, alg, ...header })
        .sign(privateKey),
  };
}

/** Serves an OpenID provider's metadata and keys on loopback. Set `answer` to make it misbehave. */
export async function startProvider(tls?: { cert: string; key: string }) {
  const handle = (request, response) => {
    provider.requests.push({ path: request.url, authorization: request.headers.authorization });
    if (provider.answer) return provider.answer(response, request);
    const metadata = { issuer: provider.url, jwks_uri: `${provider.url}/keys`, ...provider.metadata };
    response.end(JSON.stringify(request.url === '/keys' ? { keys: provider.keys } : metadata));
  };
  const server = tls ? https.createServer(tls, handle) : http.createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const provider = {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as any).port}`,
    keys: [] as any[],
    metadata: {},
    requests: [] as any[],
    answer: undefined as any,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  return provider;
}

export const DOWN = (response) => response.writeHead(503).end();

export async function proofKey(alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg, { extractable: true });
  const jwk = await exportJWK(publicKey);
  return {
    jwk,
    privateJwk: await exportJWK(privateKey),
    jkt: await calculateJwkThumbprint(jwk),
    prove: (htm, htu, token?, claims = {}, header = {}) =>
      new SignJWT({
        htm,
        htu,
        iat: nowS(),
        jti: randomUUID(),
        ath: token && createHash('sha256').update(token).digest('base64url'),
        ...claims,
      })
        .setProtectedHeader({ typ: 'dpop+jwt', alg, jwk, ...header })
        .sign(privateKey),
  };
}

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

/** The JWT with members of its header and claims replaced, and its signature as it was. */
export function altered(jwt, header = {}, claims = {}) {
  const parts = jwt.split('.');
  const merge = (part, changes) => encode({ ...JSON.parse(Buffer.from(part, 'base64url').toString()), ...changes });
  return [merge(parts[0], header), merge(parts[1], claims), parts[2]].join('.');
}

export const unsigned = (jwt) => altered(jwt, { alg: 'none' }).replace(/[^.]*$/, '');

/** Other strings that a forgiving decoder reads as the same JWT. */
export function respellings(jwt) {
  const spareBitSet = jwt.slice(0, -1) + String.fromCharCode(jwt.charCodeAt(jwt.length - 1) + 1);
  return [spareBitSet, `${jwt}==`, `${jwt.slice(0, -8)} ${jwt.slice(-8)}`];
}

/** The second valid signature that every ES256 signature has: (r, n - s). */
export function withTwinSignature(jwt) {
  const order = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551n;
  const [header, claims, signature] = jwt.split('.');
  const hex = Buffer.from(signature, 'base64url').toString('hex');
  const s = (order - BigInt(`0x${hex.slice(64)}`)).toString(16).padStart(64, '0');
  return [header, claims, Buffer.from(hex.slice(0, 64) + s, 'hex').toString('base64url')].join('.');
}
