// YAML or JSON text as plain values that remember where they were written.
import { isAlias, isMap, isScalar, isSeq, LineCounter, type ParsedNode, parseDocument, type YAMLError } from 'yaml';
import { isMapping, quote } from './shapes.ts';

export type KeyPath = readonly PropertyKey[];

export interface Finding {
  readonly line: number;
  readonly column: number;
  /** Such as `routes[2].cost`; empty where the finding is about the text. */
  readonly key: string;
  readonly message: string;
}

export interface Document {
  /** Every scalar is a string or null, so that YAML's guesses (`1.000`, `007`, `off`) never change what was typed. */
  readonly value: unknown;
  readonly errors: Finding[];
  /** Places a message at a key or, if that is absent, at the nearest one above it. */
  at(path: KeyPath, message: string): Finding;
}

/** Counted with aliases expanded, since a few lines of them can stand for billions. */
const MAX_VALUES = 500_000;
const MAX_DEPTH = 32;

const SLASH_COMMENT = 'a comment starts with #, not with a slash';
const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  MULTIPLE_DOCS: 'a policy is one YAML document: remove the second ---',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation, and quote a value that holds ": "',
  RESOURCE_EXHAUSTION: 'the file is nested too deeply',
};

function describeSyntax({ code, message, pos }: YAMLError, source: string): string {
  const line = source.slice(source.lastIndexOf('\n', pos[0]) + 1).trimStart();
  if (line.startsWith('```')) return 'remove the Markdown fence around the policy';
  if (/^\/[/*]/.test(line)) return SLASH_COMMENT;
  return HINTS[code] ?? `not valid YAML: ${quote(message, 200).slice(1, -1)}`;
}

/** Text that YAML takes without complaint, and that cannot be what the author meant. */
const SLIPS = [
  [/\uFFFD/, 'is not valid UTF-8: save the file as UTF-8'],
  [/^[“”‘’„].*[“”‘’]$/, 'has curly quotes: use straight ones'],
  [/\$\{\w+[:}]/, 'names a variable, and admitd expands none: fill it in first'],
  [/^\/\/ /, SLASH_COMMENT],
] as const;

export function formatKey(path: KeyPath): string {
  const step = (key: PropertyKey): string =>
    typeof key === 'number' ? `[${key}]` : /^[\w$-]{1,64}$/.test(String(key)) ? `.${String(key)}` : `[${quote(key)}]`;
  return path.map(step).join('').replace(/^\./, '');
}

/** Text that is copied from a web page has no-break spaces, which YAML takes for letters. */
const withPlainSpaces = (text: string): string =>
  text
    .replace(/^\uFEFF+/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00A0', ' ');

export function readDocument(text: string): Document {
  const source = withPlainSpaces(text);
  const lineCounter = new LineCounter();
  const finding = (offset: number, path: KeyPath, message: string): Finding => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(line, 1), column: col, key: formatKey(path), message };
  };
  // The library's own check for repeated keys, and its look-up of anchors, take time that grows with the square.
  const parsed = parseDocument(source, {
    schema: 'failsafe',
    customTags: ['null'],
    uniqueKeys: false,
    prettyErrors: false,
    lineCounter,
  });
  // What follows the first syntax error is mostly its echo.
  const errors = parsed.errors.slice(0, 1).map((error) => finding(error.pos[0], [], describeSyntax(error, source)));

  const offsets = new WeakMap<object, Map<PropertyKey, number>>();
  const anchors = new Map<string, { value: unknown; weight: number }>();
  let values = 0;

  function convert(node: ParsedNode | null, path: KeyPath): unknown {
    if (node === null || values > MAX_VALUES) return null;
    const fail = (message: string): null => {
      errors.push(finding(node.range[0], path, message));
      return null;
    };
    const before = values;
    values += (isAlias(node) && anchors.get(node.source)?.weight) || 1;
    if (values > MAX_VALUES) return fail(`the policy has more than ${MAX_VALUES} values, with aliases expanded`);
    if (path.length > MAX_DEPTH) return fail(`is nested more than ${MAX_DEPTH} deep`);
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      return anchor
        ? anchor.value
        : fail(`no anchor ${quote(node.source)} comes before; quote a value that starts with *`);
    }
    if (node.tag?.startsWith('!'))
      return fail(`tags such as ${quote(node.tag)} are not read; quote a value that starts with !`);
    const value = isScalar(node) ? node.value : collect(node, path);
    const slip = typeof value === 'string' && SLIPS.find(([pattern]) => pattern.test(value));
    if (slip) fail(slip[1]);
    if (node.anchor) anchors.set(node.anchor, { value, weight: values - before });
    return value;
  }

  function collect(node: ParsedNode, path: KeyPath): unknown {
    const places = new Map<PropertyKey, number>();
    const members = new Map<string, unknown>();
    const merged: unknown[] = [];
    for (const pair of isMap(node) ? node.items : []) {
      const key = String(convert(pair.key, path));
      const offset = (pair.key ?? node).range[0];
      const value = convert(pair.value, [...path, key]);
      const first = places.get(key);
      if (key === '<<') merged.push(...[value].flat());
      else if (first === undefined) {
        places.set(key, offset);
        members.set(key, value);
      } else
        errors.push(
          finding(offset, [...path, key], `is given twice; the first is on line ${finding(first, [], '').line}`),
        );
    }
    for (const source of merged) {
      if (!isMapping(source)) errors.push(finding(node.range[0], path, '<< merges mappings only, as in <<: *defaults'));
      for (const [key, offset] of isMapping(source) ? (offsets.get(source) ?? []) : []) {
        if (places.has(key)) continue;
        places.set(key, offset);
        members.set(String(key), (source as Record<PropertyKey, unknown>)[key]);
      }
    }
    const value = isSeq(node)
      ? node.items.map((item, index) => {
          places.set(index, item.range[0]);
          return convert(item, [...path, index]);
        })
      : Object.fromEntries(members);
    offsets.set(value, places);
    return value;
  }

  const value = errors.length > 0 ? undefined : convert(parsed.contents, []);

  function at(path: KeyPath, message: string): Finding {
    let offset = parsed.contents?.range[0] ?? 0;
    let node: unknown = value;
    for (const key of path) {
      // One item may stand in place of a list.
      if (key === 0 && !Array.isArray(node)) continue;
      if (typeof node !== 'object' || node === null) break;
      offset = offsets.get(node)?.get(key) ?? offset;
      node = (node as Record<PropertyKey, unknown>)[key];
    }
    return finding(offset, path, message);
  }

  return { value: values > MAX_VALUES ? undefined : value, errors, at };
}
