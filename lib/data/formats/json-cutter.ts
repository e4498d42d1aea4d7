import { CorruptFileError } from "../../core/errors.ts";
import { decodeMarking } from "./bad-bytes.ts";
import { tooLarge } from "./line-cutter.ts";

const [LF, SPACE, QUOTE, COMMA, BACKSLASH] = [0x0a, 0x20, 0x22, 0x2c, 0x5c];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];
const BOM = [0xef, 0xbb, 0xbf];

/**
 * Finds where each record of a JSON file begins and ends, holding only one at a time. A record is a value at the top
 * of the file or, if that is an array, each of its items. It follows only quotes and brackets: `JSON.parse` judges
 * the rest. With `endsCutLines`, a record of JSON Lines that was cut short ends with its line, and is only a bad one.
 */
export class JsonCutter {
  private line = 1;
  private inArray = false;
  /** The line on which the unfinished record began, or 0 between records. */
  private recordLine = 0;
  private endLine = 0;
  private depth = 0;
  private inString = false;
  private escaped = false;
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  /** Whether each record so far has had one line to itself, outside any array. Unknown before the first. */
  private isLines: boolean | undefined;
  /** The last byte of the record that is not white space. */
  private last = 0;

  constructor(
    private readonly key: string,
    private readonly recordLimit: number,
    private readonly endsCutLines: boolean,
    private readonly onRecord: (text: string, line: number) => void,
  ) {}

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const start = this.recordLine > 0 ? at : this.findRecord(chunk, at);
      if (start === chunk.length) return;
      at = this.findEnd(chunk, start);
      this.pending.push(chunk.subarray(start, at === -1 ? chunk.length : at));
      this.pendingBytes += this.pending.at(-1)?.length ?? 0;
      if (this.pendingBytes > this.recordLimit) {
        const what = "the value, which is one record unless it is an array at the top of the file,";
        throw tooLarge(`${this.key}, line ${this.recordLine}`, what, this.recordLimit);
      }
      if (at === -1) return;
      this.emit();
    }
  }

  end(): void {
    const isOpen = (this.depth > 0 || this.inString) && !(this.isLines && this.isCutShort(this.inString));
    if (isOpen) throw this.corrupt(this.recordLine, "the value that begins here never ends");
    if (this.inArray) throw this.corrupt(this.line, "the file ends before its array does");
    if (this.recordLine > 0) this.emit();
  }

  /** Passes over what lies between records. */
  private findRecord(chunk: Buffer, from: number): number {
    for (let at = from; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (byte === LF) this.line++;
      if (isSpace(byte) || (this.inArray ? byte === COMMA : BOM.includes(byte))) continue;
      if (byte === (this.inArray ? CLOSE_ARRAY : OPEN_ARRAY)) {
        this.inArray = !this.inArray;
        continue;
      }
      if (isClosing(byte)) throw this.corrupt(this.line, `this ${String.fromCharCode(byte)} closes nothing`);
      if (this.line === this.endLine) this.isLines = false;
      this.recordLine = this.line;
      return at;
    }
    return chunk.length;
  }

  /** The offset after the record's last byte, or -1 if that is in a later chunk. */
  private findEnd(chunk: Buffer, from: number): number {
    let { depth, inString, escaped, last } = this;
    let end = -1;
    for (let at = from; at < chunk.length && end === -1; at++) {
      const byte = chunk[at] as number;
      if (byte === LF && (depth > 0 || inString) && this.isCutShort(inString, last)) {
        [depth, inString, escaped, end] = [0, false, false, at];
      } else if (inString) {
        if (byte === LF) throw this.corrupt(this.line, "a string is not closed on its line");
        inString = escaped || byte !== QUOTE;
        escaped = !escaped && byte === BACKSLASH;
        if (!inString && depth === 0) end = at + 1;
      } else if (depth === 0 && (at > from || this.pendingBytes > 0)) {
        // A number or a word. Outside an array it takes its whole line, or a number in a comment would be read as a
        // record.
        const isNext = byte === QUOTE || byte === COMMA || isOpening(byte) || isClosing(byte);
        if (byte === LF || (this.inArray && isNext)) end = at;
      } else if (byte === QUOTE) inString = true;
      else if (isOpening(byte)) depth++;
      else if (isClosing(byte) && --depth === 0) end = at + 1;
      else if (byte === LF) this.line++;
      if (byte > SPACE) last = byte;
    }
    this.last = last;
    this.depth = depth;
    this.inString = inString;
    this.escaped = escaped;
    return end;
  }

  /** A value that is spread over lines on purpose breaks them after a bracket or a comma, and never in a string. */
  private isCutShort(inString: boolean, last = this.last): boolean {
    if (!this.endsCutLines || this.inArray || this.isLines === false || this.line > this.recordLine) return false;
    return inString || (this.isLines === true && !isOpening(last) && last !== COMMA);
  }

  private emit(): void {
    const { pending, recordLine } = this;
    this.isLines = this.isLines !== false && !this.inArray && this.line === recordLine;
    this.pending = [];
    this.pendingBytes = 0;
    this.recordLine = 0;
    this.endLine = this.line;
    this.onRecord(decodeMarking(pending.length === 1 ? (pending[0] as Buffer) : Buffer.concat(pending)), recordLine);
  }

  private corrupt(line: number, problem: string): Error {
    return new CorruptFileError(`${this.key}, line ${line}: the JSON is truncated or corrupt (${problem}).`);
  }
}

function isSpace(byte: number): boolean {
  return byte === SPACE || byte === LF || byte === 0x0d || byte === 0x09;
}

function isOpening(byte: number): boolean {
  return byte === OPEN_OBJECT || byte === OPEN_ARRAY;
}

function isClosing(byte: number): boolean {
  return byte === CLOSE_OBJECT || byte === CLOSE_ARRAY;
}
