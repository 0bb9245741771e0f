// The zod building blocks that accept what people type and say what to write instead.
import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { spellOut } from '../protocol/display.ts';

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A value as it stands in a message: short, on one line, and with no control character. */
export function quote(value: unknown, maxLength = 60): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'object' && value !== null) return 'a mapping';
  const text = String(value);
  return JSON.stringify(text.length > maxLength ? `${text.slice(0, maxLength)}...` : text).replace(
    /[\p{Cc}\p{Cf}]/gu,
    spellOut,
  );
}

const bare = (word: string): string => word.toLowerCase().replace(/[-_\s]/g, '');

/** Ends a message with the known word nearest to `word`, or else with the choices. */
export function suggest(word: string, known: readonly string[]): string {
  const typed = bare(word.slice(0, 64));
  const gap = (choice: string): number =>
    typed.length > 2 && (bare(choice).includes(typed) || typed.includes(bare(choice)))
      ? Math.min(2, distance(typed, bare(choice)))
      : distance(typed, bare(choice));
  const nearest = known.reduce((best, choice) => (gap(choice) < gap(best) ? choice : best), known[0] ?? '');
  if (nearest !== '' && gap(nearest) <= Math.min(2, typed.length - 1)) return `did you mean ${quote(nearest)}?`;
  return known.length === 0 ? 'there are none' : `choose from ${known.slice(0, 20).join(', ')}`;
}

/** The message for a value that is absent or of the wrong kind. */
export const expecting =
  (what: string) =>
  ({ input }: { input?: unknown }): string =>
    input === undefined || input === null
      ? `${input === null ? 'has no value' : 'is required'}: give ${what}`
      : `expected ${what}, not ${quote(input)}`;

export const IN_BRACKETS = 'write the list in brackets, as [a, b]';

function unknownKey(key: string, value: unknown, known: readonly string[]): string {
  if (/^\d{3}\b/.test(key)) return `a comma inside { } ends the number before ${quote(key)}; write 10_000, not 10,000`;
  if (/^\w+[:=]\S/.test(key)) return `unknown key ${quote(key)}; put a colon and a space between a key and its value`;
  const unknown = `unknown key ${quote(key)}; ${suggest(key, known)}`;
  // In `{ methods: GET, POST }` the comma ends the value, and POST is a key with none.
  return value === null ? `${unknown} (or, if it belongs to a list, ${IN_BRACKETS})` : unknown;
}

/** An object with no other keys. Its `unrecognized_keys` issue has one line of message for each key. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape) {
  const known = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => unknownKey(key, issue.input?.[key], known)).join('\n')
        : expecting(`a mapping with the keys ${known.join(', ')}`)(issue),
  });
}

/** The arrays whose one item may stand alone, so that the JSON Schema can say so. */
export const LISTS = new WeakSet<object>();

/** A list, or its one item. Its length is checked first, so that a huge one is refused without being read. */
export function list<Item extends z.ZodType>(item: Item, most: number, least = 1) {
  const array = z.array(item, { error: expecting('a list') }).min(least, 'is empty: give at least one item');
  LISTS.add(array);
  return z.preprocess((value, context) => {
    if (typeof value === 'string' && value.includes(',') && !item.safeParse(value).success) {
      const parts = value.split(',');
      if (parts.length <= most && parts.every((part) => item.safeParse(part).success)) {
        context.addIssue(`${quote(value)} is read as one item; ${IN_BRACKETS}`);
      }
    }
    if (!Array.isArray(value)) return value === undefined || value === null ? value : [value];
    if (value.length > most) context.addIssue(`has ${value.length} items; the limit is ${most}`);
    return value;
  }, array);
}

/** What a reader returns in place of a value. */
export class Mistake {
  readonly message: string;
  constructor(message: string) {
    this.message = message;
  }
}

/** A string or number, turned into a value by `read`. */
export function scalar<Value>(what: string, read: (text: string) => Value | Mistake, maxLength = 256) {
  return z.union([z.string(), z.number()], { error: expecting(what) }).transform((input, context): Value => {
    const typed = String(input).trim();
    if (typed.length > maxLength) context.addIssue(`has ${typed.length} characters; the limit is ${maxLength}`);
    else if (typed === '') context.addIssue(`is empty: give ${what}`);
    else {
      const value = read(typed);
      if (!(value instanceof Mistake)) return value;
      context.addIssue(`${quote(input)} ${value.message}`);
    }
    return z.NEVER;
  });
}

export const text = (what: string, maxLength?: number) => scalar(what, (typed) => typed, maxLength);

export const matching = (what: string, pattern: RegExp, maxLength?: number) =>
  scalar(what, (typed) => (pattern.test(typed) ? typed : new Mistake(`is not ${what}`)), maxLength);

/** One of some words, in any letter case. */
export function oneOf<const Word extends string>(words: readonly Word[], aliases: Record<string, Word> = {}) {
  const meanings = new Map(Object.entries(aliases));
  const error = (issue: { input?: unknown }): string =>
    typeof issue.input === 'string'
      ? `unknown value ${quote(issue.input)}; ${suggest(issue.input, words)}`
      : expecting(`one of ${words.join(', ')}`)(issue);
  return z.preprocess(
    (value) => {
      const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
      return meanings.get(String(word)) ?? word;
    },
    z.enum(words, { error }),
  );
}

export const nameSchema = matching('a name of letters, digits, ".", "_" and "-"', /^[\w.-]+$/, 64);

/** A mapping whose keys the author chooses. */
export function keyed<Key extends z.ZodType<string>, Value extends z.ZodType>(key: Key, value: Value, most: number) {
  const record = z.record(z.string(), value, { error: expecting('a mapping from names to their settings') });
  return z.preprocess((input, context) => {
    const names = isMapping(input) ? Object.keys(input) : [];
    if (names.length > most) context.addIssue(`has ${names.length} entries; the limit is ${most}`);
    for (const name of names.length > most ? [] : names) {
      // zod would drop this one key in silence.
      const message = name === '__proto__' ? 'is a reserved name' : key.safeParse(name).error?.issues[0]?.message;
      if (message) context.addIssue({ code: 'custom', path: [name], message });
    }
    return input;
  }, record);
}

/** The schemas that may be null, so that the JSON Schema can say so. */
export const SECTIONS = new WeakSet<object>();

/** A section that may be left out, or left empty. */
export function section<Schema extends z.ZodType>(schema: Schema, empty: [] | Record<string, never>) {
  const filled = z.preprocess((value) => value ?? empty, schema);
  SECTIONS.add(filled);
  return filled.prefault(empty);
}

/** The mappings that one key's value may stand for, with that key. */
export const SHORTHANDS = new WeakMap<object, string>();

/** A mapping, or only the value of its `key`. */
export function shorthand<Schema extends z.ZodObject>(key: string, schema: Schema) {
  SHORTHANDS.set(schema, key);
  return z.preprocess((value) => (typeof value === 'object' ? (value ?? {}) : { [key]: value }), schema);
}

/** Where checks that look past one value put what they find. */
export interface Report {
  error(path: readonly PropertyKey[], message: string): void;
  warn(path: readonly PropertyKey[], message: string): void;
  lineOf(path: readonly PropertyKey[]): number;
}
