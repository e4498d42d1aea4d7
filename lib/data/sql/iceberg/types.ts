// Iceberg's types and values in DuckDB's SQL.
import { PermanentError } from "../../../core/errors.ts";
import { bufferOf } from "../../codec/bytes.ts";
import { digitsOf, fieldsOf, kindOf, type Type } from "../../tables/iceberg/schema.ts";
import { holdsBytes, isFloat, textOf, type Value } from "../../tables/iceberg/values.ts";
import { quoteName, quoteText } from "../sql-text.ts";

const PRIMITIVES: Readonly<Record<string, string>> = {
  boolean: "BOOLEAN",
  int: "INTEGER",
  long: "BIGINT",
  float: "FLOAT",
  double: "DOUBLE",
  date: "DATE",
  time: "TIME",
  timestamp: "TIMESTAMP",
  timestamptz: "TIMESTAMP WITH TIME ZONE",
  timestamp_ns: "TIMESTAMP_NS",
  timestamptz_ns: "TIMESTAMPTZ_NS",
  string: "VARCHAR",
  uuid: "UUID",
  fixed: "BLOB",
  binary: "BLOB",
  variant: "VARIANT",
  unknown: '"NULL"',
};

/** A type that is not supported is `BLOB`, so that the table's other columns can be read. */
export function sqlTypeOf(type: Type): string {
  const [digits, fields] = [digitsOf(type), fieldsOf(type)];
  if (digits) return `DECIMAL(${digits.precision},${digits.scale})`;
  const [first, second] = fields.map((field) => sqlTypeOf(field.type));
  switch (kindOf(type)) {
    case "struct":
      return `STRUCT(${fields.map((field) => `${quoteName(field.name)} ${sqlTypeOf(field.type)}`).join(", ")})`;
    case "list":
      return `${first}[]`;
    case "map":
      return `MAP(${first}, ${second})`;
    default:
      return PRIMITIVES[kindOf(type)] ?? "BLOB";
  }
}

export function checkSupported(name: string, type: Type): void {
  for (const field of fieldsOf(type)) checkSupported(name, field.type);
  if (typeof type !== "string" || digitsOf(type) || Object.hasOwn(PRIMITIVES, kindOf(type))) return;
  throw new PermanentError(`The column ${name} is of Iceberg's type ${type}, which is not supported. Leave it out.`);
}

/** An expression of a primitive type, as one that reaches JavaScript as a `Value`. An infinite time gives null. */
export function toValueSql(sql: string, type: Type): string {
  if (type === "string") return `encode(${sql})`;
  if (holdsBytes(type)) return `CAST(${sql} AS BLOB)`;
  if (isFloat(type)) return `CAST(${sql} AS DOUBLE)`;
  if (digitsOf(type)) return `CAST(replace(CAST(${sql} AS VARCHAR), '.', '') AS HUGEINT)`;
  if (type === "date") return `date_diff('day', DATE '1970-01-01', ${sql})`;
  if (kindOf(type).startsWith("time")) return `epoch_${kindOf(type).endsWith("_ns") ? "ns" : "us"}(${sql})`;
  return `CAST(${sql} AS BIGINT)`;
}

export function constantOf(value: Value | null, type: Type): string {
  return `CAST(${value === null ? "NULL" : untyped(value, type)} AS ${sqlTypeOf(type)})`;
}

function untyped(value: Value, type: Type): string {
  if (typeof value === "object") {
    const bytes = bufferOf(value);
    return type === "string" ? quoteText(bytes.toString()) : `from_hex('${bytes.toString("hex")}')`;
  }
  if (type === "date") return `DATE '1970-01-01' + CAST(${value} AS INTEGER)`;
  if (type === "time") return `TIME '00:00' + to_microseconds(${value})`;
  if (kindOf(type).startsWith("timestamp"))
    return `make_timestamp${kindOf(type).endsWith("_ns") ? "_ns" : ""}(CAST(${value} AS BIGINT))`;
  const scale = digitsOf(type)?.scale;
  if (!scale) return `'${textOf(value)}'`;
  const digits = String(value < 0 ? -value : value).padStart(scale + 1, "0");
  return `'${value < 0 ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}'`;
}

/** A field's default, as a schema's JSON gives it. */
export function defaultOf(json: unknown, type: Type): string {
  return `CAST(${json === undefined || json === null ? "NULL" : untypedDefault(json, type)} AS ${sqlTypeOf(type)})`;
}

function untypedDefault(json: unknown, type: Type): string {
  const listOf = (items: unknown, item: Type): string =>
    `[${(items as unknown[]).map((each) => defaultOf(each, item)).join(", ")}]`;
  if (typeof type === "string") return `${sqlTypeOf(type) === "BLOB" ? "from_hex" : ""}(${quoteText(String(json))})`;
  const parts = json as Readonly<Record<string, unknown>>;
  if (type.type === "list") return listOf(json, type.element);
  if (type.type === "map") return `map(${listOf(parts.keys, type.key)}, ${listOf(parts.values, type.value)})`;
  return structOf(
    type.fields.map((each) => [each.name, defaultOf(parts[each.id] ?? each["initial-default"], each.type)]),
  );
}

export function structOf(fields: readonly (readonly [name: string, sql: string])[]): string {
  return `struct_pack(${fields.map(([name, sql]) => `${quoteName(name)} := ${sql}`).join(", ")})`;
}

/** Makes a struct, a list or a map anew. `part` gives each field's SQL, from a way to reach the old value's fields. */
export function rebuilt(
  sql: string,
  type: Exclude<Type, string>,
  part: (index: number, reach: (oldIndex: number) => string) => string,
): string {
  if (type.type === "struct") {
    const reach = (index: number): string => `struct_extract_at(${sql}, ${index + 1})`;
    return `CASE WHEN ${sql} IS NOT NULL THEN ${structOf(type.fields.map(({ name }, at) => [name, part(at, reach)]))} END`;
  }
  // An inner lambda needs no outer one's parameter, so it may hide it.
  if (type.type === "list") return `list_transform(${sql}, lambda item: ${part(0, () => "item")})`;
  const entry = structOf(["key", "value"].map((name, at) => [name, part(at, () => `struct_extract(item, '${name}')`)]));
  return `map_from_entries(list_transform(map_entries(${sql}), lambda item: ${entry}))`;
}
