// Origins disagree about what a path means: some ignore case, `;params` or a doubled slash, and some decode twice.
// So a pattern matches a path *surely* when it does letter for letter (`matchesPath`), and *possibly* when it does
// after `foldSegment`. What allows needs a sure match; what restricts needs only a possible one.
import { unescape as decodeLeniently } from 'node:querystring';
import { Mistake } from './shapes.ts';

const MAX_PATH_LENGTH = 8192;
const MAX_SEGMENTS = 128;
export const MAX_PATTERN_LENGTH = 512;
const MAX_WILDCARDS = 8;
const MAX_DECODINGS = 3;

const PLAIN_PATH = new RegExp(String.raw`^(?:/(?!\.\.?(?:/|$))[\w.~!$&'()*+,=:@-]*){1,${MAX_SEGMENTS}}$`);
const ESCAPE = /%[0-9a-f]{2}/i;
const OVERLONG_UTF8 = /%c[01]%[0-9ab]|%e0%[89]|%f0%8/i;
const DOT_SEGMENT = /(?:^|[/\\])\s*\.\s*(?:\.\s*)?(?:$|[/\\;?#])/;
const NOT_FOLDED = /[^a-z0-9_.-]|\.$/;

/** Decodes as often as a chain of proxies might. Undefined if that is not the end of it, or if a step is unsound. */
function decodeFully(text: string): string | undefined {
  let decoded = text;
  for (let round = 0; ESCAPE.test(decoded); round++) {
    if (round === MAX_DECODINGS || OVERLONG_UTF8.test(decoded)) return undefined;
    decoded = decoded.replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => decodeLeniently(escapes));
  }
  return decoded;
}

/** The path with escapes in upper case and everything outside ASCII escaped, or why it has no single reading. */
export function readPath(path: string): string | Mistake {
  if (path.length > MAX_PATH_LENGTH) return new Mistake(`is longer than ${MAX_PATH_LENGTH} characters`);
  if (PLAIN_PATH.test(path)) return path;
  if (!path.startsWith('/')) return new Mistake('does not start with a slash');
  const segments = path.split('/').length - 1;
  if (segments > MAX_SEGMENTS) return new Mistake(`has more than ${MAX_SEGMENTS} segments`);
  if (/[# ]/.test(path)) return new Mistake('has a space or a # that is not percent-encoded');
  if (/%(?![0-9a-f]{2})/i.test(path)) return new Mistake('has a % that starts no escape (write it as %25)');
  const decoded = decodeFully(path);
  if (decoded === undefined || /%u00[0-7][0-9a-f]/i.test(decoded))
    return new Mistake('has an overlong or nested escape');
  if (/\p{Cc}/u.test(decoded)) return new Mistake('has a control character');
  if (decoded.includes('\\')) return new Mistake('has a backslash');
  if (decoded.split('/').length - 1 !== segments) return new Mistake('has an encoded slash');
  if (DOT_SEGMENT.test(decoded.normalize('NFKC'))) return new Mistake('has a dot segment');
  return path.replace(/%[0-9a-f]{2}|[^!-~]+/gi, (part) =>
    part.startsWith('%') ? part.toUpperCase() : Buffer.from(part).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

/** What is left of a segment at the most forgiving origin. Segments that any origin takes for one fold alike. */
export function foldSegment(segment: string): string {
  if (!NOT_FOLDED.test(segment)) return segment;
  const name = (decodeFully(segment) ?? segment).normalize('NFKC').split(/[;?#]/, 1)[0] ?? '';
  let end = name.length;
  while (end > 0 && /[.\s]/.test(name.charAt(end - 1))) end--;
  return name.slice(0, end).trimStart().toUpperCase().toLowerCase().replaceAll('i\u0307', 'i');
}

/** Whether some origin takes the path to end in this segment, at a `;` or at a `?` or `#` that it has decoded. */
export function mayEndPath(segment: string): boolean {
  return /[;%]/.test(segment) && /[;?#]/.test(decodeFully(segment) ?? ';');
}

/** Whether `path` is `pattern` letter for letter or, with `below`, lies under it. A `*` is one whole segment. */
export function matchesPath(pattern: string, below: boolean, path: string): boolean {
  let at = 0;
  for (let index = 0; index < pattern.length; index++) {
    const code = pattern.charCodeAt(index);
    if (code === 0x2a) {
      const slash = path.indexOf('/', at);
      const segment = path.slice(at, slash < 0 ? undefined : slash);
      if (foldSegment(segment) === '' || (index < pattern.length - 1 && mayEndPath(segment))) return false;
      at += segment.length;
    } else if (code !== path.charCodeAt(at++)) return false;
  }
  return at === path.length || (below && (pattern.length === 1 || path.charCodeAt(at) === 0x2f));
}

/** A `path` or, with `below`, a `prefix`, spelled as a browser would send it. */
export function readPattern(typed: string, below: boolean): string | Mistake {
  if (/^https?:\/\//i.test(typed)) return new Mistake('is a URL: give its path here, and its host as `host`');
  if (!typed.startsWith('/')) return new Mistake('must start with a slash');
  if (/[?#;]/.test(typed)) return new Mistake('has a query, fragment or ;parameter, and only the path is matched');
  if (/\/:|[{}<>]/.test(typed)) return new Mistake('names a parameter: write * for any one segment');
  if (/[,\s]\//.test(typed)) return new Mistake('is several paths: give each an entry of its own');
  if (/[[|^]|\$$/.test(typed))
    return new Mistake('looks like a regular expression: the one wildcard is * for a segment');
  if (/\p{Cf}|[^\S ]/u.test(typed)) return new Mistake('has an invisible character: remove it, or percent-encode it');
  if (/[^/]\*|\*[^/]/.test(typed)) {
    return new Mistake('has a * that is not a whole segment: use `prefix` for everything under a path');
  }
  if (typed.split('*').length - 1 > MAX_WILDCARDS) return new Mistake(`has more than ${MAX_WILDCARDS} wildcards`);
  const path = readPath(typed.normalize().replace(/[ "`]/g, encodeURIComponent));
  if (path instanceof Mistake) return path;
  const pattern = path.replace(
    /%[2-7][0-9A-F]/g,
    (escaped) => /[\w.~-]/.exec(decodeURIComponent(escaped))?.[0] ?? escaped,
  );
  const trimmed = pattern.replace(/\/$/, '');
  if (trimmed.split('/').some((segment, index) => index > 0 && foldSegment(segment) === '')) {
    return new Mistake('has an empty segment');
  }
  if (pattern.length > MAX_PATTERN_LENGTH) return new Mistake(`is over ${MAX_PATTERN_LENGTH} characters once encoded`);
  return below ? trimmed || '/' : pattern;
}
