// A `Date` cannot represent a plain day, and a number cannot hold every decimal. So DuckDB formats the values to print.
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { streamRows } from "../../../data/sql/js-values.ts";
import type { Column } from "../../../data/sql/sql-text.ts";
import { bitsOf, isFloat, mapLeaves, parseType, typeText } from "../../../data/sql/sql-types.ts";

export interface Printable {
  readonly columns: readonly Column[];
  readonly rows: readonly (readonly unknown[])[];
}

/** Each value is text or null. For JSON, it is so only where JSON has no type for it. */
export async function* printableRows(
  db: DuckDb,
  query: string,
  columns: readonly Column[],
  asJson: boolean,
): AsyncGenerator<unknown[][]> {
  const items = columns.map(({ type }, at) => `CAST(#${at + 1} AS ${asJson ? jsonTypeOf(type) : "VARCHAR"}) AS c${at}`);
  for await (const rows of streamRows(db, `SELECT ${items.join(", ")} FROM (${query})`, "string")) {
    yield rows.map((row) => Object.values(row as object));
  }
}

function jsonTypeOf(type: string): string {
  const isKept = (leaf: string): boolean => leaf === "BOOLEAN" || leaf === "JSON" || isFloat(leaf) || !!bitsOf(leaf);
  return typeText(mapLeaves(parseType(type), (leaf) => (isKept(leaf) ? leaf : "VARCHAR")));
}
