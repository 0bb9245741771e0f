import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { SITE } from '../rigs/policy.ts';

/** A token like admitd's, with its scope in claims that the peers can test cheaply, and the file of its public key. */
export async function issuePeerToken(): Promise<{ token: string; jwksFile: string }> {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const header = { alg: 'ES256', kid: 'bench' };
  const jwksFile = join(scratchFolder(), 'jwks.json');
  writeFileSync(jwksFile, JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), ...header }] }));
  const token = await new SignJWT({ contract: 'contract-1', methods: ['GET', 'HEAD'], prefix: '/docs/' })
    .setProtectedHeader(header)
    .setIssuer(SITE)
    .setAudience(SITE)
    .setSubject('acme/crawler#task-1')
    .setIssuedAt()
    .setExpirationTime('1h')
    .sign(privateKey);
  return { token, jwksFile };
}
