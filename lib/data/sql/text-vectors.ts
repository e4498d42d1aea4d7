// How text is read from DuckDB's vectors. The package's own way drops a byte order mark from the start of a string, and
// makes a slow native call for each long one.
import type * as Api from "@duckdb/node-api";
import { bufferOf, viewOf } from "../codec/bytes.ts";

/** The layout of `duckdb_string_t` in DuckDB's C API: a length, then the text if it is short, or else its address. */
const ENTRY_BYTES = 16;
const INLINE_AT = 4;
const MAX_INLINE = 12;
const ADDRESS_AT = 8;

/** Strings that come from Parquet lie one after another, each behind a length of this many bytes. */
const MAX_GAP = 4;
const MAX_RUN_BYTES = 2 ** 20;

/** The private fields that the package's text and blob vectors share. */
interface Vector {
  readonly dataView: DataView;
  readonly validity: { itemValid(index: number): boolean };
  readonly itemCount: number;
  readonly itemCache: (string | null | undefined)[];
}

type ReadBytes = (this: Pick<Vector, "dataView" | "validity">, index: number) => Uint8Array;

export function replaceTextReader({ DuckDBVarCharVector, DuckDBBlobVector }: typeof Api): void {
  const readBytes = DuckDBBlobVector.prototype.getItemBytes as unknown as ReadBytes;
  DuckDBVarCharVector.prototype.getItem = function (this: Vector, index: number): string | null {
    if (!this.validity.itemValid(index)) return null;
    if (this.itemCache[index] === undefined) readFrom(this, index, readBytes);
    return this.itemCache[index] ?? null;
  };
}

/** Decodes the string at `first` and those that follow it, as far as one call can fetch them. */
function readFrom({ dataView, validity, itemCount, itemCache }: Vector, first: number, readBytes: ReadBytes): void {
  const entries = Buffer.from(dataView.buffer, dataView.byteOffset, dataView.byteLength);
  const run: [index: number, start: number, end: number][] = [];
  let [base, size] = [0, 0];
  for (let index = first; index < itemCount && size < MAX_RUN_BYTES; index++) {
    if (!validity.itemValid(index)) continue;
    const at = index * ENTRY_BYTES;
    const length = dataView.getUint32(at, true);
    if (length <= MAX_INLINE) {
      itemCache[index] = entries.toString("utf8", at + INLINE_AT, at + INLINE_AT + length);
      continue;
    }
    const address = dataView.getUint32(at + ADDRESS_AT, true) + 2 ** 32 * dataView.getUint32(at + ADDRESS_AT + 4, true);
    if (run.length === 0) base = address;
    else if (address < base || address > base + size + MAX_GAP || !Number.isSafeInteger(address)) break;
    run.push([index, address - base, address - base + length]);
    size = Math.max(size, address - base + length);
  }
  if (!run[0]) return;
  // A copy of the first entry, with the length of the whole run.
  const whole = Buffer.alloc(ENTRY_BYTES);
  entries.copy(whole, 0, run[0][0] * ENTRY_BYTES);
  whole.writeUInt32LE(size);
  const bytes = bufferOf(readBytes.call({ dataView: viewOf(whole), validity: { itemValid: () => true } }, 0));
  for (const [index, start, end] of run) itemCache[index] = bytes.toString("utf8", start, end);
}
