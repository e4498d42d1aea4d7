// The condition of `overwrite` is used twice, to delete old rows and to check new ones. Both uses must agree.
import { FlintworkError } from "../../../core/errors.ts";
import { inDependencyOrder } from "../../rdd/node.ts";
import type { Definition } from "../definition.ts";
import { COLLATION, type Expr, expressionsOf, type Relation, relationsOf } from "../plan/relation.ts";
import { type Prepared, tablesOf } from "../prepare.ts";

const CLOCK =
  /\b(now|today|ago|\w*current_\w+|transaction_timestamp)\(|\b(current_date|(current_|local)time(stamp)?)\b/i;
const QUOTED = /'[^']*'|"([^"]*)"/g;

/** An RDD may draw random numbers, and a query may pick among ties. A copy would lose an opaque query's collations. */
export function mayDiffer(table: Definition, { query }: Prepared): boolean {
  const relations = relationsOf(query);
  if (table.cache || relations.some((each) => each.kind === "opaque" && each.reason === COLLATION)) return false;
  const picks = (each: Relation): boolean =>
    each.kind === "aggregate"
      ? each.calls.some(
          ({ twoSteps, sql }) => !twoSteps || twoSteps.needsOrder || /^(arg_?m|m..?_by|first|last)/.test(sql),
        )
      : each.kind === "sort"
        ? each.limit !== undefined || each.offset > 0
        : each.kind === "window" || (each.kind === "opaque" && each.reason !== undefined);
  return relations.some(picks) || inDependencyOrder(table, tablesOf).some((each) => "open" in each && each.plan);
}

/** `query` is one that only filters the table by the condition. */
export function refuseUnsteady({ query }: Prepared): void {
  const relations = relationsOf(query);
  const isDrawn = relations.some((each) => each.kind === "sample" && !each.seed);
  const varies = ({ sql, volatile }: Expr): boolean => volatile || readsClock(sql);
  if (!isDrawn && !relations.flatMap(expressionsOf).some(varies)) return;
  throw new FlintworkError(
    "The condition of overwrite cannot read the clock, draw a random value or call a volatile function. " +
      "Compute the value first and put it in the template. If a subquery makes the call, cache its table.",
  );
}

function readsClock(sql: string): boolean {
  // DuckDB quotes a function whose name is a keyword.
  let text = sql.replace(QUOTED, (_, name = "") => (/^\w+$/.test(name) ? name : ""));
  if (CLOCK.test(text)) return true;
  // So does `age`, with one argument. The innermost brackets are dropped until that shows.
  for (let before = ""; text !== before; [before, text] = [text, text.replace(/\([^()]*\)/g, "")]) {
    if (/\bage\([^(),]*\)/i.test(text)) return true;
  }
  return false;
}
