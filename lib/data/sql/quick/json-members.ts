// The keys of the objects at one place in a file's records. See `quick-read.ts`.

import type { Field } from "../sql-types.ts";
import { type Checks, fieldReader } from "../value-encoder.ts";
import { CLOSE_OBJECT, COMMA } from "./ascii.ts";
import { type Block, doubt } from "./block.ts";
import { afterKey, afterSpaces, afterString } from "./json-tokens.ts";

/** In place of a wanted field's index: the value is passed over, or must be null. */
export const UNWANTED = -1;
export const REFUSED = -2;

/** Limits the cache. Keys that are ids would fill memory, and are quicker to parse than to cache. */
const MAX_REMEMBERED = 10_000;

/** A key as it is written, with all that lies between its value and the one before, as in `, "day": `. */
export class Member {
  /** What came after it last time, and is likely to again. */
  next: Member | undefined;
  readonly length: number;
  private readonly words: Int32Array;
  private readonly lastMask: number;

  constructor(
    written: Buffer,
    readonly place: number,
  ) {
    this.length = written.length;
    const padded = Buffer.concat([written, Buffer.alloc(3)]);
    this.words = Int32Array.from({ length: (written.length + 3) >> 2 }, (_, at) => padded.readInt32LE(4 * at));
    this.lastMask = (-1 >>> (8 * (4 * this.words.length - written.length))) | 0;
  }

  /** It holds no line break, so the comparison ends within the block. */
  isAt(view: DataView, start: number): boolean {
    const { words } = this;
    const last = words.length - 1;
    for (let at = 0; at < last; at++) if (view.getInt32(start + 4 * at, true) !== words[at]) return false;
    return (view.getInt32(start + 4 * last, true) & this.lastMask) === words[last];
  }
}

export class Members {
  /** Stands before an object's first member, which includes the brace. */
  readonly start = new Member(Buffer.alloc(0), UNWANTED);
  private readonly known = new Map<string, Member>();
  private readonly read: ReturnType<typeof fieldReader>;

  /** The full parser's own rules say which of `wanted` a key stands for. `mayBe` can doubt that. */
  constructor(
    private readonly wanted: readonly Field[],
    all: readonly Field[],
    checks: Checks,
    private readonly mayBe: (key: string, field: Field | undefined) => boolean,
  ) {
    this.read = fieldReader(wanted, all, "", checks);
  }

  /** The member at `start`, or `undefined` if the object ends there. */
  after(previous: Member, block: Block, start: number): Member | undefined {
    const { next } = previous;
    if (next?.isAt(block.view, start)) return next;
    return block.bytes[start] === CLOSE_OBJECT ? undefined : this.find(previous, block, start);
  }

  private find(previous: Member, block: Block, start: number): Member | undefined {
    const { bytes } = block;
    const isFirst = previous === this.start;
    let at = afterSpaces(bytes, isFirst ? start + 1 : start);
    if (bytes[at] === CLOSE_OBJECT) return undefined;
    if (!isFirst) at = bytes[at] === COMMA ? afterSpaces(bytes, at + 1) : doubt();
    const end = afterKey(block, at);
    const written = block.textAt(start, end);
    let member = this.known.get(written);
    if (!member) {
      member = new Member(Buffer.from(written), this.placeOf(JSON.parse(block.textAt(at, afterString(block, at)))));
      if (this.known.size === MAX_REMEMBERED) doubt();
      this.known.set(written, member);
    }
    previous.next = member;
    return member;
  }

  private placeOf(key: string): number {
    // This throws, and so doubts, if the key could be either of two fields.
    const place = this.read({ [key]: null }).indexOf(null);
    if (!this.mayBe(key, this.wanted[place])) doubt();
    try {
      this.read({ [key]: true });
      return place;
    } catch {
      return REFUSED;
    }
  }
}
