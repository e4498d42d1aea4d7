/**
 * The right side of a join, when it does not fit in memory. Its rows, and the keys that the left side will ask for, are
 * split by hash into parts on disk. Each part is then joined in memory, or split again, and writes down the matches of
 * its keys in their order. So when the left side is read again, each row finds its own matches next in its part's file,
 * and nothing has to be sorted to keep the left side's order.
 */
import type { TaskScope } from "../../core/runtime.ts";
import { sizeOf } from "../codec/size-of.ts";
import { ColumnFile, ColumnReader } from "./column-file.ts";
import { KeyTable } from "./key-table.ts";
import { hashKey } from "./keys.ts";
import { groupTooLarge, Reservation, sizeLimit } from "./memory.ts";

/** Each level of splitting takes this many new bits of the hash, so seven levels separate any two hashes. */
const BITS = 5;
const PARTS = 2 ** BITS;
/** What a row takes in a part's table, beyond its key and its value. */
const ROW_BYTES = 48;
/** A smaller part is not worth dozens of files, however little memory there is. */
const LEAST_SPLIT_BYTES = 64 * 1024;
const NO_ROW = -1;

/** For each left key, the count of its matches (a first), and then each of them (a second). */
export type Matches<W> = ColumnReader<number, W>;

export class SplitTable<K, W> {
  readonly #parts: Part<K, W>[];
  #matches: Matches<W>[] = [];

  /** `unmatched` is given the right rows that no key asks for, in the order of their hashes. */
  constructor(
    private readonly task: TaskScope,
    private readonly unmatched: ColumnFile<K, W> | undefined,
    private readonly level = 0,
  ) {
    this.#parts = Array.from({ length: PARTS }, () => new Part(task));
  }

  addRight(key: K, value: W): void {
    const hash = hashKey(key);
    (this.#parts[this.#partOf(hash)] as Part<K, W>).addRight(hash, key, value);
  }

  addLeft(key: K): void {
    (this.#parts[this.#partOf(hashKey(key))] as Part<K, W>).addLeft(key);
  }

  /** Lets go of every key and value that it was given. */
  flush(): void {
    for (const { rights, lefts } of this.#parts) {
      rights.flush();
      lefts.flush();
    }
  }

  /** Once both sides are in. */
  match(): void {
    this.flush();
    this.#matches = this.#parts.map((part) => {
      const matches = new ColumnFile<number, W>(this.task);
      const memory = new Reservation(this.task);
      memory.add(part.bytes);
      const mustSplit = memory.mustSpill && part.bytes > LEAST_SPLIT_BYTES && part.hasSeveralHashes;
      memory.release();
      if (part.hasLefts || this.unmatched) {
        if (mustSplit) this.#matchBySplitting(part, matches);
        else this.#matchInMemory(part, matches);
      }
      matches.flush();
      part.rights.remove();
      part.lefts.remove();
      return new ColumnReader(matches);
    });
  }

  /** To be asked for the left keys again, in the same order. All of one key's matches must be read before the next. */
  matchesOf(key: K): Matches<W> {
    return this.#matches[this.#partOf(hashKey(key))] as Matches<W>;
  }

  close(): void {
    for (const matches of this.#matches) matches.close();
  }

  /** From the top bits down, so that the parts are in hash order. It is the low bits that a reducer's keys share. */
  #partOf(hash: number): number {
    return (hash << (BITS * this.level)) >>> (32 - BITS);
  }

