import type { Compressors, ParquetParsers } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { fromJson } from "../../columns/json.ts";
import { decodeMarking, hasBadBytes } from "../bad-bytes.ts";

/** A page of nulls holds no values, and the library's LZ4 mistakes the empty block for a damaged one. */
export const decompressors: Compressors = Object.fromEntries(
  Object.entries(compressors).map(([codec, unpack]) => [
    codec,
    (packed: Uint8Array, length: number) => (length === 0 ? new Uint8Array() : unpack(packed, length)),
  ]),
);

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** The library would put U+FFFD in place of bytes that are not UTF-8. This marks them, so that their row is a bad one. */
export class TextParsers {
  private hasMarked = false;

  readonly parsers: Partial<ParquetParsers> = {
    stringFromBytes: (bytes) => bytes && this.decode(bytes),
    jsonFromBytes: (bytes?: Uint8Array) => {
      const text = bytes && this.decode(bytes);
      return text === undefined || hasBadBytes(text) ? text : fromJson(text);
    },
  };

  /** The first of a row's strings, at any depth, that was not text. */
  damagedText(row: unknown): string | undefined {
    return this.hasMarked ? stringsIn(row).find(hasBadBytes) : undefined;
  }

  private decode(bytes: Uint8Array): string {
    try {
      return utf8.decode(bytes);
    } catch {
      this.hasMarked = true;
      return decodeMarking(Buffer.from(bytes));
    }
  }
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => [key, ...stringsIn(item)]);
}
