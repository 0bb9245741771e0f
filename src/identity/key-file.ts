// The file of signing keys, and the steps of a rotation.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { chown, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { z } from 'zod';

/**
 * With jose it verifies in about half the time of ES256 or EdDSA, and verifying is what the request path does. It is
 * also the algorithm that RFC 9068 obliges every party to support, and it gives each token exactly one signature.
 */
export const SIGNING_ALGORITHM = 'RS256';

const keySchema = z.looseObject({
  // TOKEN_PREFIX rests on this beginning.
  kid: z.string().regex(/^admitd-[\w-]+$/, 'must start with "admitd-"'),
  kty: z.literal('RSA'),
  n: z.base64url().min(342, 'must have at least 2048 bits'),
  e: z.base64url(),
  d: z.base64url('is missing: these are not the private keys'),
  /** Every key verifies and only the active one signs, so replicas know the next key long before it is used. */
  status: z.enum(['active', 'next', 'previous']),
  /** When the key got that status. */
  since: z.iso.datetime(),
});

const fileSchema = z.object({
  keys: z
    .array(keySchema)
    .refine((keys) => keys.filter((key) => key.status === 'active').length === 1, 'exactly one must be active')
    .refine((keys) => new Set(keys.map((key) => key.kid)).size === keys.length, 'two have the same kid'),
});

export type StoredKey = z.infer<typeof keySchema>;
export type KeyFile = z.infer<typeof fileSchema>;

function generateKey(status: StoredKey['status'], since: string): StoredKey {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return keySchema.parse({
    ...privateKey.export({ format: 'jwk' }),
    kid: `admitd-${randomBytes(5).toString('hex')}`,
    alg: SIGNING_ALGORITHM,
    use: 'sig',
    status,
    since,
  });
}

/** The content of a new key file, to be written as JSON. */
export function generateSigningKeys(): KeyFile {
  const since = new Date().toISOString();
  return { keys: [generateKey('active', since), generateKey('next', since)] };
}

/** Replicas that hold the file from before this step and from after it accept each other's tokens. */
export function rotateSigningKeys({ keys }: KeyFile): KeyFile {
  const since = new Date().toISOString();
  const next = keys.find((key) => key.status === 'next');
  // A key that no replica knows yet must not sign, so a file without a next key only gains one.
  if (!next) return { keys: [...keys, generateKey('next', since)] };
  const others = keys
    .filter((key) => key !== next)
    .map((key): StoredKey => (key.status === 'active' ? { ...key, status: 'previous', since } : key));
  return { keys: [{ ...next, status: 'active', since }, generateKey('next', since), ...others] };
}

export async function readKeyFile(file: string): Promise<KeyFile> {
  const bytes = await readFile(file).catch((error: Error) => {
    throw new Error(`cannot read the signing keys in ${file} (${error.message}); "admitd keys generate" makes them`);
  });
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    // The parser's own message quotes the text, which is secret.
    throw new Error(`${file} is not a file of signing keys: it is not JSON`);
  }
  const parsed = fileSchema.safeParse(json);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, 3).map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
  throw new Error(`${file} is not a file of signing keys: ${faults.join('; ')}`);
}

/** Never overwrites. */
export async function createKeyFile(file: string, content: KeyFile): Promise<void> {
  try {
    await writeFile(file, `${JSON.stringify(content, null, 2)}\n`, { flag: 'wx', mode: 0o600, flush: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    throw new Error(`${file} exists already; "admitd keys rotate" changes its keys without failing a request`);
  }
}

/** In one step, so that neither a replica nor a crash meets half a file. */
export async function replaceKeyFile(file: string, content: KeyFile): Promise<void> {
  const old = await stat(file).catch(() => undefined);
  if (!old) return createKeyFile(file, content);
  const target = await realpath(file);
  const draft = `${target}.${randomBytes(4).toString('hex')}`;
  try {
    await createKeyFile(draft, content);
    // After a rotation by root, the service's own user must still be able to read the file.
    if (old.uid !== (await stat(draft)).uid) await chown(draft, old.uid, old.gid);
    await rename(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}
