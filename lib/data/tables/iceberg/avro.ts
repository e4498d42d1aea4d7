/// <reference path="./avsc.d.ts" />
// Avro files as Iceberg uses them: a field is known by its id. The library drops ids from the headers that it writes.
import { createHash } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type avsc from "avsc";
import { FlintworkError, messageOf } from "../../../core/errors.ts";
import { Recent } from "../../../core/recent.ts";
import { bufferOf } from "../../codec/bytes.ts";
import { FIRST_PARTITION_ID } from "./metadata.ts";

export type AvroType = string | readonly AvroType[] | AvroObject;

export interface AvroObject {
  readonly type: AvroType;
  readonly name?: string;
  readonly "field-id"?: number;
  readonly fields?: readonly AvroObject[];
  readonly items?: AvroType;
  readonly [attribute: string]: unknown;
}

export interface AvroFile<T> {
  readonly header: Readonly<Record<string, string>>;
  readonly records: T[];
}

/** What records call the field of each id. Any other is `f` and its id. */
export type FieldNames = ReadonlyMap<number, string>;

interface Header {
  readonly magic: Buffer;
  readonly meta: Readonly<Record<string, Buffer>>;
  readonly sync: Buffer;
}

const MAGIC = Buffer.from("Obj\x01", "latin1");
const SYNC = { name: "sync", type: { type: "fixed", name: "Sync", size: 16 } };
const HEADER = record("Header", [
  { name: "magic", type: { type: "fixed", name: "Magic", size: 4 } },
  { name: "meta", type: { type: "map", values: "bytes" } },
  SYNC,
]);
const BLOCK = record("Block", [{ name: "count", type: "long" }, { name: "data", type: "bytes" }, SYNC]);

let library: Promise<typeof import("avsc/lib/types.js")> | undefined;
const compiled = new Recent<avsc.Type>(16);

export function record(name: string, fields: readonly AvroObject[]): AvroObject {
  return { type: "record", name, fields };
}

export function namesIn(type: AvroType): [number, string][] {
  if (typeof type === "string") return [];
  if (!("type" in type)) return type.flatMap(namesIn);
  const { "field-id": id, name = "", fields = [], items = [] } = type;
  return [...(id === undefined ? [] : [[id, name] as [number, string]]), ...namesIn([type.type, fields, items])];
}

export async function readAvro<T>(bytes: Buffer, names: FieldNames, location: string): Promise<AvroFile<T>> {
  const [headerType, blockType] = [await compile(HEADER), await compile(BLOCK)];
  try {
    if (!bytes.subarray(0, 4).equals(MAGIC)) throw new Error("it is not Avro, or is encrypted");
    const start = next<Header>(headerType, bytes, 0);
    const header = Object.fromEntries(Object.entries(start.value.meta).map(([key, value]) => [key, String(value)]));
    const type = await compile(JSON.parse(header["avro.schema"] ?? ""), names);
    const records: T[] = [];
    for (let at = start.offset; at < bytes.length; ) {
      const block = next<{ count: number; data: Buffer }>(blockType, bytes, at);
      const data = await unpack(block.value.data, header["avro.codec"]);
      for (let [left, inBlock] = [block.value.count, 0]; left > 0; left--) {
        const { value, offset } = next<T>(type, data, inBlock);
        records.push(value);
        inBlock = offset;
      }
      at = block.offset;
    }
    return { header, records };
  } catch (error) {
    throw new FlintworkError(`${location} cannot be read (${messageOf(error)}).`);
  }
}

export async function writeAvro(schema: AvroObject, names: FieldNames, file: AvroFile<object>): Promise<Buffer> {
  const type = await compile(schema, names);
  const data = deflateRawSync(Buffer.concat(file.records.map((each) => type.toBuffer(withBuffers(each)))));
  const sync = createHash("sha256").update(data).digest().subarray(0, 16);
  const header = { ...file.header, "avro.schema": JSON.stringify(schema), "avro.codec": "deflate" };
  const meta = Object.fromEntries(Object.entries(header).map(([key, value]) => [key, Buffer.from(value)]));
  const blocks =
    file.records.length > 0 ? [(await compile(BLOCK)).toBuffer({ count: file.records.length, data, sync })] : [];
  return Buffer.concat([(await compile(HEADER)).toBuffer({ magic: MAGIC, meta, sync }), ...blocks]);
}

/** The library accepts bytes only as a Buffer, and a Buffer that a step recorded comes back as a plain Uint8Array. */
function withBuffers(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Uint8Array) return bufferOf(value);
  if (Array.isArray(value)) return value.map(withBuffers);
  const copy: Record<string, unknown> = { ...value };
  for (const name in copy) copy[name] = withBuffers(copy[name]);
  return copy;
}

function next<T>(type: avsc.Type, bytes: Buffer, at: number): { value: T; offset: number } {
  const decoded = type.decode(bytes, at);
  if (decoded.offset < 0) throw new Error("it is cut short");
  return decoded;
}

async function unpack(data: Buffer, codec = "null"): Promise<Buffer> {
  switch (codec) {
    case "null":
      return data;
    case "deflate":
      return inflateRawSync(data);
    case "zstandard":
      return Buffer.from((await import("fzstd")).decompress(data));
    case "snappy": {
      // The block begins with its length, seven bits to a byte, and is followed by a checksum.
      const lengthBytes = data.subarray(0, data.findIndex((byte) => byte < 128) + 1);
      const unpacked = Buffer.alloc(lengthBytes.reduceRight((sum, byte) => sum * 128 + (byte % 128), 0));
      (await import("hyparquet")).snappyUncompress(data.subarray(0, -4), unpacked);
      return unpacked;
    }
    default:
      throw new Error(`its codec, ${codec}, is not supported`);
  }
}

async function compile(schema: AvroObject, names: FieldNames = new Map()): Promise<avsc.Type> {
  library ??= import("avsc/lib/types.js");
  const { Type, builtins } = (await library).default;
  return compiled.get(JSON.stringify(schema), () => {
    const exactLong = builtins.LongType.__with({
      fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
      toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
      fromJSON: BigInt,
      toJSON: Number,
      isValid: (value: unknown) => typeof value === "bigint",
      compare: (a: bigint, b: bigint) => Number(a - b),
    });
    const prepared = (type: AvroType, isExact: boolean): unknown => {
      if (typeof type === "string") return isExact && type === "long" ? exactLong : type;
      if (!("type" in type)) return type.map((each) => prepared(each, isExact));
      if (type.type === "long") return prepared("long", isExact);
      const fields = type.fields?.map(({ "field-id": id, ...field }) => {
        const name = id === undefined ? field.name : (names.get(id) ?? `f${id}`);
        // Ids and partition values need all 64 bits. Counts are quicker as numbers.
        const needsAll = Boolean(name?.endsWith("snapshot_id")) || (id ?? 0) >= FIRST_PARTITION_ID;
        return { name, default: field.default === null ? null : undefined, type: prepared(field.type, needsAll) };
      });
      return { ...type, fields, items: type.items && prepared(type.items, false) };
    };
    return Type.forSchema(prepared(schema, false) as avsc.Schema, { wrapUnions: "never" });
  });
}
