import { type FileMetaData, parquetSchema, type SchemaElement, type SchemaTree } from "hyparquet";
import type { Columns, LeafType, ParquetType, ReadAs } from "../../columns/column-type.ts";
import { toText } from "../../columns/json.ts";
import { leafOf, readInt96, type Stored, UNITS, Unholdable } from "../../columns/leaf-types.ts";
import type { Row } from "../../columns/rows.ts";
import { exactDateText } from "../../exact-text.ts";

// What a file's schema says: the type of each column, and how to make its values.

/** Makes a value, which is not null, from what the library gives. */
export type Convert = (value: unknown) => unknown;

type Layout =
  | { readonly is: "leaf" | "struct" | "variant" }
  /** `item` is what repeats. In the layouts of old writers, no group wraps it. */
  | { readonly is: "list"; readonly item: SchemaTree; readonly isWrapped: boolean }
  | { readonly is: "map"; readonly entries: SchemaTree; readonly key: SchemaTree; readonly value: SchemaTree };

function layoutOf({ element, children }: SchemaTree): Layout {
  const [child] = children;
  if (!child) return { is: "leaf" };
  const label = element.logical_type?.type ?? element.converted_type;
  if (label === "VARIANT") return { is: "variant" };
  if (children.length > 1 || !isRepeated(child)) return { is: "struct" };
  const [first, second, third] = child.children;
  if (label === "LIST") {
    const isWrapped = first && !second && !["array", `${element.name}_tuple`].includes(child.element.name);
    return isWrapped ? { is: "list", item: first, isWrapped } : { is: "list", item: child, isWrapped: false };
  }
  if ((label !== "MAP" && label !== "MAP_KEY_VALUE") || !first || third) return { is: "struct" };
  // A map with no values is the list of its keys.
  return second
    ? { is: "map", entries: child, key: first, value: second }
    : { is: "list", item: first, isWrapped: true };
}

function isRepeated({ element }: SchemaTree): boolean {
  return element.repetition_type === "REPEATED";
}

/** Gives a leaf column another type. */
type Retype = (type: LeafType, path: readonly string[]) => LeafType;

export function storedColumns(metadata: FileMetaData, retype: Retype = (type) => type): Columns {
  const fieldType = (node: SchemaTree): ParquetType => (isRepeated(node) ? { list: valueType(node) } : valueType(node));

  function valueType(node: SchemaTree): ParquetType {
    const layout = layoutOf(node);
    switch (layout.is) {
      case "leaf":
        return retype(leafType(node.element), node.path);
      case "variant":
        return "json";
      case "list":
        return { list: layout.isWrapped ? fieldType(layout.item) : valueType(layout.item) };
      case "map":
        return { map: [fieldType(layout.key), fieldType(layout.value)] };
      case "struct":
        return { struct: Object.fromEntries(node.children.map((field) => [field.element.name, fieldType(field)])) };
    }
  }

  return new Map(parquetSchema(metadata).children.map((column) => [column.element.name, fieldType(column)]));
}

const BY_LABEL: Readonly<Record<string, LeafType>> = {
  STRING: "string",
  UTF8: "string",
  ENUM: "enum",
  JSON: "json",
  GEOMETRY: "json",
  GEOGRAPHY: "json",
  UUID: "uuid",
  NULL: "null",
  DATE: "date",
  FLOAT16: "float",
  TIMESTAMP_MILLIS: "timestamp",
  TIMESTAMP_MICROS: "timestamp(us)",
  TIME_MILLIS: "time",
  TIME_MICROS: "time(us)",
};

const UNLABELLED = {
  BOOLEAN: "boolean",
  INT32: "int32",
  INT64: "int64",
  INT96: "localTimestamp(us)",
  FLOAT: "float",
  DOUBLE: "double",
  BYTE_ARRAY: "bytes",
} as const;

