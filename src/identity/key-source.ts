// Reads an issuer's public keys, once, from wherever the policy says they are.
import { readFile } from 'node:fs/promises';
import { rootCertificates } from 'node:tls';
import type { JSONWebKeySet, JWK } from 'jose';
import { Agent, request } from 'undici';
import { z } from 'zod';
import type { KeySource } from '../policy/model.ts';

const FETCH_TIMEOUT_MS = 3000;
const MAX_DOCUMENT_BYTES = 1024 * 1024;
const DISCOVERY_PATH = '/.well-known/openid-configuration';

type RemoteSource = Extract<KeySource, { url: string }>;

/** A local file is missing or wrong. Unlike an issuer's outage, that does not mend itself. */
export class KeyFileError extends Error {}

const jwksSchema = z.object({ keys: z.array(z.record(z.string(), z.unknown())) });
const metadataSchema = z.object({ issuer: z.string(), jwks_uri: z.url({ protocol: /^https?$/ }) });

const withoutSlash = (url: string): string => url.replace(/\/$/, '');

function parseJson<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

function parseKeys(text: string, where: string, Fault: new (message: string) => Error): JSONWebKeySet {
  const keys = parseJson(jwksSchema, text)?.keys as JWK[] | undefined;
  if (!keys) throw new Fault(`${where} is not a JWKS: expected JSON of the form {"keys": [...]}`);
  if (keys.some((key) => 'd' in key || 'k' in key)) {
    throw new Fault(`${where} holds a private or shared key: give the issuer's public keys only`);
  }
  // A SPIFFE bundle marks its JWT keys in its own way. Its X.509 roots keep their mark, so jose passes over them.
  return { keys: keys.map((key) => (key.use === 'jwt-svid' ? { ...key, use: 'sig' } : key)) };
}

async function readText(file: string): Promise<string> {
  try {
    // This also drops a byte order mark.
    return (await readFile(file, 'utf8')).trim();
  } catch (error) {
    throw new KeyFileError(`cannot read ${file}: ${(error as Error).message}`);
  }
}

/** Follows no redirect. The CA and the token are read each time, because Kubernetes rotates both. */
async function fetchText(url: string, source: RemoteSource, signal: AbortSignal): Promise<string> {
  const isOwnOrigin = new URL(url).origin === new URL(source.url).origin;
  const token = isOwnOrigin && source.tokenFile ? await readText(source.tokenFile) : undefined;
  const ca = source.caFile ? [await readText(source.caFile), ...(isOwnOrigin ? [] : rootCertificates)] : undefined;
  const dispatcher = new Agent({ connect: { ca, timeout: FETCH_TIMEOUT_MS }, maxResponseSize: MAX_DOCUMENT_BYTES });
  try {
    const headers = {
      accept: 'application/json, application/jwk-set+json',
      'user-agent': 'admitd',
      authorization: token && `Bearer ${token}`,
    };
    const { statusCode, body } = await request(url, { dispatcher, headers, signal });
    const text = await body.text();
    if (statusCode !== 200) throw new Error(`status ${statusCode}`);
    return text;
  } catch (error) {
    throw new Error(`cannot fetch ${url}: ${(error as Error).message || (error as NodeJS.ErrnoException).code}`);
  } finally {
    await dispatcher.destroy();
  }
}

async function discoverKeysUrl(source: RemoteSource, issuer: string, signal: AbortSignal): Promise<string> {
  const url = source.url.endsWith(DISCOVERY_PATH) ? source.url : withoutSlash(source.url) + DISCOVERY_PATH;
  const metadata = parseJson(metadataSchema, await fetchText(url, source, signal));
  if (!metadata) throw new Error(`${url} is not OpenID metadata: expected JSON with "issuer" and "jwks_uri"`);
  if (metadata.issuer !== issuer) throw new Error(`${url} is for the issuer "${metadata.issuer}", not "${issuer}"`);
  const [from, to] = [new URL(url), new URL(metadata.jwks_uri)];
  if (to.protocol === 'http:' && (from.protocol !== 'http:' || to.hostname !== from.hostname)) {
    throw new Error(`${url} names keys that are not served over HTTPS: ${to}`);
  }
  return to.href;
}

/** `issuer` is the one that discovered metadata must name. */
export async function readKeys(source: KeySource, issuer: string, closed: AbortSignal): Promise<JSONWebKeySet> {
  if ('file' in source) return parseKeys(await readText(source.file), source.file, KeyFileError);
  const deadline = new AbortController();
  const abort = (): void => deadline.abort(new Error(`no answer in ${FETCH_TIMEOUT_MS} ms`));
  const timer = setTimeout(abort, FETCH_TIMEOUT_MS);
  closed.addEventListener('abort', abort);
  try {
    const url = source.discover ? await discoverKeysUrl(source, issuer, deadline.signal) : source.url;
    return parseKeys(await fetchText(url, source, deadline.signal), url, Error);
  } finally {
    clearTimeout(timer);
    closed.removeEventListener('abort', abort);
  }
}
