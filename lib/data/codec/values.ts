import { PermanentError } from "../../core/errors.ts";
import { ByteReader, ByteWriter } from "./bytes.ts";
import { readColumn } from "./read-column.ts";
import { writeColumn } from "./write-column.ts";

const VERSION = 1;
const MAX_SPARE_BYTES = 2 * 2 ** 20;

/** A writer whose buffer has grown already. Touching new memory costs more than encoding into it. */
let spare: ByteWriter | undefined;

/**
 * Equal records always give equal bytes, which `v8.serialize` does not promise and a map's checksum needs.
 * Throws `PermanentError`, naming the culprit, if a record would not come back the same. The bytes begin with `room`
 * for a header.
 */
export function encodeBatch(records: readonly unknown[], areUnpacked = false, room = 0): Uint8Array {
  const out = spare ?? new ByteWriter();
  // A record may throw, or have a getter that encodes something too.
  spare = undefined;
  out.uint8(VERSION);
  out.uint32(records.length);
  writeColumn(out, records, { path: "", depth: 0, areUnpacked });
  const bytes = out.finish(room);
  if (bytes.length <= MAX_SPARE_BYTES) spare = out;
  return bytes;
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
