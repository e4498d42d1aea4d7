// The records of manifest lists and manifests. Those of every version are read into these, and version 2's are written.
import { type AvroObject, type AvroType, type FieldNames, namesIn, record } from "./avro.ts";
import type { Value } from "./values.ts";

export const DATA = 0;
export const POSITION_DELETES = 1;
export const EQUALITY_DELETES = 2;

export const EXISTING = 0;
export const ADDED = 1;
export const DELETED = 2;

/** An entry of a manifest list. Version 1 may lack the counts. */
export interface Manifest {
  readonly manifest_path: string;
  readonly manifest_length: number;
  readonly partition_spec_id: number;
  /** `DATA`, or 1 for either kind of deletes. */
  readonly content: number;
  readonly sequence_number: number;
  readonly min_sequence_number: number;
  readonly added_snapshot_id: bigint;
  readonly added_files_count?: number | null;
  readonly existing_files_count?: number | null;
  readonly deleted_files_count?: number | null;
  readonly added_rows_count?: number | null;
  readonly existing_rows_count?: number | null;
  readonly deleted_rows_count?: number | null;
  readonly partitions?: readonly Summary[] | null;
  readonly key_metadata?: Uint8Array | null;
}

/** Of one partition field's values in a manifest. */
export interface Summary {
  readonly contains_null: boolean;
  readonly contains_nan?: boolean | null;
  readonly lower_bound?: Uint8Array | null;
  readonly upper_bound?: Uint8Array | null;
}

export interface Entry {
  readonly status: number;
  readonly snapshot_id: bigint;
  readonly sequence_number: number;
  readonly file_sequence_number: number;
  readonly data_file: ContentFile;
}

export type ByField<T> = readonly { readonly key: number; readonly value: T }[] | null;

/** A data file or a delete file. */
export interface ContentFile {
  readonly content: number;
  readonly file_path: string;
  readonly file_format: string;
  /** In the order of its spec's fields. */
  readonly partition: readonly (Value | null)[];
  readonly record_count: number;
  readonly file_size_in_bytes: number;
  readonly column_sizes?: ByField<number>;
  readonly value_counts?: ByField<number>;
  readonly null_value_counts?: ByField<number>;
  readonly nan_value_counts?: ByField<number>;
  readonly lower_bounds?: ByField<Uint8Array>;
  readonly upper_bounds?: ByField<Uint8Array>;
  readonly key_metadata?: Uint8Array | null;
  readonly equality_ids?: readonly number[] | null;
  readonly referenced_data_file?: string | null;
  /** Where a deletion vector is in its file. */
  readonly content_offset?: number | null;
  readonly content_size_in_bytes?: number | null;
}

export function valueFor<T>(values: ByField<T> | undefined, id: number): T | undefined {
  return values?.find(({ key }) => key === id)?.value;
}

export function optional(id: number, name: string, type: AvroType): AvroObject {
  return { name, type: ["null", type], default: null, "field-id": id };
}

function required(id: number, name: string, type: AvroType): AvroObject {
  return { name, type, "field-id": id };
}

function list(id: number, items: AvroType): AvroObject {
  return { type: "array", items, "element-id": id };
}

function byField(keyId: number, value: AvroType): AvroObject {
  const pair = [required(keyId, "key", "int"), required(keyId + 1, "value", value)];
  return { type: "array", logicalType: "map", items: record(`k${keyId}_v${keyId + 1}`, pair) };
}

const SUMMARY = record("r508", [
  required(509, "contains_null", "boolean"),
  optional(518, "contains_nan", "boolean"),
  optional(510, "lower_bound", "bytes"),
  optional(511, "upper_bound", "bytes"),
]);

export const LIST_SCHEMA = record("manifest_file", [
  required(500, "manifest_path", "string"),
  required(501, "manifest_length", "long"),
  required(502, "partition_spec_id", "int"),
  required(517, "content", "int"),
  required(515, "sequence_number", "long"),
  required(516, "min_sequence_number", "long"),
  required(503, "added_snapshot_id", "long"),
  required(504, "added_files_count", "int"),
  required(505, "existing_files_count", "int"),
  required(506, "deleted_files_count", "int"),
  required(512, "added_rows_count", "long"),
  required(513, "existing_rows_count", "long"),
  required(514, "deleted_rows_count", "long"),
  optional(507, "partitions", list(508, SUMMARY)),
  optional(519, "key_metadata", "bytes"),
]);

export function entrySchema(partition: readonly AvroObject[]): AvroObject {
  const file = record("r2", [
    required(134, "content", "int"),
    required(100, "file_path", "string"),
    required(101, "file_format", "string"),
    required(102, "partition", record("r102", partition)),
    required(103, "record_count", "long"),
    required(104, "file_size_in_bytes", "long"),
    optional(108, "column_sizes", byField(117, "long")),
    optional(109, "value_counts", byField(119, "long")),
    optional(110, "null_value_counts", byField(121, "long")),
    optional(137, "nan_value_counts", byField(138, "long")),
    optional(125, "lower_bounds", byField(126, "bytes")),
    optional(128, "upper_bounds", byField(129, "bytes")),
    optional(131, "key_metadata", "bytes"),
    optional(132, "split_offsets", list(133, "long")),
    optional(135, "equality_ids", list(136, "int")),
    optional(140, "sort_order_id", "int"),
    optional(143, "referenced_data_file", "string"),
  ]);
  return record("manifest_entry", [
    required(0, "status", "int"),
    optional(1, "snapshot_id", "long"),
    optional(3, "sequence_number", "long"),
    optional(4, "file_sequence_number", "long"),
    required(2, "data_file", file),
  ]);
}

export const FIELD_NAMES: FieldNames = new Map([
  ...namesIn([LIST_SCHEMA, entrySchema([])]),
  [144, "content_offset"],
  [145, "content_size_in_bytes"],
]);
