import type { SchemaElement } from "hyparquet-writer";
import { toJson } from "../../../../columns/json.ts";

export type ParquetType =
  "string" | "boolean" | "int32" | "int64" | "float" | "double" | "timestamp" | "date" | "bytes" | "json";

interface ColumnType {
  readonly element: Omit<SchemaElement, "name">;
  /** The value to store, or `undefined` if this type cannot hold it. */
  store(value: unknown): unknown;
}

function whole(value: unknown, bits: number): bigint | undefined {
  if (typeof value !== "bigint" && !Number.isSafeInteger(value)) return undefined;
  const big = BigInt(value as bigint | number);
  return BigInt.asIntN(bits, big) === big ? big : undefined;
}

const ifNumber = (value: unknown): unknown => (typeof value === "number" ? value : undefined);
const ifDate = (value: unknown): unknown =>
  value instanceof Date && !Number.isNaN(+value) ? new Date(value) : undefined;

export const PARQUET_TYPES: Record<ParquetType, ColumnType> = {
  string: {
    element: { type: "BYTE_ARRAY", converted_type: "UTF8" },
    store: (value) => (typeof value === "string" ? value : undefined),
  },
  boolean: { element: { type: "BOOLEAN" }, store: (value) => (typeof value === "boolean" ? value : undefined) },
  int32: { element: { type: "INT32" }, store: (value) => (whole(value, 32) === undefined ? undefined : Number(value)) },
  int64: { element: { type: "INT64" }, store: (value) => whole(value, 64) },
  float: { element: { type: "FLOAT" }, store: ifNumber },
  double: { element: { type: "DOUBLE" }, store: ifNumber },
  timestamp: {
    element: {
      type: "INT64",
      converted_type: "TIMESTAMP_MILLIS",
      logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MILLIS" },
    },
    store: ifDate,
  },
  date: { element: { type: "INT32", converted_type: "DATE" }, store: ifDate },
  bytes: {
    element: { type: "BYTE_ARRAY" },
    store: (value) => (value instanceof Uint8Array ? new Uint8Array(value) : undefined),
  },
  json: { element: { type: "BYTE_ARRAY", converted_type: "UTF8" }, store: toJson },
};

/** A number is always a double: whether all of a column's numbers are whole is more than one task can know. */
export function inferType(value: unknown): ParquetType {
  if (typeof value === "string") return "string";
  if (typeof value === "boolean") return "boolean";
  if (typeof value === "number") return "double";
  if (typeof value === "bigint") return "int64";
  if (value instanceof Date) return "timestamp";
  return value instanceof Uint8Array ? "bytes" : "json";
}