  #matchBySplitting({ rights, lefts }: Part<K, W>, out: ColumnFile<number, W>): void {
    const inner = new SplitTable(this.task, this.unmatched, this.level + 1);
    for (const [keys, values] of rights.read()) {
      for (let i = 0; i < keys.length; i++) inner.addRight(keys[i] as K, values[i] as W);
    }
    rights.remove();
    for (const [keys] of lefts.read()) for (const key of keys) inner.addLeft(key);
    inner.match();
    try {
      for (const [keys] of lefts.read()) {
        for (const key of keys) {
          const matches = inner.matchesOf(key);
          const count = matches.first();
          out.addFirst(count, sizeOf(count));
          for (let i = 0; i < count; i++) addMatch(out, matches.second());
        }
      }
    } finally {
      inner.close();
    }
  }

  #matchInMemory(part: Part<K, W>, out: ColumnFile<number, W>): void {
    const { table, values, firstRow, nextRow, counts } = load(part);
    const matched = new Uint8Array(table.keys.length);
    for (const [keys] of part.lefts.read()) {
      for (const index of table.numbersOf(keys, "leave")) {
        const count = index < 0 ? 0 : (counts[index] as number);
        out.addFirst(count, sizeOf(count));
        if (index < 0) continue;
        matched[index] = 1;
        for (let row = firstRow[index] as number; row !== NO_ROW; row = nextRow[row] as number) {
          addMatch(out, values[row] as W);
        }
      }
    }
    if (!this.unmatched) return;
    for (const index of table.inHashOrder()) {
      if (matched[index]) continue;
      const key = table.keys[index] as K;
      for (let row = firstRow[index] as number; row !== NO_ROW; row = nextRow[row] as number) {
        this.unmatched.add(key, values[row] as W, sizeOf(key) + sizeOf(values[row]));
      }
    }
  }
}

function addMatch<W>(out: ColumnFile<number, W>, value: W): void {
  out.addSecond(value, sizeOf(value));
}

/** The right rows and the left keys of some hashes. */
class Part<K, W> {
  readonly rights: ColumnFile<K, W>;
  readonly lefts: ColumnFile<K, never>;
  rows = 0;
  /** What its rows would take in memory. */
  bytes = 0;
  hasLefts = false;
  hasSeveralHashes = false;
  /** A majority vote, by bytes: the values of this hash take at least `#lead` more than all the others. */
  #leader = 0;
  #lead = 0;
  readonly #limit: number;

  constructor(private readonly task: TaskScope) {
    this.rights = new ColumnFile(task);
    this.lefts = new ColumnFile(task);
    this.#limit = sizeLimit(task);
  }

  addRight(hash: number, key: K, value: W): void {
    const valueBytes = sizeOf(value);
    const bytes = sizeOf(key) + valueBytes;
    if (this.rows++ > 0 && hash !== this.#leader) this.hasSeveralHashes = true;
    this.bytes += ROW_BYTES + bytes;
    this.#lead += hash === this.#leader ? valueBytes : -valueBytes;
    if (this.#lead < 0) {
      this.#leader = hash;
      this.#lead = -this.#lead;
    }
    // These rows share one hash, so no splitting would separate them.
    if (this.#lead > this.#limit) throw groupTooLarge(key, this.task);
    this.rights.add(key, value, bytes);
  }

  addLeft(key: K): void {
    this.hasLefts = true;
    this.lefts.addFirst(key, sizeOf(key));
  }
}

/** A part's right rows. Those of one key are chained by number, which spares an array for each key. */
interface Rows<K, W> {
  readonly table: KeyTable<K>;
  readonly values: readonly W[];
  /** By row. */
  readonly nextRow: Int32Array;
  /** By key number. */
  readonly firstRow: Int32Array;
  readonly counts: Int32Array;
}

function load<K, W>({ rights, rows }: Part<K, W>): Rows<K, W> {
  const table = new KeyTable<K>();
  const values: W[] = [];
  // Each row's key number, until the chains replace it.
  const nextRow = new Int32Array(rows);
  for (const [keys, more] of rights.read()) {
    nextRow.set(table.numbersOf(keys, "add"), values.length);
    for (let i = 0; i < more.length; i++) values.push(more[i] as W);
  }
  const firstRow = new Int32Array(table.keys.length).fill(NO_ROW);
  const counts = new Int32Array(table.keys.length);
  for (let row = rows - 1; row >= 0; row--) {
    const index = nextRow[row] as number;
    nextRow[row] = firstRow[index] as number;
    firstRow[index] = row;
    (counts[index] as number)++;
  }
  return { table, values, nextRow, firstRow, counts };
}
