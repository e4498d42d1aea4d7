// DuckDB's package drops a byte order mark from the start of a string, and makes a native call for each string,
// which takes up to a microsecond. These methods take the place of its own. The package's version is pinned.
import type * as Api from "@duckdb/node-api";

/** A string's entry has its length, and then its bytes if they fit, or else their first four and their address. */
const [ENTRY_BYTES, MOST_INLINE] = [16, 12];
/** Memory is mapped in multiples of this, so all of a page can be read if part of a string lies in it. */
const PAGE_BYTES = 4096;
const MOST_JOINED = 2 ** 24;

interface TextVector {
  readonly vector: Parameters<typeof Api.DuckDBVarCharVector.fromRawVector>[0];
  readonly itemOffset: number;
  readonly itemCount: number;
  /** A copy of the entries. */
  readonly dataView: DataView;
  readonly validity: { itemValid(index: number): boolean };
  /** What has been set, and which of that is still to be flushed. */
  readonly itemCache: (string | null | undefined)[];
  itemCacheDirty: boolean[];
  entries?: Buffer;
  pages?: Map<number, Buffer>;
}

export function mendTextVectors(api: typeof Api): void {
  api.DuckDBVarCharVector.prototype.getItem = reader(api);
  api.DuckDBVarCharVector.prototype.flush = writer(api);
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

/** DuckDB is given all the strings as one, and each long one's entry then points to its part of that. */
function writer(api: typeof Api): (this: TextVector) => void {
  const flushEach: (this: TextVector) => void = api.DuckDBVarCharVector.prototype.flush;
  return function () {
    const { vector, itemCount, itemCache } = this;
    const joined = this.itemOffset === 0 ? asciiOf(this) : "";
    if (joined.length <= MOST_INLINE) return flushEach.call(this);
    const first = itemCache[0];
    itemCache[0] = joined;
    this.itemCacheDirty = [true];
    flushEach.call(this);
    itemCache[0] = first;

    const { dataView } = api.DuckDBVarCharVector.fromRawVector(vector, itemCount) as unknown as TextVector;
    const address = addressAt(dataView, 0);
    // DuckDB compares entries whole, so what a short string leaves of its own must be zero.
    const entries = new Uint8Array(itemCount * ENTRY_BYTES);
    const words = new DataView(entries.buffer);
    for (let index = 0, from = 0; index < itemCount; index++) {
      const length = itemCache[index]?.length ?? 0;
      const at = index * ENTRY_BYTES;
      const held = length > MOST_INLINE ? 4 : length;
      words.setUint32(at, length, true);
      for (let each = 0; each < held; each++) entries[at + 4 + each] = joined.charCodeAt(from + each);
      if (length > MOST_INLINE) {
        words.setUint32(at + 8, (address + from) % 2 ** 32, true);
        words.setUint32(at + 12, Math.floor((address + from) / 2 ** 32), true);
      }
      from += length;
    }
    Reflect.construct(api.DuckDBUTinyIntVector, [entries, this.validity, vector]).flush();
  };
}

/** All of a vector's strings together, if each has just been set and has one byte for each character. Or else "". */
function asciiOf({ itemCount, itemCache, itemCacheDirty }: TextVector): string {
  let length = 0;
  for (let index = 0; index < itemCount; index++) {
    if (!itemCacheDirty[index]) return "";
    length += itemCache[index]?.length ?? 0;
  }
  const joined = length <= MOST_JOINED ? itemCache.join("") : "";
  return Buffer.byteLength(joined) === length ? joined : "";
}

function addressAt(entries: DataView, at: number): number {
  return entries.getUint32(at + 12, true) * 2 ** 32 + entries.getUint32(at + 8, true);
}

function entriesOf(vector: TextVector): Buffer {
  const { buffer, byteOffset, byteLength } = vector.dataView;
  vector.entries ??= Buffer.from(buffer, byteOffset, byteLength);
  return vector.entries;
}
