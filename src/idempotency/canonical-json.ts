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
/** An object with no more members than this is sorted in place, with nothing allocated. */
const FEW_MEMBERS = 32;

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
  private readonly inputWords: DataView;
  private readonly outputWords: DataView;
  private length = 0;
  /** Where each member of each open object starts in the output. */
  private readonly members: number[] = [];
  private memberCount = 0;
  /** For each open object: its first entry in `members`, and how many arrays were open around it. */
  private readonly objects: number[] = [];
  /** The first entry in `members` of the object that has just closed. */
  private first = 0;
  private readonly few = new Int32Array(FEW_MEMBERS);
  private at = 0;
  private arrays = 0;
  private expectName = false;
  private workBytes = 0;

  constructor(input: Buffer) {
    this.input = input;
    // Copies go by words of four bytes, and may run over their end.
    this.output = Buffer.allocUnsafe(2 * input.length + 4);
    this.inputWords = new DataView(input.buffer, input.byteOffset, input.length);
    this.outputWords = new DataView(this.output.buffer, this.output.byteOffset, this.output.length);
  }

  *run(): Sliced<Buffer | undefined> {
    for (let stop = this.scan(); stop !== 'end'; stop = this.scan()) {
      if (stop === 'malformed') return undefined;
      if (stop === 'slice') yield;
      else this.reorder(yield* this.sortMany());
    }
    return this.arrays === 0 && this.objects.length === 0 ? this.output.subarray(0, this.length) : undefined;
  }

  /** Not a generator, since V8 runs a long loop in one several times slower. Says why it stopped. */
  private scan(): 'end' | 'malformed' | 'slice' | 'large object' {
    const { input, output, members, objects } = this;
    // Much faster in variables than in fields.
    let { at, length, arrays, expectName } = this;
    let stop: 'end' | 'slice' | 'large object' = 'end';
    const startedAt = at;
    while (at < input.length) {
      const byte = input[at] as number;
      if (byte === QUOTE) {
        if (expectName) members[this.memberCount++] = length;
        const open = at;
        at = this.copyPlain(open, length);
        if (input[at] === QUOTE) length += ++at - open;
        else {
          at = this.copyEscaped(open, at, length, expectName);
          if (at < 0) return 'malformed';
          length = this.length;
        }
        expectName = false;
        continue;
      }
      const kind = KINDS[byte];
      if (kind === SPACE) {
        at++;
        continue;
      }
      if (kind === 0 || (expectName && (byte !== CLOSE_OBJECT || output[length - 1] !== OPEN_OBJECT)))
        return 'malformed';
      if (kind === LITERAL) {
        // Dropping the space in `1 2` would make it another value.
        if (length > 0 && KINDS[output[length - 1] as number] === LITERAL) return 'malformed';
        do output[length++] = input[at++] as number;
        while (at < input.length && KINDS[input[at] as number] === LITERAL);
        continue;
      }
      if (at - startedAt + this.workBytes >= SLICE_BYTES) {
        stop = 'slice';
        break;
      }
      at++;
      output[length++] = byte;
      expectName = byte === OPEN_OBJECT || (byte === COMMA && arrays === 0);
      if (byte === OPEN_ARRAY) arrays++;
      else if (byte === CLOSE_ARRAY && --arrays < 0) return 'malformed';
      else if (byte === OPEN_OBJECT) {
        objects.push(this.memberCount, arrays);
        arrays = 0;
      } else if (byte === CLOSE_OBJECT) {
        if (arrays !== 0 || objects.length === 0) return 'malformed';
        arrays = objects.pop() as number;
        this.first = objects.pop() as number;
        const count = this.memberCount - this.first;
        if (count > FEW_MEMBERS) {
          stop = 'large object';
          break;
        }
        if (count > 1) {
          this.length = length;
          this.reorder(this.sortFew());
          length = this.length;
        } else this.memberCount = this.first;
      }
    }
    this.workBytes = stop === 'slice' ? 0 : this.workBytes + at - startedAt;
    this.at = at;
    this.length = length;
    this.arrays = arrays;
    this.expectName = expectName;
    return stop;
  }

  private isDue(bytes: number): boolean {
    this.workBytes += bytes;
    if (this.workBytes < SLICE_BYTES) return false;
    this.workBytes = 0;
    return true;
  }

  /** Copies the byte at `at` and all up to the next quote or backslash, that included. Returns where it is in the input. */
  private copyPlain(at: number, to: number): number {
    const { input, output, inputWords, outputWords } = this;
    output[to++] = input[at++] as number;
    for (const last = input.length - 4; at <= last; at += 4, to += 4) {
      const word = inputWords.getInt32(at, true);
      outputWords.setInt32(to, word, true);
      const quotes = word ^ 0x22222222;
      const backslashes = word ^ 0x5c5c5c5c;
      // The lowest bit that is set marks the first byte that is zero in either.
      const found = (((quotes - 0x01010101) & ~quotes) | ((backslashes - 0x01010101) & ~backslashes)) & 0x80808080;
      if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
    }
    for (; at < input.length; at++) {
      const byte = input[at] as number;
      output[to++] = byte;
      if (byte === QUOTE || byte === BACKSLASH) break;
    }
    return at;
  }

  /** Finishes a string whose copy has stopped at `at`. Returns where it ends in the input, or -1 if it is malformed. */
  private copyEscaped(open: number, at: number, to: number, isName: boolean): number {
    const { input, output } = this;
    while (at + 1 < input.length && input[at] === BACKSLASH) at = this.copyPlain(at + 1, to + at + 1 - open);
    if (input[at++] !== QUOTE) return -1;
    this.length = to + at - open;
    // "a" and "\u0061" name one member, and the order of repeated members matters, so they must sort as equals.
    if (isName) {
      try {
        this.length = to + output.write(JSON.stringify(JSON.parse(input.toString('utf8', open, at))), to);
      } catch {
        return -1;
      }
    }
    return at;
  }

  /** Of two entries in `members`. */
  private compareNames(leftEntry: number, rightEntry: number): number {
    const { output, members } = this;
    const left = members[leftEntry] as number;
    const right = members[rightEntry] as number;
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

  /** The closed object's entries in order of name, by a stable insertion sort. */
  private sortFew(): Int32Array {
    const { few, first } = this;
    for (let entry = first; entry < this.memberCount; entry++) {
      let place = entry - first;
      for (; place > 0 && this.compareNames(few[place - 1] as number, entry) > 0; place--)
        few[place] = few[place - 1] as number;
      few[place] = entry;
    }
    return few;
  }

  /** The same by a stable merge sort. The built-in sort could not pause in an object of a million members. */
  private *sortMany(): Sliced<Int32Array> {
    const count = this.memberCount - this.first;
    let from = new Int32Array(count).map((_, index) => this.first + index);
    let to = new Int32Array(count);
    for (let width = 1; width < count; width *= 2) {
      for (let low = 0; low < count; low += 2 * width) {
        this.merge(from, to, low, Math.min(low + width, count), Math.min(low + 2 * width, count));
        if (this.isDue(2 * width)) yield;
      }
      [from, to] = [to, from];
    }
    return from;
  }

  private merge(from: Int32Array, to: Int32Array, low: number, middle: number, high: number): void {
    for (let next = low, left = low, right = middle; next < high; next++) {
      const takeLeft =
        right === high || (left < middle && this.compareNames(from[left] as number, from[right] as number) <= 0);
      to[next] = from[takeLeft ? left++ : right++] as number;
    }
  }

  /** Like `copyWithin`, whose call costs more than a short copy, but it may spoil the three bytes after the copy. */
  private move(to: number, start: number, stop: number): void {
    const words = this.outputWords;
    if (stop - start > 128) this.output.copyWithin(to, start, stop);
    else for (let at = start; at < stop; at += 4, to += 4) words.setInt32(to, words.getInt32(at, true), true);
  }

  /** Rewrites the object that the output ends with, its members in the order given. */
  private reorder(order: Int32Array): void {
    const { output, members, first, memberCount } = this;
    const begin = members[first] as number;
    const end = this.length;
    // With a comma in place of the brace, every member ends alike. The spare half of the output is the work space.
    output[end - 1] = COMMA as number;
    members[memberCount] = end;
    let to = end;
    for (let place = 0; place < memberCount - first; place++) {
      const entry = order[place] as number;
      const start = members[entry] as number;
      const stop = members[entry + 1] as number;
      this.move(to, start, stop);
      to += stop - start;
    }
    this.workBytes += MEMBER_COST_BYTES * (memberCount - first);
    this.memberCount = first;
    if (end - begin <= FOLD_BYTES) {
      this.move(begin, end, to);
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
