import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from 'jose';
import { scratchFolder } from './leftovers.ts';

/** Signs workload JWTs in an issuer's place, with a key that lives only in this process. */
export interface Signer {
  /** A JWKS, for an issuer's `keys`. */
  readonly keysFile: string;
  /** `iat` is now and `exp` is in an hour, unless the claims say otherwise. */
  sign(claims: JWTPayload): Promise<string>;
}

const LIFETIME_S = 3600;

export async function createSigner(): Promise<Signer> {
  const header = { alg: 'ES256', kid: randomUUID() };
  const { publicKey, privateKey } = await generateKeyPair(header.alg);
  const keysFile = join(scratchFolder(), 'issuer.jwks.json');
  await writeFile(keysFile, JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), ...header }] }));
  return {
    keysFile,
    sign(claims) {
      const now = Math.floor(Date.now() / 1000);
      return new SignJWT({ iat: now, exp: now + LIFETIME_S, ...claims }).setProtectedHeader(header).sign(privateKey);
    },
  };
}
