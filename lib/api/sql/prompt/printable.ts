// A `Date` cannot represent a plain day, and a number cannot hold every decimal. So DuckDB formats the values to print.
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { streamRows } from "../../../data/sql/js-values.ts";
import type { Column } from "../../../data/sql/sql-text.ts";
import { bitsOf, mapLeaves, parseType, typeText } from "../../../data/sql/sql-types.ts";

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
  const items = columns.map(
    ({ type }, at) => `${asJson ? forJson(`#${at + 1}`, type) : `CAST(#${at + 1} AS VARCHAR)`} AS c${at}`,
  );
  for await (const rows of streamRows(db, `SELECT ${items.join(", ")} FROM (${query})`, "string")) {
    yield rows.map((row) => Object.values(row as object));
  }
}

/** A `float` goes through its text, so that 0.1 gains no digits as a number. */
function forJson(sql: string, type: string): string {
  const isKept = (leaf: string): boolean => /^(BOOLEAN|JSON|DOUBLE)$/.test(leaf) || !!bitsOf(leaf);
  const withFloatsAs = (float: string): string =>
    typeText(mapLeaves(parseType(type), (leaf) => (leaf === "FLOAT" ? float : isKept(leaf) ? leaf : "VARCHAR")));
  return `CAST(CAST(${sql} AS ${withFloatsAs("VARCHAR")}) AS ${withFloatsAs("DOUBLE")})`;
}
