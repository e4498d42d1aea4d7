// The bytes that a scanner works on. See `quick-read.ts`.
import { CR, LF } from "./ascii.ts";

/** A scanner reads four bytes at a time, and so past the last line. */
const PADDING = 8;

export function doubt(): never {
  throw new Error("This split is left to the full parser");
}

/** Whole lines, the last of which ends with a line feed. */
export class Block {
  bytes = Buffer.alloc(0);
  view = new DataView(this.bytes.buffer);
  end = 0;
  #latin1: string | undefined;

  /** Keeps what lies from `from` on, and adds more lines. */
  refill(from: number, lines: Buffer): void {
    const kept = this.bytes.subarray(from, this.end);
    const size = kept.length + lines.length;
    if (size + PADDING > this.bytes.length) {
      this.bytes = Buffer.allocUnsafeSlow(2 * size + PADDING);
      this.view = new DataView(this.bytes.buffer);
    }
    this.bytes.set(kept);
    this.bytes.set(lines, kept.length);
    this.end = size;
    // Give up on a lone CR: inside quotes, the line feed added below would become part of the value.
    if (lines.at(-1) === CR) doubt();
    if (lines.at(-1) !== LF) this.bytes[this.end++] = LF;
    this.#latin1 = undefined;
  }

  textAt(start: number, end: number): string {
    return this.bytes.toString("utf8", start, end);
  }

  /** Where a match from `start` ends, or -1. `pattern` is sticky, and matches only ASCII. */
  afterMatch(pattern: RegExp, start: number): number {
    this.#latin1 ??= this.bytes.toString("latin1", 0, this.end);
    pattern.lastIndex = start;
    return pattern.test(this.#latin1) ? pattern.lastIndex : -1;
  }

  holds(other: Uint8Array, start: number, end: number): boolean {
    if (end - start !== other.length) return false;
    for (let at = 0; at < other.length; at++) if (this.bytes[start + at] !== other[at]) return false;
    return true;
  }
}

/**
 * The offset of the next quote, control character or `sign`, which is one ASCII byte four times over. A subtraction
 * sets the top bit of each byte that is below what is taken from it, and so tests four bytes at once.
 */
export function nextStop(view: DataView, from: number, sign: number): number {
  for (let at = from; ; at += 4) {
    const word = view.getInt32(at, true);
    const below = ((word ^ sign) - 0x01010101) | ((word ^ 0x22222222) - 0x01010101) | (word - 0x20202020);
    const stops = below & ~word & -0x7f7f7f80;
    if (stops !== 0) return at + ((31 - Math.clz32(stops & -stops)) >> 3);
  }
}
