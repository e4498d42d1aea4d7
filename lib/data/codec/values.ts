import { PermanentError } from "../../core/errors.ts";
import { ByteReader, ByteWriter } from "./bytes.ts";
import { readColumn } from "./read-column.ts";
import { writeColumn } from "./write-column.ts";

const VERSION = 1;

/**
 * Equal records always give equal bytes, which `v8.serialize` does not promise and a map's checksum needs.
 * Throws `PermanentError`, naming the culprit, if a record would not come back the same.
 */
export function encodeBatch(records: readonly unknown[], areUnpacked = false): Uint8Array {
  const out = new ByteWriter();
  out.uint8(VERSION);
  out.uint32(records.length);
  writeColumn(out, records, { path: "", depth: 0, areUnpacked });
  return out.finish();
}

export function decodeBatch<T>(bytes: Uint8Array): T[] {
  const input = new ByteReader(bytes);
  const version = input.uint8();
  if (version !== VERSION) throw new PermanentError(`Records in format ${version} need a newer Flintwork`);
  return readColumn(input, input.uint32()) as T[];
}

export function encodeValue(value: unknown): Uint8Array {
  return encodeBatch([value]);
}

export function decodeValue<T = unknown>(bytes: Uint8Array): T {
  return decodeBatch<T>(bytes)[0] as T;
}

/** Deep copies. Their strings no longer keep alive the larger ones that they were cut from. */
export function copyBatch<T>(records: readonly T[]): T[] {
  return decodeBatch(encodeBatch(records));
}

/** Gives a function that returns a new copy of `value` at every call. */
export function copier<T>(value: T): () => T {
  const bytes = encodeValue(value);
  return typeof value === "object" ? () => decodeValue(bytes) : () => value;
}
