// Reads the one JSON-RPC message in an MCP request's body, and refuses any that an origin could read another way.
import { isUtf8 } from 'node:buffer';
import { isMapping } from '../policy/shapes.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';

export interface Message {
  /** Absent in a client's response to the server. */
  readonly method?: string;
  /** What the method acts on: a tool's or a prompt's name, or a resource's URI. */
  readonly name?: string;
}

const MAX_NAME_LENGTH = 2048;
const [QUOTE, BACKSLASH, COLON, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\:{}');

const ambiguous = (detail: string): Refusal => refuse('request_ambiguous', detail);
const invalid = (detail: string): Refusal => refuse('request_invalid', detail);

/** Go's decoder matches names in any letter case, and C's end them at a NUL. */
const fold = (name: string): string => (name.split('\0', 1)[0] ?? '').toUpperCase().toLowerCase();

function closingQuote(json: Buffer, open: number): number {
  let at = open + 1;
  while (json[at] !== QUOTE) at += json[at] === BACKSLASH ? 2 : 1;
  return at;
}

/**
 * JSON.parse keeps the last of two members with one name, and other parsers keep the first. So this walks the text, which
 * is known to be JSON, for a deciding member that is repeated or misspelt in the message or in an object just inside it.
 */
function findTwin(json: Buffer): string | undefined {
  const deciding = [[], ['method', 'params'], ['name', 'uri']];
  const seen = [new Set<string>(), new Set<string>(), new Set<string>()];
  let [depth, start, end] = [0, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      start = at;
      at = end = closingQuote(json, at);
    } else if (byte === OPEN_OBJECT) seen[++depth]?.clear();
    else if (byte === CLOSE_OBJECT) depth--;
    else if (byte === COLON && depth <= 2) {
      const name = JSON.parse(json.toString('utf8', start, end + 1)) as string;
      const folded = fold(name);
      if (!deciding[depth]?.includes(folded)) continue;
      if (name !== folded || seen[depth]?.has(name)) return folded;
      seen[depth]?.add(name);
    }
  }
  return undefined;
}

export function readMessage(body: Buffer): Message | Refusal {
  if (!isUtf8(body)) return ambiguous('The body is not UTF-8.');
  let message: unknown;
  try {
    message = JSON.parse(body.toString().replace(/^\ufeff/, ''));
  } catch {
    return invalid('The body is not JSON.');
  }
  if (Array.isArray(message)) return ambiguous('The body is a batch. Send each message in a request of its own.');
  if (!isMapping(message)) return invalid('The body is not a JSON-RPC message.');
  const twin = findTwin(body);
  if (twin) return ambiguous(`The member "${twin}" is repeated, or is spelt another way.`);

  const { method, params } = message;
  if (method === undefined)
    return 'result' in message || 'error' in message ? {} : invalid('The message has no method.');
  if (typeof method !== 'string' || method.length > MAX_NAME_LENGTH) return invalid('The method is not a name.');
  const name = isMapping(params) ? params[method.startsWith('resources/') ? 'uri' : 'name'] : undefined;
  if (typeof name === 'string' && name.length <= MAX_NAME_LENGTH) return { method, name };
  return method === 'tools/call' ? invalid('A tools/call must name its tool in params.name.') : { method };
}