/** New writers label a column with a logical type, old ones with a converted type, and most with both. */
function leafType(element: SchemaElement): LeafType {
  const { type = "INT32", logical_type: logical, converted_type: converted = "" } = element;
  if (logical?.type === "DECIMAL") return `decimal(${logical.precision},${logical.scale})`;
  if (logical?.type === "INTEGER") return `${logical.isSigned ? "int" : "uint"}${logical.bitWidth}` as LeafType;
  if (logical?.type === "TIME") return `${logical.isAdjustedToUTC ? "utcTime" : "time"}${UNITS[logical.unit]}`;
  if (logical?.type === "TIMESTAMP") {
    return `${logical.isAdjustedToUTC ? "timestamp" : "localTimestamp"}${UNITS[logical.unit]}`;
  }
  if (converted === "DECIMAL") return `decimal(${element.precision ?? 38},${element.scale ?? 0})`;
  if (/^U?INT_/.test(converted)) return converted.toLowerCase().replace("_", "") as LeafType;
  const labelled = BY_LABEL[logical?.type ?? converted];
  return labelled ?? (type === "FIXED_LEN_BYTE_ARRAY" ? `bytes(${element.type_length ?? 1})` : UNLABELLED[type]);
}

/**
 * The library rounds decimals, makes invalid dates, joins map keys that print alike, and misreads old lists. So this
 * takes the labels off those parts of a column, to get what is stored, and returns what converts that instead.
 */
export function takeOverConversion(node: SchemaTree, as: ReadAs, path = node.element.name): Convert | undefined {
  const convert = valueConverter(node, as, path);
  return isRepeated(node) ? eachItem(convert) : convert;
}

function valueConverter(node: SchemaTree, as: ReadAs, path: string): Convert | undefined {
  const layout = layoutOf(node);
  switch (layout.is) {
    case "leaf":
      return leafConverter(node.element, as, path);
    case "variant":
      return undefined;
    case "list": {
      const { item, isWrapped } = layout;
      if (isWrapped) {
        for (const { element } of [node, ...node.children]) unlabel(element);
        node.element.converted_type = "LIST";
        return eachItem(takeOverConversion(item, as, path));
      }
      unlabel(node.element);
      const items = takeOverConversion(item, as, path);
      return (group) => orNull(items, (group as Row)[item.element.name]);
    }
    case "map":
      unlabel(node.element);
      return mapConverter(layout, as, path);
    case "struct":
      return structConverter(node, as, path);
  }
}

function leafConverter(element: SchemaElement, as: ReadAs, path: string): Convert | undefined {
  const read = element.type === "INT96" ? readInt96 : leafOf(leafType(element)).read;
  if (!read) return undefined;
  unlabel(element);
  // The library converts an INT96 unless it has some label.
  if (element.type === "INT96") element.converted_type = "INT_64";
  return (stored) => {
    try {
      return read(stored as Stored, as);
    } catch (error) {
      throw error instanceof Unholdable ? new Unholdable(`"${path}" is ${error.message}`) : error;
    }
  };
}

function structConverter(node: SchemaTree, as: ReadAs, path: string): Convert | undefined {
  const fields = node.children.flatMap((field) => {
    const { name } = field.element;
    const convert = takeOverConversion(field, as, `${path}.${name}`);
    return convert ? [{ name, convert }] : [];
  });
  if (fields.length === 0) return undefined;
  return (struct) => {
    const converted = { ...(struct as Row) };
    for (const { name, convert } of fields) converted[name] = orNull(convert, converted[name]);
    return converted;
  };
}

function mapConverter({ entries, key, value }: Layout & { is: "map" }, as: ReadAs, path: string): Convert {
  // A key becomes text anyway, so it loses nothing by having too many digits for a number.
  const toKey = takeOverConversion(key, as.decimals === "string" ? as : { ...as, decimals: "either" }, path);
  const toValue = takeOverConversion(value, as, path);
  const toEntry = (entry: Row): [string, unknown] => [
    keyText(orNull(toKey, entry[key.element.name])),
    orNull(toValue, entry[value.element.name]),
  ];
  return (group) => Object.fromEntries(((group as Row)[entries.element.name] as Row[]).map(toEntry));
}

/** Different keys give different text. */
function keyText(key: unknown): string {
  if (key instanceof Date) return exactDateText(key);
  return key instanceof Uint8Array ? key.join() : toText(key);
}

function eachItem(convert: Convert | undefined): Convert | undefined {
  return convert && ((items) => (items as unknown[]).map((item) => orNull(convert, item)));
}

export function orNull(convert: Convert | undefined, value: unknown): unknown {
  return value === null || value === undefined ? null : convert ? convert(value) : value;
}

function unlabel(element: SchemaElement): void {
  delete element.converted_type;
  delete element.logical_type;
}
