// The windows over all rows that can be spread: totals, and those that follow from the rows so far.
import { known } from "../../../core/known.ts";
import { orderBy } from "../plan/fragment.ts";
import type { Carried, Running, Typed } from "../plan/relation.ts";
import { counting } from "../plan/running.ts";
import { bindCalls } from "./aggregate-calls.ts";
import type { SelectBlock } from "./block.ts";
import { directionOf } from "./modifiers.ts";
import { callOf, type Expression } from "./syntax.ts";

const RANKS = /^WINDOW_(ROW_NUMBER|RANK|RANK_DENSE|PERCENT_RANK|CUME_DIST|NTILE)$/;

/** For each aggregate, how its results for two sets of rows make that of both. Either may be null. */
const COMBINED: Readonly<Record<string, (a: string, b: string, type: string) => string>> = {
  sum: (a, b) => `coalesce(${a} + ${b}, ${a}, ${b})`,
  count: (a, b) => `(${a} + ${b})`,
  count_star: (a, b) => `(${a} + ${b})`,
  // `least` and `greatest` take 25 hours for less than a day.
  min: (a, b, type) => (type.includes("INTERVAL") ? `list_min([${a}, ${b}])` : `least(${a}, ${b})`),
  max: (a, b, type) => (type.includes("INTERVAL") ? `list_max([${a}, ${b}])` : `greatest(${a}, ${b})`),
};

function startsAtFirstRow({
  partitions = [],
  start,
  exclude_clause = "NO_OTHER",
  arg_orders = [],
}: Expression): boolean {
  return (
    partitions.length + arg_orders.length === 0 && start === "UNBOUNDED_PRECEDING" && exclude_clause === "NO_OTHER"
  );
}

export function isTotal(window: Expression): boolean {
  const { type, orders = [], end = "" } = window;
  const endsAtLastRow = /^(UNBOUNDED_FOLLOWING|CURRENT_ROW_RANGE)$/.test(end);
  return type === "WINDOW_AGGREGATE" && startsAtFirstRow(window) && orders.length === 0 && endsAtLastRow;
}

export function isRunning(window: Expression): boolean {
  const { type, orders = [], end, function_name: name = "", distinct, arguments: given = [] } = window;
  if (!startsAtFirstRow(window) || distinct || given.length > 1) return false;
  // With no order, all rows are peers.
  if (type === "WINDOW_NTILE") return /^[1-9]\d{0,8}$/.test(given[0]?.expression.literal?.text ?? "");
  if (RANKS.test(type)) return orders.length > 0 || type === "WINDOW_ROW_NUMBER";
  const endsHere = end === "CURRENT_ROW_ROWS" || (end === "CURRENT_ROW_RANGE" && orders.length > 0);
  return endsHere && (Object.hasOwn(COMBINED, name.toLowerCase()) || name.toLowerCase() === "avg");
}

export function asAggregate(window: Expression, name = known(window.function_name)): Expression {
  const { distinct, filter_expr: filter, arguments: given = [] } = window;
  const countsRows = name.toLowerCase() === "count" && given.length === 0;
  return { ...callOf(countsRows ? "count_star" : name), arguments: given, distinct, filter };
}

export async function runningOf(block: SelectBlock, window: Expression, own: Typed): Promise<Running | undefined> {
  const running = RANKS.test(window.type) ? await rankOf(block, window, own) : await aggregateOf(block, window, own);
  return running && { ...running, sql: `CAST(${running.sql} AS ${own.type})` };
}

/** Peers are in one range, so only the number of rows in the others matters. */
async function rankOf({ binder }: SelectBlock, window: Expression, { sql }: Typed): Promise<Running> {
  const carried: Carried[] = [];
  const count = (of: Carried["of"], what = "*"): string => {
    carried.push({ id: binder.newName(of), of, steps: counting(`count(${what})`).twoSteps });
    return known(carried.at(-1)).id;
  };
  const order = (window.orders ?? []).map((each) => {
    return { id: known(binder.idOf(each.expression)), direction: directionOf(each) };
  });
  // A rank takes no notice of its frame.
  const over = ` OVER (${orderBy(order)})`;
  switch (window.type) {
    case "WINDOW_RANK_DENSE":
      return { carried, sql: `${count("earlier", `DISTINCT row(${order.map(({ id }) => id).join(", ")})`)} + ${sql}` };
    case "WINDOW_PERCENT_RANK":
      return { carried, sql: `(${count("earlier")} + rank()${over} - 1) / greatest(1, ${count("all")} - 1)` };
    case "WINDOW_CUME_DIST":
      return {
        carried,
        sql: `(${count("earlier")} + count(*)${over}) / ${count("all")}`,
      };
    case "WINDOW_NTILE": {
      // The first tiles have one row more than the rest.
      const [tiles, all] = [known(window.arguments?.[0]?.expression.literal).text, count("all")];
      const before = `(${count("earlier")} + row_number()${over} - 1)`;
      const [size, larger] = [`(${all} // ${tiles})`, `(${all} % ${tiles})`];
      return {
        carried,
        sql: `1 + greatest(${before} // (${size} + 1), (${before} - ${larger}) // greatest(1, ${size}))`,
      };
    }
    default:
      return { carried, sql: `${count("earlier")} + ${sql}` };
  }
}

async function aggregateOf(block: SelectBlock, window: Expression, own: Typed): Promise<Running | undefined> {
  const name = known(window.function_name).toLowerCase();
  if (name === "avg" && own.type !== "DOUBLE") return undefined;
  const names = name === "avg" ? ["sum", "count"] : [name];
  const locals = await block.binder.print(
    names.map((each) => ({ ...window, function_name: each, qualified_name: { path: [each] } })),
  );
  const calls = await bindCalls(
    block,
    names.map((each) => asAggregate(window, each)),
    [],
  );
  const carried = calls.flatMap(({ id, twoSteps }): Carried[] =>
    twoSteps ? [{ id, of: "earlier", steps: twoSteps }] : [],
  );
  if (carried.length < calls.length) return undefined;
  const results = names.map((each, index) =>
    known(COMBINED[each])(known(calls[index]).id, known(locals[index]).sql, own.type),
  );
  return {
    carried,
    sql: name === "avg" ? `CAST(${results[0]} AS DOUBLE) / nullif(${results[1]}, 0)` : known(results[0]),
  };
}
