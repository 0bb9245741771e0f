// JSON.parse would not do here: it rounds large numbers and drops repeated members, so two different payments could
// look alike, and it cannot pause. This works on the bytes, with no recursion, and leaves every value as it was written.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';

/** Work that yields wherever the event loop should get a turn. */
export type Sliced<T> = Generator<void, T, void>;

/** About a millisecond's worth of bytes to scan or compare. */
export const SLICE_BYTES = 128 * 1024;
/** A longer object is replaced by its digest, so that the objects around it do not move its bytes again and again. */
const FOLD_BYTES = 4096;
/** Moving a member costs about as much as scanning this many bytes. */
const MEMBER_COST_BYTES = 16;

const [QUOTE, BACKSLASH, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('"\\,{}[]');
const [SPACE, LITERAL, MARK] = [1, 2, 3];
const KINDS = new Uint8Array(256);
for (const byte of Buffer.from(' \t\r\n')) KINDS[byte] = SPACE;
for (const byte of Buffer.from('0123456789+-.E true false null NaN Infinity'.replaceAll(' ', '')))
  KINDS[byte] = LITERAL;
for (const byte of Buffer.from('",:{}[]')) KINDS[byte] = MARK;

class Canonicalizer {
  private readonly input: Buffer;
  private readonly output: Buffer;
  private length = 0;
  /** Where each member of each open object starts in the output. */
  private readonly members: number[] = [];
  private workBytes = 0;

  constructor(input: Buffer) {
    this.input = input;
    this.output = Buffer.allocUnsafe(2 * input.length);
  }

  *run(): Sliced<Buffer | undefined> {
    const { input, output, members } = this;
    // For each open object: its first entry in `members`, and how many arrays were open around it.
    const objects: number[] = [];
    let arrays = 0;
    let expectName = false;
    let afterLiteral = false;
    for (let at = 0; at < input.length; at++) {
      if (this.isDue(1)) yield;
      const byte = input[at] as number;
      const kind = KINDS[byte];
      if (kind === SPACE) continue;
      if (kind === 0) return undefined;
      // Dropping the space in `1 2` would make it another value.
      if (kind === LITERAL && afterLiteral && KINDS[input[at - 1] as number] === SPACE) return undefined;
      afterLiteral = kind === LITERAL;
      if (byte === QUOTE) {
        if (expectName) members.push(this.length);
        at = this.copyString(at, expectName);
        if (at < 0) return undefined;
        expectName = false;
        continue;
      }
      if (expectName && (byte !== CLOSE_OBJECT || output[this.length - 1] !== OPEN_OBJECT)) return undefined;
      output[this.length++] = byte;
      expectName = byte === OPEN_OBJECT || (byte === COMMA && arrays === 0);
      if (byte === OPEN_ARRAY) arrays++;
      else if (byte === CLOSE_ARRAY && --arrays < 0) return undefined;
      else if (byte === OPEN_OBJECT) {
        objects.push(members.length, arrays);
        arrays = 0;
      } else if (byte === CLOSE_OBJECT) {
        if (arrays !== 0 || objects.length === 0) return undefined;
        arrays = objects.pop() as number;
        const first = objects.pop() as number;
        if (members.length - first > 1) yield* this.orderMembers(members.splice(first));
        else members.length = first;
      }
    }
    return arrays === 0 && objects.length === 0 ? output.subarray(0, this.length) : undefined;
  }

  private isDue(bytes: number): boolean {
    this.workBytes += bytes;
    if (this.workBytes < SLICE_BYTES) return false;
    this.workBytes = 0;
    return true;
  }

  /** Returns where the string's closing quote is in the input, or -1 if it is malformed. */
  private copyString(open: number, isName: boolean): number {
    const { input, output } = this;
    let to = this.length;
    let at = open;
    let escaped = false;
    do {
      if (input[at] === BACKSLASH) {
        escaped = true;
        output[to++] = input[at++] as number;
      }
      output[to++] = input[at++] as number;
      if (at >= input.length) return -1;
    } while (input[at] !== QUOTE);
    output[to++] = QUOTE as number;
    this.workBytes += at - open;
    // "a" and "\u0061" name one member, and the order of repeated members matters, so they must sort as equals.
    if (escaped && isName) {
      try {
        to = this.length + output.write(JSON.stringify(JSON.parse(input.toString('utf8', open, at + 1))), this.length);
      } catch {
        return -1;
      }
    }
    this.length = to;
    return at;
  }

  private compareNames(left: number, right: number): number {
    const { output } = this;
    let escaped = false;
    for (let offset = 1; ; offset++) {
      const byte = output[left + offset] as number;
      const difference = byte - (output[right + offset] as number);
      if (difference !== 0 || (byte === QUOTE && !escaped)) {
        this.workBytes += offset;
        return difference;
      }
      escaped = !escaped && byte === BACKSLASH;
    }
  }

  /** A stable merge sort of indexes into `starts`. The built-in sort could not pause in an object of a million members. */
  private *sortByName(starts: readonly number[]): Sliced<number[]> {
    let from = starts.map((_, index) => index);
    let to = from.slice();
    for (let width = 1; width < starts.length; width *= 2) {
      for (let low = 0; low < starts.length; low += 2 * width) {
        const middle = Math.min(low + width, starts.length);
        const high = Math.min(middle + width, starts.length);
        for (let next = low, left = low, right = middle; next < high; next++) {
          const takeLeft =
            right === high ||
            (left < middle &&
              this.compareNames(starts[from[left] as number] as number, starts[from[right] as number] as number) <= 0);
          to[next] = from[takeLeft ? left++ : right++] as number;
          if (this.isDue(2)) yield;
        }
      }
      [from, to] = [to, from];
    }
    return from;
  }

  /** Reorders the members of the object that the output ends with. */
  private *orderMembers(starts: readonly number[]): Sliced<void> {
    const { output } = this;
    const begin = starts[0] as number;
    const end = this.length;
    const order = yield* this.sortByName(starts);
    // With a comma in place of the brace, every member ends alike. The spare half of the output is the work space.
    output[end - 1] = COMMA as number;
    let to = end;
    for (const index of order) {
      const start = starts[index] as number;
      const stop = starts[index + 1] ?? end;
      if (stop - start > 64) to += output.copy(output, to, start, stop);
      else for (let at = start; at < stop; at++) output[to++] = output[at] as number;
      if (this.isDue(MEMBER_COST_BYTES)) yield;
    }
    if (end - begin <= FOLD_BYTES) {
      output.copyWithin(begin, end, to);
    } else {
      // A zero byte occurs nowhere else outside a string, so no document can imitate a digest.
      output[begin] = 0;
      this.length =
        begin +
        2 +
        createHash('sha256')
          .update(output.subarray(end, to))
          .digest()
          .copy(output, begin + 1);
    }
    output[this.length - 1] = CLOSE_OBJECT as number;
  }
}

/**
 * Bytes that are the same for two documents exactly when they differ only in white space and in the order of members
 * with different names. Gives nothing for text whose structure is not JSON's.
 */
export function* canonicalJson(document: Buffer): Sliced<Buffer | undefined> {
  return isUtf8(document) ? yield* new Canonicalizer(document).run() : undefined;
}
