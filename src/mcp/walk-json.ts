// JSON.parse cannot pause, and takes a third of a second over 4 MiB of brackets. This accepts the same texts, builds
// nothing, and lets other requests be decided meanwhile.
import { setImmediate as nextTurn } from 'node:timers/promises';

/** Is told of each member: how many objects and arrays are around it, and where its name and its value start. */
export type Visitor = (depth: number, nameAt: number, valueAt: number) => void;

const SLICE_BYTES = 32 * 1024;
/** Stands for a position once the text has proved malformed. No byte is there, so every later step gives it again. */
const MALFORMED = 2 ** 30 - 1;

const [QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, LETTER_U] = Buffer.from('"\\,:-+.0u');
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('{}[]');
const WORDS = ['true', 'false', 'null'].map((word) => Buffer.from(word));

const [SPACE, DIGIT, HEX, EXPONENT, ESCAPABLE, PLAIN] = [1, 2, 4, 8, 16, 32];
const KINDS = Uint8Array.from({ length: 256 }, (_, byte) =>
  [/[ \t\r\n]/, /\d/, /[\da-f]/i, /e/i, /["\\/bfnrt]/, /[ !#-[\]-\xff]/].reduce(
    (kinds, pattern, bit) => (pattern.test(String.fromCharCode(byte)) ? kinds | (1 << bit) : kinds),
    0,
  ),
);

const is = (json: Buffer, at: number, kind: number): boolean => ((KINDS[json[at] ?? 0] as number) & kind) !== 0;

function skip(json: Buffer, at: number, kind: number): number {
  while (is(json, at, kind)) at++;
  return at;
}

function stringEnd(json: Buffer, at: number): number {
  if (json[at] !== QUOTE) return MALFORMED;
  for (at = skip(json, at + 1, PLAIN); json[at] === BACKSLASH; at = skip(json, at + 2, PLAIN)) {
    if (is(json, at + 1, ESCAPABLE)) continue;
    if (json[at + 1] !== LETTER_U || skip(json, at + 2, HEX) < at + 6) return MALFORMED;
  }
  return json[at] === QUOTE ? at + 1 : MALFORMED;
}

const digitsEnd = (json: Buffer, at: number): number => (is(json, at, DIGIT) ? skip(json, at, DIGIT) : MALFORMED);

function numberEnd(json: Buffer, at: number): number {
  if (json[at] === MINUS) at++;
  at = json[at] === ZERO ? at + 1 : digitsEnd(json, at);
  if (json[at] === POINT) at = digitsEnd(json, at + 1);
  if (!is(json, at, EXPONENT)) return at;
  return digitsEnd(json, json[at + 1] === PLUS || json[at + 1] === MINUS ? at + 2 : at + 1);
}

function scalarEnd(json: Buffer, at: number): number {
  if (json[at] === QUOTE) return stringEnd(json, at);
  if (json[at] === MINUS || is(json, at, DIGIT)) return numberEnd(json, at);
  const word = WORDS.find((each) => each.every((byte, offset) => json[at + offset] === byte));
  return word ? at + word.length : MALFORMED;
}

/** Passes what comes before a value in an array or an object: white space, and in an object the name. */
function valueStart(json: Buffer, at: number, closers: number[], visit: Visitor): number {
  const nameAt = skip(json, at, SPACE);
  if (closers[closers.length - 1] !== CLOSE_OBJECT) return nameAt;
  const colonAt = skip(json, stringEnd(json, nameAt), SPACE);
  if (json[colonAt] !== COLON) return MALFORMED;
  const valueAt = skip(json, colonAt + 1, SPACE);
  visit(closers.length, nameAt, valueAt);
  return valueAt;
}

/** From the start of a value to that of the next, in the order of the text, or to the end of the outermost. */
function step(json: Buffer, at: number, closers: number[], visit: Visitor): number {
  if (json[at] === OPEN_OBJECT || json[at] === OPEN_ARRAY) {
    const closer = (json[at] === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY) as number;
    closers.push(closer);
    at = skip(json, at + 1, SPACE);
    if (json[at] !== closer) return valueStart(json, at, closers, visit);
  } else at = skip(json, scalarEnd(json, at), SPACE);
  for (; closers.length > 0 && json[at] === closers[closers.length - 1]; closers.pop()) at = skip(json, at + 1, SPACE);
  if (closers.length === 0) return at;
  return json[at] === COMMA ? valueStart(json, at + 1, closers, visit) : MALFORMED;
}

/** The string that starts at `at`, if one does. */
export function stringAt(json: Buffer, at: number): string | undefined {
  const end = stringEnd(json, at);
  return end === MALFORMED ? undefined : JSON.parse(json.toString('utf8', at, end));
}

/** If the UTF-8 text is JSON, resolves to the first character of its value. */
export async function walkJson(json: Buffer, visit: Visitor): Promise<string | undefined> {
  const closers: number[] = [];
  const start = skip(json, 0, SPACE);
  let at = step(json, start, closers, visit);
  for (let pauseAt = SLICE_BYTES; closers.length > 0 && at !== MALFORMED; at = step(json, at, closers, visit)) {
    if (at < pauseAt) continue;
    pauseAt = at + SLICE_BYTES;
    await nextTurn();
  }
  return closers.length === 0 && at === json.length ? json.toString('latin1', start, start + 1) : undefined;
}
