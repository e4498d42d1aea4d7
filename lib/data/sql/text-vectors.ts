// DuckDB's package drops a byte order mark from the start of a string, and makes a native buffer for each long one,
// which takes over a microsecond. This takes the place of that one method. The package's version is pinned.
import type * as Api from "@duckdb/node-api";

/** A string's entry has its length, and then its bytes if they fit, or else their first four and their address. */
const [ENTRY_BYTES, MOST_INLINE] = [16, 12];
/** Memory is mapped in multiples of this, so all of a page can be read if part of a string lies in it. */
const PAGE_BYTES = 4096;

interface TextVector {
  readonly dataView: DataView;
  readonly validity: { itemValid(index: number): boolean };
  /** What has been set. */
  readonly itemCache: readonly (string | null | undefined)[];
  entries?: Buffer;
  pages?: Map<number, Buffer>;
}

export function mendTextVectors(api: typeof Api): void {
  api.DuckDBVarCharVector.prototype.getItem = reader(api);
}

function reader(api: typeof Api): (this: TextVector, index: number) => string | null {
  const entry = new DataView(new ArrayBuffer(ENTRY_BYTES));
  const allValid = { itemValid: () => true };
  // Only a vector can follow an address.
  const blobs: Api.DuckDBBlobVector = Reflect.construct(api.DuckDBBlobVector, [entry, allValid, undefined, 0, 1]);

  /** Gives the pages from `start` that hold `length` bytes, and notes the first and the last. */
  function load(pages: Map<number, Buffer>, start: number, length: number): Buffer {
    const last = Math.floor((length - 1) / PAGE_BYTES) * PAGE_BYTES;
    entry.setUint32(0, last + PAGE_BYTES, true);
    entry.setBigUint64(8, BigInt(start), true);
    const { buffer, byteOffset, byteLength } = blobs.getItemBytes(0) as Uint8Array;
    const bytes = Buffer.from(buffer, byteOffset, byteLength);
    pages.set(start + last, bytes.subarray(last)).set(start, bytes);
    return bytes;
  }

  return function (index) {
    const { dataView, validity, itemCache } = this;
    const set = itemCache[index];
    if (set !== undefined) return set;
    if (!validity.itemValid(index)) return null;
    const at = index * ENTRY_BYTES;
    const length = dataView.getUint32(at, true);
    if (length <= MOST_INLINE) return entriesOf(this).toString(undefined, at + 4, at + 4 + length);
    const offset = dataView.getUint32(at + 8, true) % PAGE_BYTES;
    const [start, end] = [addressAt(dataView, at) - offset, offset + length];
    this.pages ??= new Map();
    const page = this.pages.get(start);
    return (page && page.length >= end ? page : load(this.pages, start, end)).toString(undefined, offset, end);
  };
}

function addressAt(entries: DataView, at: number): number {
  return entries.getUint32(at + 12, true) * 2 ** 32 + entries.getUint32(at + 8, true);
}

function entriesOf(vector: TextVector): Buffer {
  const { buffer, byteOffset, byteLength } = vector.dataView;
  vector.entries ??= Buffer.from(buffer, byteOffset, byteLength);
  return vector.entries;
}
