import { PermanentError } from "../../../core/errors.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { contains, type Expression, printExpressions } from "./syntax.ts";

/** The value of a count that is the same in every task, such as `10`, a parameter or `2 * 5`. */
export async function wholeNumberOf(db: DuckDb, expression: Expression): Promise<number | undefined> {
  if (expression.literal?.kind === "INTEGER") return Number(expression.literal.text);
  if (contains(expression, (part) => !/^(CONSTANT|CAST)$/.test(part.class) && !part.is_operator)) return undefined;
  const [sql] = await printExpressions(db, [expression]);
  const [[value = null] = []] = await db.rows<[bigint | null]>(`SELECT CAST(${sql} AS BIGINT)`).catch((error) => {
    if (error instanceof PermanentError) return [];
    throw error;
  });
  return value === null ? undefined : Number(value);
}
