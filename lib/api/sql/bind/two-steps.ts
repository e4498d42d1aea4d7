// How an aggregate can be computed partly in each task, and finished from those parts.
import { PermanentError } from "../../../core/errors.ts";
import { canBeCarried, carrierOf, savedTypeOf } from "../../../data/sql/carriers.ts";
import type { TwoSteps, Typed } from "../plan/relation.ts";
import type { Binder } from "./binder.ts";
import { calls, HAVE_STATES, SELF_MERGING } from "./functions.ts";
import type { Expression } from "./syntax.ts";

export async function twoStepsOf(
  binder: Binder,
  call: Expression,
  printed: Typed,
  argumentType: string,
): Promise<TwoSteps | undefined> {
  const name = call.function_name?.toLowerCase() ?? "";
  const { sql, type } = printed;
  // With a further argument, these keep the greatest n.
  const most = calls(call, SELF_MERGING) ? 1 : 2;
  if (call.order_bys?.orders.length || call.export_state || (call.arguments?.length ?? 0) > most) return undefined;
  if (name === "count" || name === "count_star") {
    return { partial: sql, type, merge: ["CAST(coalesce(sum(", "), 0) AS BIGINT)"] };
  }
  // A sum's 128 bits travel faster as a decimal than as text, but a sum of very large values may have too many digits.
  const carry = /HUGEINT|DECIMAL\((2\d|3\d)/.test(argumentType) ? carrierOf : savedTypeOf;
  const isCount = name === "count_if" || name === "countif";
  if (calls(call, SELF_MERGING) || isCount) {
    const carried = name === "sum" || isCount ? carry(type) : type;
    return {
      partial: `CAST(${sql} AS ${carried})`,
      type: carried,
      merge: [`CAST(${isCount ? "sum" : name}(CAST(`, ` AS ${type})) AS ${type})`],
    };
  }
  return calls(call, HAVE_STATES)
    ? byState(binder, printed, name === "avg" || name === "mean" ? carry : String)
    : undefined;
}

/** DuckDB exports the aggregate's own state. That type has no name, so an example stands for it. */
async function byState(
  binder: Binder,
  printed: Typed,
  carry: (layout: string) => string,
): Promise<TwoSteps | undefined> {
  const state = `${printed.sql} EXPORT_STATE`;
  const example = `SELECT ${state} FROM ${binder.rowOf([printed])}`;
  const [layout = ""] = await binder.db.layouts(example).catch((error) => {
    if (error instanceof PermanentError) return [];
    throw error;
  });
  const type = carry(layout);
  // DuckDB can cast only some states, and mistakes a cast to the state's own layout for none.
  if (!layout.startsWith("STRUCT(") || !canBeCarried(type) || carrierOf(type) !== type) return undefined;
  return {
    partial: type === layout ? state : `CAST(${state} AS ${type})`,
    type,
    merge: ["finalize(combine_aggr(cast_to_type(CAST(", ` AS ${layout}), (${example}))))`],
  };
}
