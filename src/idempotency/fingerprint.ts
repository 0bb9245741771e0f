import { createHash, type Hash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MIMEType } from 'node:util';
import { canonicalJson, SLICE_BYTES, type Sliced } from './canonical-json.ts';

/** What makes two writes the same write, apart from the body. */
export interface Envelope {
  readonly method: string;
  readonly host: string;
  /** As sent, with the query. */
  readonly path: string;
  readonly contentType?: string;
}

interface Media {
  readonly name: string;
  readonly isJson: boolean;
  readonly boundary?: string;
}

/** Hashing is about this many times as fast as scanning. */
const HASH_SLICE_BYTES = 8 * SLICE_BYTES;
const PARTS_PER_SLICE = 1024;
const PLAIN_JSON: Media = { name: 'application/json', isJson: true };

function readMedia(contentType = ''): Media {
  if (contentType === PLAIN_JSON.name) return PLAIN_JSON;
  let type: MIMEType;
  try {
    type = new MIMEType(contentType);
  } catch {
    return { name: contentType, isJson: false };
  }
  const boundary = (type.type === 'multipart' && type.params.get('boundary')) || undefined;
  const parameters = [...type.params]
    .map(([name, value]) => `;${name}=${JSON.stringify(name === 'charset' ? value.toLowerCase() : value)}`)
    .filter((text) => text !== ';charset="utf-8"' && !(boundary && text.startsWith(';boundary=')))
    .sort();
  return { name: type.essence + parameters.join(''), isJson: /(^|\+)json$/.test(type.subtype), boundary };
}

function* hashBytes(hash: Hash, bytes: Buffer): Sliced<void> {
  for (let at = 0; at < bytes.length; at += HASH_SLICE_BYTES) {
    if (at > 0) yield;
    hash.update(bytes.subarray(at, at + HASH_SLICE_BYTES));
  }
}

/** Hashes what lies between the delimiters, each piece behind its length, so that no byte can change sides unseen. */
function* hashParts(hash: Hash, body: Buffer, boundary: string): Sliced<void> {
  const delimiter = Buffer.from(`\r\n--${boundary}`);
  const opening = delimiter.subarray(2);
  let at = body.subarray(0, opening.length).equals(opening) ? opening.length : 0;
  hash.update(at === 0 ? 'preamble' : 'opening');
  for (let parts = 1; at <= body.length; parts++) {
    const found = body.indexOf(delimiter, at);
    const end = found < 0 ? body.length : found;
    yield* hashBytes(hash.update(`${end - at}:`), body.subarray(at, end));
    at = end + delimiter.length;
    if (parts % PARTS_PER_SLICE === 0) yield;
  }
}

function* digest({ method, host, path, contentType }: Envelope, body: Buffer): Sliced<string> {
  const media = readMedia(contentType);
  const json = media.isJson ? yield* canonicalJson(body) : undefined;
  const form = json ? 'json' : media.boundary ? 'parts' : 'bytes';
  const hash = createHash('sha256').update(JSON.stringify([method, host, path, media.name, form]));
  yield* media.boundary && !json ? hashParts(hash, body, media.boundary) : hashBytes(hash, json ?? body);
  return hash.digest('base64url');
}

/**
 * A digest that a retry shares with its first attempt, although a client may write its JSON members in another order
 * or choose a new multipart boundary. A large body is worked through in slices, between other requests.
 */
export async function fingerprint(envelope: Envelope, body: Buffer): Promise<string> {
  const work = digest(envelope, body);
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    await nextTurn();
  }
}
