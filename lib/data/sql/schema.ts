import { closest } from "fastest-levenshtein";
import type { Rule } from "../../core/checks.ts";
import { FlintworkError, messageOf } from "../../core/errors.ts";
import { meantBy } from "../columns/misspelling.ts";
import type { DuckDb } from "./duckdb.ts";
import { type Column, nullRow, quoteText } from "./sql-text.ts";
import { type Field, fieldsOf, named, parseType, readAs, type SqlType, typeText } from "./sql-types.ts";
import type { Schema } from "./table-source.ts";

export const schemaRule: Rule = {
  expected: 'an object that gives columns SQL types, such as { id: "bigint", price: "decimal(12, 2)" }',
  accepts(value) {
    const types = typeof value === "object" && !Array.isArray(value) ? Object.values(value ?? {}) : [];
    return types.length > 0 && types.every((type) => typeof type === "string");
  },
};

/** A query that selects one null of this type. The user's type is passed as a string, so that it cannot inject SQL. */
export function nullOfType(written: string): string {
  // Every other name that `saveAsParquet` takes is DuckDB's too.
  return `SELECT from_json('null', ${quoteText(JSON.stringify(written === "bytes" ? "BLOB" : written))})`;
}

/** The user's types, as DuckDB spells them. */
export async function parseSchema(db: DuckDb, schema: Schema = {}): Promise<Column[]> {
  const columns: Column[] = [];
  for (const [name, written] of Object.entries(schema)) {
    const [column] = await db.describe(nullOfType(written)).catch((error) => {
      throw new FlintworkError(`The type of "${name}" cannot be "${written}". ${messageOf(error).split("\n")[0]}`);
    });
    columns.push({ name, type: column?.type ?? written });
  }
  return columns;
}

/** What the files hold, with the user's types, and only the columns that the user has asked for. */
export function withChoices(
  found: readonly Field[],
  declared: readonly Column[],
  wanted: readonly string[] | undefined,
): Field[] {
  const all = [...found];
  for (const { name, type } of declared) {
    const own = columnCalled(found, name);
    all[own ? all.findIndex((each) => each.name === own.name) : all.length] = readAs(found, {
      name: own?.name ?? name,
      type,
    });
  }
  if (all.length === 0) throw new FlintworkError("The input is empty, so its columns are unknown. Give it a schema.");
  if (!wanted) return all;
  return wanted.map((name) => {
    const column = columnCalled(all, name);
    if (column) return column;
    const guess = closest(name, [...all.map((each) => each.name)]);
    throw new FlintworkError(`The input has no column "${name}". Did you mean "${guess}"?`);
  });
}

export function refuseMisspelt(declared: readonly Column[], found: readonly Field[]): void {
  refuseWithin(
    declared.map(({ name, type }) => ({ name, type: parseType(type) })),
    found,
    "",
  );
}

function refuseWithin(declared: readonly Field[], found: readonly Field[], path: string): void {
  const others = found.map(({ name }) => name).filter((name) => !named(declared, name));
  const inside = (type: SqlType): readonly Field[] =>
    typeof type === "object" && "list" in type ? inside(type.list) : fieldsOf(type);
  for (const { name, type } of declared) {
    const own = columnCalled(found, name);
    if (own) refuseWithin(inside(type), inside(own.type), `${path}${name}.`);
    const meant = !own && meantBy(name, others);
    if (!meant) continue;
    const help = `Did you mean "${path}${meant}"? If not, put both columns in the schema.`;
    throw new FlintworkError(`The schema has the column "${path}${name}", which the input does not. ${help}`);
  }
}

/** An option may call a column what its files do, or what SQL does. */
export function columnCalled(fields: readonly Field[], name: string): Field | undefined {
  return fields.find(({ spellings }) => spellings?.includes(name)) ?? named(fields, name);
}

/** With their types as DuckDB spells them. */
export async function describeFields(db: DuckDb, fields: readonly Field[]): Promise<Column[]> {
  return db.describe(nullRow(fields.map(({ name, type }) => ({ name, type: typeText(type) }))));
}
