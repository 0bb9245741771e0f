// A throwaway certificate authority.
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

const generateKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const validity = () => ({ notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) });

/** Certificates and keys are PEM text. */
export async function createAuthority() {
  const keys = await generateKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=Test authority',
    keys,
    signingAlgorithm: ALGORITHM,
    ...validity(),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });

  async function issue(names: x509.JsonGeneralNames) {
    const { publicKey, privateKey } = await generateKeys();
    const leaf = await x509.X509CertificateGenerator.create({
      subject: 'O=Test',
      issuer: root.subject,
      publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      ...validity(),
      extensions: [new x509.SubjectAlternativeNameExtension(names)],
    });
    const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }) as string;
    return { cert: `${leaf.toString('pem')}\n`, key };
  }

  return {
    ca: `${root.toString('pem')}\n`,
    /** For a server on loopback. */
    server: () =>
      issue([
        { type: 'ip', value: '127.0.0.1' },
        { type: 'dns', value: 'localhost' },
      ]),
    client: (spiffeId: string) => issue([{ type: 'url', value: spiffeId }]),
  };
}
