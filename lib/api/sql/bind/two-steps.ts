// How an aggregate can be computed partly in each task, and finished from those parts.
import { PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { canBeCarried, carrierOf, savedTypeOf, tuplesAsStructs } from "../../../data/sql/carriers.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import type { TwoSteps, Typed } from "../plan/relation.ts";
import { counting, mergedBy } from "../plan/running.ts";
import type { Binder } from "./binder.ts";
import { BY_POSITION, calls, HAVE_STATES, SELF_MERGING } from "./functions.ts";
import { directionOf } from "./modifiers.ts";
import { allOf, callOf, type Expression } from "./syntax.ts";

export async function twoStepsOf(
  binder: Binder,
  call: Expression,
  printed: Typed,
  addendType = "",
): Promise<TwoSteps | undefined> {
  const name = call.function_name?.toLowerCase() ?? "";
  const { sql, type } = printed;
  if (call.order_bys?.orders?.length) {
    return calls(call, BY_POSITION)
      ? byOrder(binder, name === "any_value" ? firstNotNull(call) : call, type)
      : undefined;
  }
  // With a further argument, these keep the greatest n.
  const most = calls(call, SELF_MERGING) ? 1 : 2;
  if (call.export_state || (call.arguments?.length ?? 0) > most) return undefined;
  if (name === "count" || name === "count_star") return counting(sql).twoSteps;
  if (name === "regr_count" || name === "product") {
    return {
      partial: sql,
      type,
      merge: name === "product" ? ["product(", ")"] : ["CAST(coalesce(sum(", `), 0) AS ${type})`],
    };
  }
  if (/^histogram(_exact)?$/.test(name) && call.arguments?.length === 2) return byBins(printed);
  // A sum's 128 bits travel faster as a decimal than as text, but a sum of very large values may have too many digits.
  const carry = /HUGEINT|DECIMAL\((2\d|3\d)/.test(addendType) ? carrierOf : savedTypeOf;
  const isCount = name === "count_if" || name === "countif";
  if (calls(call, SELF_MERGING) || isCount) {
    const carried = name === "sum" || isCount ? carry(type) : type;
    return {
      partial: `CAST(${sql} AS ${carried})`,
      type: carried,
      merge: [`CAST(${isCount ? "sum" : name}(CAST(`, ` AS ${type})) AS ${type})`],
    };
  }
  if (name === "any_value") return { ...mergedBy(name, sql, type).twoSteps, needsOrder: true };
  if (calls(call, BY_POSITION)) {
    // In a list, so that a null can be told from no row.
    const [rows] = await binder.print([{ ...callOf("count_star"), filter: call.filter }]);
    const partial = `CASE WHEN ${rows?.sql} > 0 THEN [${sql}] END`;
    const merge = ["flatten(list(", `))[${name === "last" ? -1 : 1}]`] as const;
    return { partial, type: `${type}[]`, merge, needsOrder: true };
  }
  return calls(call, HAVE_STATES)
    ? byState(binder, printed, name === "avg" || name === "mean" ? carry : String)
    : undefined;
}

function firstNotNull(call: Expression): Expression {
  const { expression } = known(call.arguments?.[0]);
  const isThere = { class: "OPERATOR", type: "OPERATOR_IS_NOT_NULL", children: [expression] };
  const filter = call.filter ? allOf([call.filter, isThere]) : isThere;
  return { ...callOf("first", expression), order_bys: call.order_bys, export_state: call.export_state, filter };
}

/** Each part's pick keeps what it was ordered by, so that the same order can pick among those. */
async function byOrder(binder: Binder, call: Expression, result: string): Promise<TwoSteps | undefined> {
  const orders = call.order_bys?.orders ?? [];
  const row = callOf("row", ...[...(call.arguments ?? []), ...orders].map(({ expression }) => expression));
  const picking = { ...call, arguments: [{ name: "", expression: row }] };
  const { sql, type, volatile } = known((await binder.typed([picking], "count(*)"))[0]);
  if (volatile || call.export_state || !canBeCarried(type)) return undefined;
  const keys = orders.map((order, index) => `.v${index + 2} ${directionOf(order)}`);
  const pieces = keys.map((key, index) => key + (index < keys.length - 1 ? ", " : ") FILTER (WHERE "));
  const struct = tuplesAsStructs(type);
  return {
    partial: `CAST(${sql} AS ${struct})`,
    type: struct,
    merge: [`CAST(${call.function_name}(`, ".v1 ORDER BY ", ...pieces, ` IS NOT NULL) AS ${result})`],
  };
}

/** Every part has the same bins, but for a last one that only those with other values have. */
function byBins({ sql, type }: Typed): TwoSteps {
  const bins =
    "list_reduce(list_transform(maps, lambda counts: map_keys(counts)), lambda a, b: if(len(b) > coalesce(len(a), -1), b, a))";
  const counts = "list_sum(list_transform(maps, lambda counts: counts[bin]))";
  const sum = `map_from_entries(list_transform(${bins}, lambda bin: (bin, ${counts})))`;
  // That last bin's key is such as '' or 255. If another has it too, no function can make the map that DuckDB gives.
  const refusal = quoteText(
    "histogram counts the values outside its bins under the key '%s', which is one of its bins too. Leave that bin out, or filter those values out.",
  );
  const merged = `CASE WHEN list_unique(${bins}) < len(${bins}) THEN error(printf(${refusal}, CAST(${bins}[-1] AS VARCHAR))) ELSE ${sum} END`;
  return { partial: sql, type, merge: ["CAST(list_transform([list(", `)], lambda maps: ${merged})[1] AS ${type})`] };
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
  const type = carrierOf(carry(layout));
  // DuckDB can cast only some states. The text of zoned nanoseconds is exact only in UTC.
  if (!layout.startsWith("STRUCT(") || !canBeCarried(type) || layout.includes("TIMESTAMPTZ_NS")) return undefined;
  return {
    // It mistakes a cast to the state's own layout for none.
    partial: type === layout ? state : `CAST(${state} AS ${type})`,
    type,
    merge: ["finalize(combine_aggr(cast_to_type(CAST(", ` AS ${layout}), (${example}))))`],
  };
}
