import { deflateRawSync, inflateRawSync } from "node:zlib";
import { Packr } from "msgpackr/pack";
import { FlintworkError } from "../core/errors.ts";
import { FORMAT_VERSION, NewerFormatError } from "../core/protocol/messages.ts";
import { type RecordKind, upgrade } from "../core/protocol/upgrades.ts";

/** A record that is corrupt or gone. Reading it again will not help. */
export class UnreadableRecordError extends FlintworkError {
  override name = "UnreadableRecordError";
}

const packr = new Packr({ useRecords: true, moreTypes: true, copyBuffers: true });

const PLAIN = 0;
const DEFLATED = 1;
/** DynamoDB bills by the kilobyte, so there is nothing to gain below one. */
const DEFLATE_ABOVE = 900;
/** Node takes buffers this small from a pool. With its default, making one is half the cost of a usual record. */
const CHUNK_BYTES = 4000;

/** A stored record is its format version, a byte that says whether it is deflated, and MessagePack. */
export function encodeRecord(value: unknown): Uint8Array {
  const packed = packr.pack(value);
  const deflate = packed.length > DEFLATE_ABOVE;
  const header = Uint8Array.of(FORMAT_VERSION, deflate ? DEFLATED : PLAIN);
  return Buffer.concat([header, deflate ? deflateRawSync(packed, { level: 1, chunkSize: CHUNK_BYTES }) : packed]);
}

/** Given its `kind`, the record comes back in the current format. Only a shape that has never changed needs none. */
export function decodeRecord<T>(bytes: Uint8Array, kind?: RecordKind): T {
  const [version = 0, packing] = bytes;
  if (version > FORMAT_VERSION) throw new NewerFormatError(version);
  const value = unpack<T>(bytes.subarray(2), packing);
  if (kind) upgrade(value, kind, version);
  return value;
}

function unpack<T>(body: Uint8Array, packing: number | undefined): T {
  try {
    return packr.unpack(packing === DEFLATED ? inflateRawSync(body, { chunkSize: CHUNK_BYTES }) : body);
  } catch (cause) {
    throw new UnreadableRecordError("A record in Flintwork's storage is corrupt.", { cause });
  }
}
