// A running window over all rows, such as a rank or a running total. Each task takes a range of the rows in the window's
// order, and corrects its own results by a summary of the other ranges.
import { known } from "../../../core/known.ts";
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, isWhole, itemsOf, numbered, projected, selectFrom, wrapped } from "./fragment.ts";
import { together } from "./joins.ts";
import type { TwoSteps, Window, WindowCall } from "./relation.ts";
import { RANGE, ranged } from "./sorts.ts";

export const OVER_ALL_ROWS = "for a window over all rows";

export function placeRunning(
  exchanges: Exchanges,
  { definitions, order = [], columns }: Pick<Window, "definitions" | "order" | "columns">,
  input: Fragment,
): Fragment {
  const rows = inRanges(exchanges, input, order);
  if (isWhole(rows)) return { ...projected(rows, columns, definitions), isRepeatable: false };

  const carried = definitions.flatMap(({ running }) => known(running).carried);
  const partials = carried.map(({ id, steps }) => {
    return { id: exchanges.column(`partial_${id}`, steps.type), sql: steps.partial, uses: [] };
  });
  const summarised = [RANGE, ...partials.map(({ id }) => id)];
  const byRange = wrapped(rows, `${selectFrom(rows, itemsOf(summarised, partials))} GROUP BY ${RANGE}`, summarised);
  const summary = exchanges.copied({ ...byRange, isRepeatable: false }, "as a summary of each range");

  const isEarlier = `${RANGE} < (${selectFrom(rows, [`min(${RANGE})`])})`;
  const merged = carried.map(({ id, of, steps }) => {
    return `${steps.merge.join(of === "all" ? `partial_${id}` : `CASE WHEN is_earlier THEN partial_${id} END`)} AS ${id}`;
  });
  const marked = selectFrom(summary, [...summarised, `${isEarlier} AS is_earlier`]);
  const both = together(
    [rows, summary],
    `(${rows.from} CROSS JOIN (SELECT ${merged.join(", ")} FROM (${marked})))`,
    rows.columns,
  );
  const corrected = definitions.map((each) => ({ ...each, sql: known(each.running).sql }));
  const { isOrdered, bytes, kept } = rows;
  return { ...projected({ ...both, bytes, kept }, columns, corrected), isOrdered, isRepeatable: false };
}

/** In one task, or else stored with a column for each row's range, so that a task's ranges are neighbours. */
function inRanges(exchanges: Exchanges, input: Fragment, order: NonNullable<Window["order"]>): Fragment {
  if (exchanges.suitsOneTask(input)) return exchanges.gathered(input, OVER_ALL_ROWS);
  exchanges.column(RANGE, "BIGINT");
  if (order.length > 0) return ranged(exchanges, input, order, { why: OVER_ALL_ROWS, keepsRange: true });
  const range = { id: RANGE, sql: "task_index", uses: [] };
  const rows = projected(numbered(input), [...input.columns, RANGE], [range]);
  return exchanges.settled(exchanges.cut(rows, { description: "kept, to be counted for a window" }));
}

/** For an aggregate whose results for parts of the rows are merged by `name`. */
export function mergedBy(name: string, sql: string, type: string): { sql: string; twoSteps: TwoSteps } {
  return { sql, twoSteps: { partial: sql, type, merge: [`${name}(`, ")"] } };
}

export function counting(sql: string): { sql: string; twoSteps: TwoSteps } {
  const merge = ["CAST(coalesce(sum(", "), 0) AS BIGINT)"] as const;
  return { sql, twoSteps: { partial: `CAST(${sql} AS BIGINT)`, type: "BIGINT", merge } };
}

/** `count` is an aggregate that counts rows, and `frame` ends at the current one. */
export function runningCount(id: string, count: string, frame: string): WindowCall {
  const sql = `CAST(${count} OVER (${frame}) AS BIGINT)`;
  const carried = [{ id: `before_${id}`, of: "earlier", steps: counting(count).twoSteps }] as const;
  return { id, sql, uses: [], running: { carried, sql: `before_${id} + ${sql}` } };
}

export function countOf(id: string, count: string): WindowCall {
  const carried = [{ id: `all_${id}`, of: "all", steps: counting(count).twoSteps }] as const;
  return { id, sql: `CAST(${count} OVER () AS BIGINT)`, uses: [], running: { carried, sql: `all_${id}` } };
}
