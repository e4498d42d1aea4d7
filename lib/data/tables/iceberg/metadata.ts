// A table's metadata file. Fields that Flintwork does not know are kept, and written back.
import { gunzipSync } from "node:zlib";
import { parse, stringify } from "lossless-json";
import { FlintworkError, messageOf, PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { Blobs } from "../../../core/ports.ts";
import { bufferOf } from "../../codec/bytes.ts";
import { type Field, pathsOf, type Schema } from "./schema.ts";

/** Ids have 64 bits. One is a bigint only if a number cannot hold it, so equal ids are `===`. */
export type SnapshotId = number | bigint;

export interface Snapshot {
  readonly "snapshot-id": SnapshotId;
  readonly "parent-snapshot-id"?: SnapshotId | undefined;
  readonly "sequence-number"?: number;
  readonly "timestamp-ms": number;
  readonly "manifest-list"?: string;
  /** Version 1 may have this in place of a list. */
  readonly manifests?: readonly string[];
  readonly summary?: Readonly<Record<string, string>> | undefined;
  readonly "schema-id"?: number;
  readonly "key-id"?: string;
}

export interface PartitionField {
  readonly "source-id": number;
  readonly "field-id": number;
  readonly name: string;
  /** Such as `"day"` or `"bucket[16]"`. */
  readonly transform: string;
}

export interface PartitionSpec {
  readonly "spec-id": number;
  readonly fields: readonly PartitionField[];
}

export interface Ref {
  readonly "snapshot-id": SnapshotId;
  readonly type: "branch" | "tag";
  readonly "min-snapshots-to-keep"?: number;
  readonly "max-snapshot-age-ms"?: number;
}

/** A file that another engine has made about one snapshot. */
export interface Statistics {
  readonly "snapshot-id": SnapshotId;
  readonly "statistics-path": string;
}

export interface Metadata {
  readonly "format-version": number;
  readonly "table-uuid"?: string;
  readonly location: string;
  readonly "last-sequence-number": number;
  readonly "last-updated-ms": number;
  readonly "last-column-id": number;
  readonly schemas: readonly Schema[];
  readonly "current-schema-id": number;
  readonly "partition-specs": readonly PartitionSpec[];
  readonly "default-spec-id": number;
  readonly "last-partition-id"?: number;
  readonly "sort-orders"?: readonly object[];
  readonly "default-sort-order-id"?: number;
  readonly properties: Readonly<Record<string, string>>;
  /** -1, null and nothing all mean that there is none. */
  readonly "current-snapshot-id"?: SnapshotId | null;
  readonly snapshots: readonly Snapshot[];
  readonly refs: Readonly<Record<string, Ref>>;
  readonly statistics?: readonly Statistics[] | undefined;
  readonly "partition-statistics"?: readonly Statistics[] | undefined;
  readonly "snapshot-log": readonly { readonly "snapshot-id": SnapshotId; readonly "timestamp-ms": number }[];
  readonly "metadata-log": readonly { readonly "metadata-file": string; readonly "timestamp-ms": number }[];
}

/** What a file of any version may hold. */
export interface StoredMetadata extends Partial<Metadata> {
  readonly schema?: Schema;
  readonly "partition-spec"?: readonly PartitionField[];
}

export const FIRST_PARTITION_ID = 1000;

export function toSnapshotId(id: bigint): SnapshotId {
  return Number.isSafeInteger(Number(id)) ? Number(id) : id;
}

export function parseJson<T>(text: string): T {
  return parse(text, null, (digits) =>
    /^-?\d{16,}$/.test(digits) ? toSnapshotId(BigInt(digits)) : Number(digits),
  ) as T;
}

export function toJson(value: object): string {
  return known(stringify(value));
}

/** The key in `files` of a location, as other engines spell it. */
export function keyOf(location: string): string {
  const key = location.replace(/^s3[an]:/i, "s3:").replace(/^file:\/+/i, "/");
  if (key.startsWith("/") || key.startsWith("s3://")) return key;
  throw new PermanentError(`The table has files at ${location}. Flintwork reaches only S3 and the local disk.`);
}

/** Where a table's new files of one kind go. */
export function folderFor({ location, properties }: Metadata, kind: "data" | "metadata"): string {
  return `${(properties[`write.${kind}.path`] ?? `${location.replace(/\/+$/, "")}/${kind}`).replace(/\/+$/, "")}/`;
}

export function missingFile(location: string): PermanentError {
  return new PermanentError(
    `${location}, a file of an Iceberg table, is missing. Its snapshot may have expired, or the table been moved.`,
  );
}

export async function readFile(files: Blobs, location: string): Promise<Uint8Array> {
  const bytes = await files.get(keyOf(location));
  if (!bytes) throw missingFile(location);
  return bytes;
}

export function parseMetadata(bytes: Uint8Array, location: string): Metadata {
  let stored: StoredMetadata;
  try {
    const isPacked = bytes[0] === 0x1f && bytes[1] === 0x8b;
    stored = parseJson((isPacked ? gunzipSync(bytes) : bufferOf(bytes)).toString());
  } catch (error) {
    throw new FlintworkError(`${location} cannot be read as Iceberg metadata (${messageOf(error)}).`);
  }
  return completed(stored, location);
}

/** Fills in what older versions leave out. */
export function completed(stored: StoredMetadata, what: string): Metadata {
  const { "format-version": version, schema, "partition-spec": fields = [] } = stored ?? {};
  if (version === undefined) throw new FlintworkError(`${what} is not Iceberg metadata.`);
  if (version > 3) throw new FlintworkError(`${what} is of Iceberg version ${version}. Flintwork reads 1 to 3.`);
  const specs = stored["partition-specs"] ?? [{ "spec-id": 0, fields }];
  return {
    ...(stored as Metadata),
    schemas: stored.schemas ?? [{ ...known(schema), "schema-id": schema?.["schema-id"] ?? 0 }],
    "current-schema-id": stored["current-schema-id"] ?? schema?.["schema-id"] ?? 0,
    "partition-specs": specs.map((spec) => ({
      ...spec,
      fields: spec.fields.map((field, at) => ({ ...field, "field-id": field["field-id"] ?? FIRST_PARTITION_ID + at })),
    })),
    "default-spec-id": stored["default-spec-id"] ?? 0,
    "last-sequence-number": stored["last-sequence-number"] ?? 0,
    properties: stored.properties ?? {},
    snapshots: stored.snapshots ?? [],
    refs: stored.refs ?? {},
    "snapshot-log": stored["snapshot-log"] ?? [],
    "metadata-log": stored["metadata-log"] ?? [],
  };
}

export function schemaOf(metadata: Metadata, id = metadata["current-schema-id"]): Schema {
  const schema = metadata.schemas.find((each) => each["schema-id"] === id);
  if (!schema) throw new FlintworkError(`The metadata of ${metadata.location} lacks schema ${id}.`);
  return schema;
}

export function specOf(metadata: Metadata, id = metadata["default-spec-id"]): PartitionSpec {
  const spec = metadata["partition-specs"].find((each) => each["spec-id"] === id);
  if (!spec) throw new FlintworkError(`The metadata of ${metadata.location} lacks partition spec ${id}.`);
  return spec;
}

/** Every field that the table has had, dropped ones included, as it last stood. */
export function allPathsOf(metadata: Metadata): Map<number, readonly Field[]> {
  return new Map([...metadata.schemas, schemaOf(metadata)].flatMap((schema) => [...pathsOf(schema)]));
}

/**
 * Also looks at the schemas, because some catalogs leave nested fields out of `last-column-id`. An id must never be
 * reused.
 */
export function lastColumnIdOf(metadata: Metadata): number {
  return Math.max(metadata["last-column-id"], ...allPathsOf(metadata).keys());
}

export function snapshotWith(metadata: Metadata, id: SnapshotId | null | undefined): Snapshot | undefined {
  return metadata.snapshots.find((each) => each["snapshot-id"] === id);
}

export function currentSnapshot(metadata: Metadata): Snapshot | undefined {
  const id = metadata["current-snapshot-id"] ?? -1;
  const snapshot = snapshotWith(metadata, id);
  if (!snapshot && id !== -1) throw new FlintworkError(`The metadata of ${metadata.location} lacks snapshot ${id}.`);
  return snapshot;
}

/** A snapshot and its ancestors, newest first, as far as they have not expired. */
export function ancestry(metadata: Metadata, head = currentSnapshot(metadata)): Snapshot[] {
  const byId = new Map(metadata.snapshots.map((each) => [each["snapshot-id"], each]));
  const line: Snapshot[] = [];
  for (let each = head; each; each = byId.get(each["parent-snapshot-id"] ?? -1)) {
    byId.delete(each["snapshot-id"]);
    line.push(each);
  }
  return line;
}
