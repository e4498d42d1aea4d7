// DuckDB's table macros are given a table by name. Written out, they read it as any subquery does.
import { FlintworkError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { calls } from "./functions.ts";
import {
  constant,
  type Expression,
  everythingIn,
  type QueryNode,
  type Syntax,
  subqueryRef,
  tableRef,
  template,
} from "./syntax.ts";

const MACROS = new Set(["histogram", "histogram_values"]);

/** Both have these parameters. DuckDB's catalog does not give the defaults. */
const PARAMETERS = {
  source: undefined,
  col_name: undefined,
  bin_count: constant("INTEGER", "10"),
  technique: constant("STRING", "auto"),
};

/** Puts each macro's own query in the place of its call, in the tree itself. */
export async function expandTableMacros(db: DuckDb, node: QueryNode): Promise<void> {
  for (const ref of everythingIn(node)) {
    if (ref.type !== "TABLE_FUNCTION" || !calls(ref.function as Syntax, MACROS)) continue;
    const body = await bodyOf(db, known(ref.function));
    await expandTableMacros(db, body);
    Object.assign(ref, subqueryRef(body), { alias: ref.alias || ref.function?.function_name, function: undefined });
  }
}

async function bodyOf(db: DuckDb, call: Expression): Promise<QueryNode> {
  const name = known(call.function_name).toLowerCase();
  const names = Object.keys(PARAMETERS);
  const given: Record<string, Expression | undefined> = { ...PARAMETERS };
  for (const [index, each] of (call.arguments ?? []).entries()) {
    given[each.name.toLowerCase() || (names[index] ?? "")] = { ...each.expression, alias: "" };
  }
  const table = given.source?.column_names?.join(".") ?? given.source?.literal?.text;
  if (table === undefined || !given.col_name || Object.keys(given).length > names.length) {
    throw new FlintworkError(`${name} takes a table and a column, and then bin_count and technique if you wish.`);
  }
  const [[sql] = [""]] = await db.rows<[string]>(
    `SELECT macro_definition FROM duckdb_functions() WHERE function_type = 'table_macro' AND function_name = ${quoteText(name)}`,
  );
  // The macro's own names must not hide the user's.
  const own = withOtherBinApart(sql)
    .replaceAll('query_table(CAST("source" AS VARCHAR))', "macro_input")
    .replace(/\b(bins|x)\b(?! <)/g, "macro_$1");
  return template(db, own, { ...(given as Record<string, Expression>), macro_input: tableRef(table) });
}

/**
 * DuckDB counts the values that are in no bin under a key such as '' or 255, which a bin may have too. Tasks' counts
 * cannot be merged into a map that has a key twice, so this counts those values in a map of their own.
 */
function withOtherBinApart(sql: string): string {
  const entries = (bins: string, not: string): string =>
    `map_entries(histogram_exact(col_name, ${bins}) FILTER (WHERE ${not} list_contains(bins, col_name)))`;
  return sql
    .replace("histogram(col_name, bins)", "map_entries($&)")
    .replace("histogram_exact(col_name, bins)", `list_concat(${entries("bins", "")}, ${entries("bins[:0]", "NOT")})`)
    .replace("unnest(map_keys(histogram))", "struct_extract(unnest(histogram), 'key')")
    .replace("unnest(map_values(histogram))", "struct_extract(unnest(histogram), 'value')");
}
