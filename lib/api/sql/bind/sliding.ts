// The windows over all rows that look only a fixed number of rows back or ahead: `lag`, `lead` and moving frames.
import { known } from "../../../core/known.ts";
import type { Sliding } from "../plan/relation.ts";
import { BLOCK, POSITION } from "../plan/sliding.ts";
import type { Binder } from "./binder.ts";
import { columnRef, type Expression, ONE } from "./syntax.ts";
import { wholeNumberOf } from "./whole-number.ts";

/** Each task must hold this many of its neighbours' rows. */
const MAX_REACH = 1_000_000;

const FRAMED = /^WINDOW_(AGGREGATE|(FIRST|LAST|NTH)_VALUE)$/;
const COUNTS_ROWS = /^(EXPR_(PRECEDING|FOLLOWING)|CURRENT_ROW)_ROWS$/;

export function isSliding(window: Expression): boolean {
  const { partitions = [], exclude_clause = "NO_OTHER" } = window;
  // What else can be excluded depends on which rows tie.
  return partitions.length === 0 && /^(NO_OTHER|CURRENT_ROW)$/.test(exclude_clause) && Boolean(offsetsOf(window));
}

export async function slidingOf(binder: Binder, window: Expression): Promise<Sliding | undefined> {
  let reach = 0;
  for (const offset of known(offsetsOf(window))) {
    reach = Math.max(reach, Math.abs((await wholeNumberOf(binder.db, offset)) ?? Infinity));
  }
  if (reach > MAX_REACH) return undefined;
  const orders = [{ type: "ORDER_DEFAULT", null_order: "ORDER_DEFAULT", expression: columnRef(POSITION) }];
  const [inBlock] = await binder.print([{ ...window, partitions: [columnRef(BLOCK)], orders }]);
  return { reach, sql: known(inBlock).sql };
}

/** The expressions that say how many rows away it looks, if some do. */
function offsetsOf(window: Expression): Expression[] | undefined {
  const { type, start = "", end = "", ignore_nulls, arg_orders = [], arguments: given = [] } = window;
  if (/^WINDOW_(LAG|LEAD)$/.test(type)) {
    const isPlain = !ignore_nulls && arg_orders.length === 0 && given.every(({ name }) => !name);
    return isPlain ? [given[1]?.expression ?? ONE] : undefined;
  }
  if (!FRAMED.test(type) || !COUNTS_ROWS.test(start) || !COUNTS_ROWS.test(end)) return undefined;
  return [window.start_expr, window.end_expr].flatMap((offset) => offset ?? []);
}
