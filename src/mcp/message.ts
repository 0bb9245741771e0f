// Reads the one JSON-RPC message in an MCP request's body, and refuses any that an origin could read another way.
import { isUtf8 } from 'node:buffer';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import { stringAt, walkJson } from './walk-json.ts';

export interface Message {
  /** Absent in a client's response to the server. */
  readonly method?: string;
  /** What the method acts on: a tool's or a prompt's name, or a resource's URI. */
  readonly name?: string;
}

const MAX_NAME_LENGTH = 2048;
const BYTE_ORDER_MARK = Buffer.from('\ufeff');
/** The members that decide, in the message and in its `params`. */
const DECIDING = [[], ['method', 'params'], ['name', 'uri']];

const ambiguous = (detail: string): Refusal => refuse('request_ambiguous', detail);
const invalid = (detail: string): Refusal => refuse('request_invalid', detail);

/** Go's decoder matches names in any letter case, and C's end them at a NUL. */
const fold = (name: string): string => (name.split('\0', 1)[0] ?? '').toUpperCase().toLowerCase();

/** Parsers differ on which of two members with one name they keep, so a deciding one must stand once, as it is spelt. */
export async function readMessage(body: Buffer): Promise<Message | Refusal> {
  if (!isUtf8(body)) return ambiguous('The body is not UTF-8.');
  const json = body.subarray(0, 3).equals(BYTE_ORDER_MARK) ? body.subarray(3) : body;
  const valuesAt = new Map<string, number>();
  let twin: string | undefined;
  let isInParams = false;
  let isResponse = false;
  const opening = await walkJson(json, (depth, nameAt, valueAt) => {
    if (depth > (isInParams ? 2 : 1)) return;
    const name = stringAt(json, nameAt) as string;
    if (depth === 1) {
      isInParams = name === 'params';
      isResponse ||= name === 'result' || name === 'error';
    }
    const folded = fold(name);
    if (!DECIDING[depth]?.includes(folded)) return;
    if (name !== folded || valuesAt.has(name)) twin ??= folded;
    valuesAt.set(folded, valueAt);
  });
  if (opening === undefined) return invalid('The body is not JSON.');
  if (opening === '[') return ambiguous('The body is a batch. Send each message in a request of its own.');
  if (opening !== '{') return invalid('The body is not a JSON-RPC message.');
  if (twin) return ambiguous(`The member "${twin}" is repeated, or is spelt another way.`);

  const nameIn = (member: string): string | undefined => {
    const at = valuesAt.get(member);
    const text = at === undefined ? undefined : stringAt(json, at);
    return text !== undefined && text.length <= MAX_NAME_LENGTH ? text : undefined;
  };
  if (!valuesAt.has('method')) return isResponse ? {} : invalid('The message has no method.');
  const method = nameIn('method');
  if (method === undefined) return invalid('The method is not a name.');
  const name = nameIn(method.startsWith('resources/') ? 'uri' : 'name');
  if (name !== undefined) return { method, name };
  return method === 'tools/call' ? invalid('A tools/call must name its tool in params.name.') : { method };
}
