import { hkdfSync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import {
  CompactSign,
  type CryptoKey,
  compactVerify,
  errors,
  importJWK,
  type JSONWebKeySet,
  type JWK,
  type JWTPayload,
  type JWTVerifyOptions,
  jwtVerify,
  SignJWT,
} from 'jose';
import type { Logger } from 'pino';
import { type KeyFile, readKeyFile, SIGNING_ALGORITHM, type StoredKey } from './key-file.ts';

/** Reading the file again sees every way of changing it, a Secret's symlink swap and a network mount included. */
const POLL_MS = 500;

export interface SigningKeys {
  /** The public keys. */
  jwks(): JSONWebKeySet;
  /** One secret per key, for one purpose. Sign with the first and accept any: then a rotation fails nothing. */
  secrets(purpose: string): Buffer[];
  sign(type: string, claims: JWTPayload): Promise<string>;
  /** Throws jose's errors. */
  verify<Claims>(jwt: string, options: JWTVerifyOptions): Promise<Claims>;
  /** Calls back when a key has left the file, so that what it signed can be forgotten. */
  onWithdrawal(listener: () => void): void;
  close(): void;
}

interface Ring {
  readonly content: KeyFile;
  /** The active key first. */
  readonly stored: readonly StoredKey[];
  readonly signer: { readonly kid: string; readonly key: CryptoKey };
  readonly verifiers: ReadonlyMap<string | undefined, CryptoKey>;
  readonly secrets: Map<string, Buffer[]>;
}

const publicPart = ({ kid, kty, n, e }: StoredKey): JWK => ({ kid, kty, alg: SIGNING_ALGORITHM, use: 'sig', n, e });

/** Tries the pair, so that a damaged key is found when it is loaded and not when its turn comes. */
async function importPair(stored: StoredKey, file: string): Promise<{ signs: CryptoKey; verifies: CryptoKey }> {
  try {
    const signs = (await importJWK(stored, SIGNING_ALGORITHM)) as CryptoKey;
    const verifies = (await importJWK(publicPart(stored), SIGNING_ALGORITHM)) as CryptoKey;
    const trial = new CompactSign(new Uint8Array(1)).setProtectedHeader({ alg: SIGNING_ALGORITHM });
    await compactVerify(await trial.sign(signs), verifies);
    return { signs, verifies };
  } catch (error) {
    throw new Error(`the signing key ${stored.kid} in ${file} is damaged: ${(error as Error).message}`);
  }
}

async function importRing(content: KeyFile, file: string): Promise<Ring> {
  const stored = content.keys.toSorted((a, b) => Number(b.status === 'active') - Number(a.status === 'active'));
  const pairs = await Promise.all(stored.map(async (key) => ({ kid: key.kid, ...(await importPair(key, file)) })));
  const active = pairs[0] as (typeof pairs)[number];
  return {
    content,
    stored,
    signer: { kid: active.kid, key: active.signs },
    verifiers: new Map(pairs.map(({ kid, verifies }) => [kid, verifies])),
    secrets: new Map(),
  };
}

const derive = (key: StoredKey, purpose: string): Buffer =>
  Buffer.from(hkdfSync('sha256', Buffer.from(key.d, 'base64url'), 'admitd', purpose, 32));

/** Throws if the file is unusable now. If it becomes so later, the last good keys stay in force. */
export async function loadSigningKeys(file: string, log: Logger): Promise<SigningKeys> {
  let ring = await importRing(await readKeyFile(file), file);
  let closed = false;
  const listeners: (() => void)[] = [];

  async function follow(): Promise<void> {
    let reported: string | undefined;
    while (await sleep(POLL_MS, true, { ref: false }).then(() => !closed)) {
      try {
        const content = await readKeyFile(file);
        if (!isDeepStrictEqual(content, ring.content)) {
          const before = ring.stored;
          ring = await importRing(content, file);
          if (before.some(({ kid }) => !ring.verifiers.has(kid))) for (const listener of listeners) listener();
          log.info({ active: ring.signer.kid, keys: ring.stored.length }, 'signing keys reloaded');
        }
        reported = undefined;
      } catch (error) {
        const { message } = error as Error;
        if (message !== reported) log.error({ cause: message }, 'keeping the last good signing keys');
        reported = message;
      }
    }
  }
  void follow();

  function verifierOf({ kid }: { kid?: string }): CryptoKey {
    const key = ring.verifiers.get(kid);
    if (!key) throw new errors.JWKSNoMatchingKey();
    return key;
  }

  return {
    jwks: () => ({ keys: ring.stored.map(publicPart) }),
    secrets(purpose) {
      const secrets = ring.secrets.get(purpose) ?? ring.stored.map((key) => derive(key, purpose));
      ring.secrets.set(purpose, secrets);
      return secrets;
    },
    sign(typ, claims) {
      const { kid, key } = ring.signer;
      // `kid` comes first, which is what makes every JWT start with TOKEN_PREFIX.
      return new SignJWT(claims).setProtectedHeader({ kid, alg: SIGNING_ALGORITHM, typ }).sign(key);
    },
    async verify<Claims>(jwt: string, options: JWTVerifyOptions): Promise<Claims> {
      const checks = { ...options, algorithms: [SIGNING_ALGORITHM], requiredClaims: ['exp'] };
      return (await jwtVerify<Claims>(jwt, verifierOf, checks)).payload;
    },
    onWithdrawal(listener) {
      listeners.push(listener);
    },
    close() {
      closed = true;
    },
  };
}
