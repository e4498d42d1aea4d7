import { isUtf8 } from "node:buffer";
import { PermanentError, RAISE_MEMORY } from "../../core/errors.ts";
import { decodeMarking, refuseBinary } from "./bad-bytes.ts";
import type { Split } from "./splits.ts";

/** Whole lines of a file. */
export interface LineBlock {
  readonly text: string;
  /** Without their line breaks. */
  readonly lines: string[];
  /** The number of `lines[0]`. */
  readonly line: number;
  /** The offset of the byte after the block. */
  readonly end: number;
  /** Whether some line has bytes that are not text. */
  readonly isDamaged: boolean;
}

/** The same, before they are decoded. */
export interface LineBytes {
  readonly bytes: Buffer;
  readonly end: number;
}

export interface LineSplit extends Split {
  /** The number of the split's first line, where that is known. */
  readonly line?: number;
}

export const LINE_BREAKS = /\r\n?|\n/g;

const LF = 10;
const CR = 13;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Turns bytes into the lines of one split, by Hadoop's rule: a split leaves the line that it starts in to the split
 * before it, and reads its own last line to the end. A line ends at LF, CRLF or CR, but splits meet only after an LF.
 */
export class LineCutter {
  /** Whether the split's last line has been given. */
  done = false;
  private seeking: boolean;
  /** The offsets of the next byte to arrive, and of the split's first line. */
  private offset: number;
  private origin = 0;
  private line: number;
  private pending: Buffer[] = [];
  private pendingBytes = 0;

  constructor(
    private readonly split: LineSplit,
    private readonly recordLimit: number,
  ) {
    this.seeking = split.start > 0;
    this.offset = this.firstByte;
    this.line = split.line ?? 1;
  }

  /** Where the bytes must start: one early, to see whether the split begins on a new line. */
  get firstByte(): number {
    return Math.max(0, this.split.start - 1);
  }

  /** The whole lines that the next bytes complete. `decode` gives their text. */
  cut(chunk: Buffer): LineBytes | undefined {
    const { file, end } = this.split;
    const base = this.offset;
    this.offset += chunk.length;
    // An unpacked file is longer than its size, so the last split has no end.
    const lastOwn = end < file.size ? end - 1 - base : Infinity;
    let from = 0;
    if (this.seeking) {
      from = chunk.indexOf(LF) + 1;
      this.done = (from || chunk.length) > lastOwn;
      if (from === 0 || this.done) return undefined;
      this.seeking = false;
      this.origin = base + from;
    }
    const stop = lastOwn < chunk.length ? chunk.indexOf(LF, Math.max(from, lastOwn)) + 1 : 0;
    this.done = stop > 0;
    // A CR at the very end may be half of a CRLF.
    const cut = stop || chunk.lastIndexOf(LF) + 1 || chunk.subarray(0, -1).lastIndexOf(CR) + 1;
    if (cut <= from) {
      this.hold(chunk.subarray(from));
      return undefined;
    }
    const block = this.take(chunk.subarray(from, cut), base + cut);
    this.hold(chunk.subarray(cut));
    return block;
  }

  /** The last line, if the file ended without a line break. */
  cutLast(): LineBytes | undefined {
    return this.done || this.pendingBytes === 0 ? undefined : this.take(Buffer.alloc(0), this.offset);
  }

  /** Copies the bytes that it still holds from a chunk that is about to be overwritten. */
  letGoOf({ buffer }: Buffer): void {
    this.pending = this.pending.map((bytes) => (bytes.buffer === buffer ? Buffer.from(bytes) : bytes));
  }

  place(line: number): string {
    const exact = this.split.start === 0 || this.split.line !== undefined;
    return `${this.split.file.key}, line ${line}${exact ? "" : ` counting from byte ${this.origin}`}`;
  }

  private hold(bytes: Buffer): void {
    this.pending.push(bytes);
    this.pendingBytes += bytes.length;
    if (this.pendingBytes <= this.recordLimit) return;
    const isJson = /^\s*[[{]/.test(Buffer.concat(this.pending, 16).toString());
    const what = isJson ? "the line, whose values sc.json would read one at a time," : "the line";
    throw tooLarge(this.place(this.line), what, this.recordLimit);
  }

  private take(last: Buffer, end: number): LineBytes {
    const [held, ...more] = this.pending;
    // Most blocks lie in one chunk, and copies of them would keep the garbage collector busy.
    const adjoins = held?.buffer === last.buffer && held.byteOffset + held.length === last.byteOffset && !more.length;
    const bytes = adjoins
      ? Buffer.from(last.buffer, held.byteOffset, held.length + last.length)
      : Buffer.concat([...this.pending, last]);
    this.pending = [];
    this.pendingBytes = 0;
    return { bytes, end };
  }

  decode({ bytes, end }: LineBytes): LineBlock {
    const isTop = bytes.length === end;
    if (isTop) refuseBinary(bytes, this.split.file.key);
    const isDamaged = !isUtf8(bytes);
    const decoded = isDamaged ? decodeMarking(bytes) : decoder.decode(bytes);
    const text = isTop ? withoutBom(decoded) : decoded;
    const block = { text, lines: splitLines(text), line: this.line, end, isDamaged };
    this.line += block.lines.length;
    return block;
  }
}

export function withoutBom(text: string): string {
  return text.startsWith("\uFEFF") ? text.slice(1) : text;
}

export function countLineFeeds(bytes: Buffer): number {
  const text = bytes.toString("latin1");
  let count = 0;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

export function splitLines(text: string): string[] {
  const lines = text.split(text.includes("\r") ? LINE_BREAKS : "\n");
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

const MAX_RECORD_BYTES = 256 * 2 ** 20;

/** A record is held several times over while it is decoded, parsed and passed on. */
export function recordLimit(memory = Infinity): number {
  return Math.min(MAX_RECORD_BYTES, memory / 8);
}

export function tooLarge(place: string, what: string, limit: number): Error {
  const help = limit < MAX_RECORD_BYTES ? ` The limit is an eighth of a task's memory, so ${RAISE_MEMORY}.` : "";
  return new PermanentError(`${place}: ${what} is over the limit of ${Math.round(limit / 2 ** 20)} MiB.${help}`);
}
