// Finds a table's fields in a Parquet file: by id at every depth, whatever they were called when it was written.
import { PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { BlobInfo } from "../../../core/ports.ts";
import { Recent } from "../../../core/recent.ts";
import { type Field, fieldsOf, type NameMapping } from "../../tables/iceberg/schema.ts";
import type { Value } from "../../tables/iceberg/values.ts";
import type { DuckDb } from "../duckdb.ts";
import { quotePath } from "../sql-text.ts";
import { constantOf, defaultOf, rebuilt, sqlTypeOf } from "./types.ts";

/** A field as DuckDB reads it from a file. A list has one field, and a map two. */
export interface StoredField {
  readonly id: number | undefined;
  readonly name: string;
  readonly type: string;
  readonly fields: readonly StoredField[];
}

export interface LocalFile {
  readonly file: BlobInfo;
  /** Where it, or at least its footer, is on this disk. */
  readonly path: string;
}

/** By field id, what stands for a field that a file lacks. */
export type Constants = ReadonlyMap<number, Value | null>;

type Element = [name: string, id: number | null, children: number | null, repetition: string, type: string | null];

/** By key and ETag. Most programs query a table more than once. */
const remembered = new Recent<{ fields?: readonly StoredField[] }>(1000);

export async function storedFieldsOf(
  db: DuckDb,
  files: readonly LocalFile[],
  mapping: readonly NameMapping[] | undefined,
): Promise<(readonly StoredField[])[]> {
  const slots = files.map(({ file }) => remembered.get(`${file.etag} ${file.key}`, () => ({})));
  const unread = new Map(files.flatMap(({ path }, index) => (slots[index]?.fields ? [] : [[path, slots[index]]])));
  if (unread.size > 0) {
    const rows = await db.rows<[string, string]>(`
      SELECT file_name, to_json(list(json_array(name, field_id, num_children, repetition_type, duckdb_type) ORDER BY column_id))
      FROM parquet_schema([${[...unread.keys()].map(quotePath).join(", ")}]) GROUP BY file_name`);
    for (const [path, json] of rows) known(unread.get(path)).fields = parse(JSON.parse(json)).fields;
  }
  return files.map(({ file }, index) => {
    const fields = known(slots[index]?.fields);
    if (fields.some(({ id }) => id !== undefined)) return fields;
    if (mapping) return mapped(fields, mapping);
    throw new PermanentError(
      `${file.key} has no field ids, so its columns cannot be matched to the table's. ` +
        "Set the table's property schema.name-mapping.default.",
    );
  });
}

interface Parsed extends StoredField {
  readonly isRepeated: boolean;
  readonly fields: readonly Parsed[];
}

/** Takes one element, and its descendants, off the front. The groups that only make a list or a map are left out. */
function parse(elements: Element[]): Parsed {
  const [name, id, children, repetition, type] = known(elements.shift());
  const fields = Array.from({ length: children ?? 0 }, () => parse(elements));
  const own = { id: id ?? undefined, name, type: type ?? "", isRepeated: repetition === "REPEATED", fields };
  const [inner] = fields;
  if (fields.length !== 1 || !inner?.isRepeated || !/^MAP\(|\]$/.test(own.type)) return own;
  // In Parquet's older lists, the repeated field is the element itself.
  const isElement = inner.fields.length !== 1 || inner.name === "array" || inner.name === `${name}_tuple`;
  if (!own.type.endsWith("]") || !isElement) return { ...own, fields: inner.fields };
  return { ...own, fields: [{ ...inner, type: own.type.slice(0, -2) }] };
}

function mapped(fields: readonly StoredField[], mapping: readonly NameMapping[], parent = ""): StoredField[] {
  return fields.map((field, index) => {
    const name = parent.endsWith("]") ? "element" : parent.startsWith("MAP(") ? ["key", "value"][index] : field.name;
    const found = mapping.find(({ names }) => names.includes(known(name)));
    return { ...field, id: found?.["field-id"], fields: mapped(field.fields, found?.fields ?? [], field.type) };
  });
}

/** Columns are named by their place, so that no name of the file's can clash with another, or with `file_row_number`. */
export function aliasesOf(stored: readonly StoredField[]): string {
  return stored.map((_, index) => `s${index}`).join(", ");
}

/** The value of a field that is in no list or map, from a file that is read with `aliasesOf`. */
export function fieldSql(
  path: readonly Field[],
  stored: readonly StoredField[],
  constants: Constants,
  table = "",
): string {
  const [first, ...rest] = path as [Field, ...Field[]];
  // Keep only the path to this field in each struct, since its other fields may have been dropped.
  const narrowed = (field: Field, [next, ...more]: readonly Field[]): Field =>
    next ? { ...field, type: { type: "struct", fields: [narrowed(next, more)] } } : field;
  const top = among(narrowed(first, rest), stored, (index) => `${table}s${index}`, constants);
  return rest.reduce((sql) => `struct_extract_at(${sql}, 1)`, top);
}

function among(
  field: Field,
  stored: readonly StoredField[],
  reach: (at: number) => string,
  constants: Constants,
): string {
  const index = stored.findIndex(({ id }) => id === field.id);
  if (index >= 0) return converted(reach(index), field, known(stored[index]), constants);
  const constant = constants.get(field.id);
  return constant === undefined ? defaultOf(field["initial-default"], field.type) : constantOf(constant, field.type);
}

function converted(sql: string, field: Field, stored: StoredField, constants: Constants): string {
  const { type } = field;
  const wanted = sqlTypeOf(type);
  if (isAlike(field, stored)) return `CAST(${sql} AS ${wanted})`;
  // A cast between text and bytes would escape them.
  if (typeof type === "string") return `${wanted === "VARCHAR" ? "decode" : "encode"}(${sql})`;
  const value = rebuilt(sql, type, (index, reach) => {
    const inner = known(fieldsOf(type)[index]);
    if (type.type === "struct") return among(inner, stored.fields, reach, constants);
    return converted(reach(index), inner, known(stored.fields[index]), constants);
  });
  return `CAST(${value} AS ${wanted})`;
}

/** Whether a cast, which goes by names, gives the right value. */
function isAlike({ type }: Field, stored: StoredField): boolean {
  if (typeof type === "string") return [sqlTypeOf(type), stored.type].sort().join() !== "BLOB,VARCHAR";
  const fields = fieldsOf(type);
  return (
    fields.length === stored.fields.length &&
    fields.every((field, index) => {
      const own = known(stored.fields[index]);
      return (type.type !== "struct" || (own.id === field.id && own.name === field.name)) && isAlike(field, own);
    })
  );
}
