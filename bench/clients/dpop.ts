import { generateKeyPairSync, hash, randomUUID, sign } from 'node:crypto';
import { SITE } from '../rigs/policy.ts';

const encode = (value: object): string => Buffer.from(JSON.stringify(value)).toString('base64url');

/** Makes DPoP proofs with one key. It signs in place: jose's thread pool would take the core that admitd is on. */
export function createProver(): (method: string, path: string, token?: string) => string {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const header = encode({ typ: 'dpop+jwt', alg: 'ES256', jwk: publicKey.export({ format: 'jwk' }) });
  return (method, path, token) => {
    const claims = {
      jti: randomUUID(),
      htm: method,
      htu: SITE + path.split('?')[0],
      iat: Math.floor(Date.now() / 1000),
      ath: token && hash('sha256', token, 'base64url'),
    };
    const signed = `${header}.${encode(claims)}`;
    const signature = sign('sha256', Buffer.from(signed), { key: privateKey, dsaEncoding: 'ieee-p1363' });
    return `${signed}.${signature.toString('base64url')}`;
  };
}
