import { base64url, exportJWK, generateKeyPair, SignJWT } from 'jose';

const ALGORITHM = 'ES256';

export type Prover = (method: string, url: URL, nowMs: number, token?: string) => Promise<string>;

/** Makes DPoP proofs (RFC 9449) with a new key that cannot be exported. */
export async function createProver(): Promise<Prover> {
  const { privateKey, publicKey } = await generateKeyPair(ALGORITHM);
  const header = { alg: ALGORITHM, typ: 'dpop+jwt', jwk: await exportJWK(publicKey) };
  let last: { token: string; hash: Promise<string> } | undefined;

  function hashOf(token: string): Promise<string> {
    if (last?.token !== token) {
      const digest = crypto.subtle.digest('SHA-256', new TextEncoder().encode(token));
      last = { token, hash: digest.then((bytes) => base64url.encode(new Uint8Array(bytes))) };
    }
    return last.hash;
  }

  return async (htm, url, nowMs, token) =>
    new SignJWT({ htm, htu: url.origin + url.pathname, ath: token && (await hashOf(token)) })
      .setProtectedHeader(header)
      .setJti(crypto.randomUUID())
      .setIssuedAt(Math.floor(nowMs / 1000))
      .sign(privateKey);
}
