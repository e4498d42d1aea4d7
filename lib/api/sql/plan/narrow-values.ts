/**
 * A quantile of all rows needs only the values near its rank, and how many lie on each side. A first pass finds bounds
 * that are sure to hold it. Each value outside them is then replaced by a bound, which changes no rank and leaves few
 * values to tally.
 */
import type { Exchanges } from "./exchanges.ts";
import { asTable, type Fragment, projected, selectFrom, wrapped } from "./fragment.ts";
import { together } from "./joins.ts";
import type { FromTally } from "./relation.ts";

/** Each task sorts its values, and reports one in so many. */
const STEP = 500;

export interface Wanted {
  readonly value: FromTally["value"];
  readonly fractions: readonly number[];
}

/** `rows` have a column for each value, and can be read more than once. */
export function narrowValues(exchanges: Exchanges, rows: Fragment, wanted: readonly Wanted[]): Fragment {
  let all = rows;
  const definitions = wanted.map(({ value, fractions }) => {
    const { id } = value;
    const ascending = [...new Set(fractions)].sort((a, b) => a - b);
    const bounds = boundsOf(exchanges, rows, value, ascending);
    all = together([all, bounds], `(${asTable(all)} CROSS JOIN ${asTable(bounds)})`, [
      ...all.columns,
      ...bounds.columns,
    ]);
    const cases = ascending.map((_, index) => {
      const [low, high] = [`low_${index}_${id}`, `high_${index}_${id}`];
      return `WHEN ${id} < ${low} THEN ${low} WHEN (${id} > ${high}) IS NOT TRUE THEN ${id}`;
    });
    return { id, sql: `CASE ${cases.join(" ")} ELSE high_${ascending.length - 1}_${id} END`, uses: [id] };
  });
  return projected(all, rows.columns, definitions);
}

/** One row, with a low and a high bound for each fraction. A bound is null if there is none on that side. */
function boundsOf(exchanges: Exchanges, rows: Fragment, { id, type }: Wanted["value"], fractions: number[]): Fragment {
  const sorted = `SELECT ${id} FROM (${selectFrom(rows, [id])}) WHERE ${id} IS NOT NULL ORDER BY ${id}`;
  const ranked = `SELECT ${id}, row_number() OVER () AS nth FROM (${sorted})`;
  const isFirst = exchanges.column("is_first_of_task", "BOOLEAN");
  const sql = `SELECT ${id}, nth = 1 AS ${isFirst} FROM (${ranked}) WHERE nth = 1 OR nth % ${STEP} = 0`;
  const marks = exchanges.gathered({ ...wrapped(rows, sql, [id, isFirst]), reads: Infinity }, "as a sample");
  const all = selectFrom(marks, [
    `list(${id} ORDER BY ${id}) FILTER (WHERE NOT ${isFirst}) AS marks`,
    `count(*) FILTER (WHERE ${isFirst}) AS tasks`,
  ]);
  // A mark stands for STEP values, and each task may have up to that many more on either side of any bound.
  const items = fractions.flatMap((fraction, index) => [
    { id: `low_${index}_${id}`, at: `nullif(greatest(0, floor(${fraction}::DOUBLE * len(marks)) - tasks - 1), 0)` },
    { id: `high_${index}_${id}`, at: `ceil(${fraction}::DOUBLE * (len(marks) + tasks)) + 1` },
  ]);
  const picks = items.map(({ id: bound, at }) => `marks[CAST(${at} AS BIGINT)] AS ${exchanges.column(bound, type)}`);
  const columns = items.map((item) => item.id);
  const bounds = { ...wrapped(marks, `SELECT ${picks.join(", ")} FROM (${all})`, columns), isRepeatable: false };
  return exchanges.copied(bounds, "as bounds for a quantile");
}
