import { known } from "../../../core/known.ts";
import type { SortKey, WindowCall } from "../plan/relation.ts";
import { bindCalls } from "./aggregate-calls.ts";
import type { SelectBlock } from "./block.ts";
import { isUnnest, isWindow } from "./functions.ts";
import { directionOf } from "./modifiers.ts";
import { asAggregate, isRunning, isTotal, runningOf } from "./running.ts";
import { isSliding, slidingOf } from "./sliding.ts";
import { columnRef, constant, contains, type Expression, notUnderstood, partsOf, rewrite, spelling } from "./syntax.ts";
import { wholeNumberOf } from "./whole-number.ts";

/** Computes the windows in some expressions, and puts their columns in their places. */
export async function bindWindows(block: SelectBlock, written: readonly Expression[]): Promise<Expression[]> {
  const expressions = await withTilesCounted(block, written);
  const found = new Map(expressions.flatMap((each) => partsOf(each, isWindow)).map((part) => [spelling(part), part]));
  if ([...found.values()].some((part) => contains(part, isUnnest))) notUnderstood("unnest in a window");
  const columns = new Map<string, Expression>();
  for (const group of servedTogether([...found.values()])) {
    const ids = await bindGroup(block, await block.withoutSubqueries(group));
    for (const [index, window] of group.entries()) columns.set(spelling(window), columnRef(known(ids[index])));
  }
  return expressions.map((each) => rewrite(each, (part) => (isWindow(part) ? columns.get(spelling(part)) : undefined)));
}

/** An `ntile` can be spread if its number of tiles is written out. */
async function withTilesCounted({ binder }: SelectBlock, expressions: readonly Expression[]): Promise<Expression[]> {
  const counted = new Map<Expression, Expression>();
  for (const call of expressions.flatMap((each) => partsOf(each, ({ type }) => type === "WINDOW_NTILE"))) {
    const tiles = (await wholeNumberOf(binder.db, known(call.arguments?.[0]).expression)) ?? 0;
    const given = [{ name: "", expression: constant("INTEGER", String(tiles)) }];
    if (tiles > 0 && tiles < 2 ** 31) counted.set(call, { ...call, arguments: given });
  }
  return expressions.map((each) => rewrite(each, (part) => counted.get(part)));
}

async function bindGroup(block: SelectBlock, written: readonly Expression[]): Promise<string[]> {
  const { binder } = block;
  const areRanged = written.every(canBeRanged) && new Set(written.map(orderOf)).size === 1;
  const [windows, order] = areRanged ? await orderedByColumns(block, written) : [written];
  const typed = await binder.typed([...windows, ...commonKeys(windows)]);
  const keys = typed.splice(windows.length).filter(({ volatile, uses }) => !volatile && uses.length > 0);
  const isOwn = typed.every(({ uses }) => uses.every((id) => block.relation.columns.includes(id)));
  const totals =
    isOwn && windows.every(isTotal)
      ? await bindCalls(
          block,
          windows.map((each) => asAggregate(each)),
          [],
        )
      : [];
  const definitions: WindowCall[] = [];
  for (const [index, { type, ...expr }] of typed.entries()) {
    const window = known(windows[index]);
    const total = totals[index];
    const isRanged = isOwn && order && !expr.volatile;
    definitions.push({
      ...expr,
      id: binder.newColumn(window.function_name ?? "", type),
      total: total && binder.typeOf(total.id) === type ? total : undefined,
      running: isRanged && isRunning(window) ? await runningOf(block, window, { ...expr, type }) : undefined,
      sliding: isRanged && isSliding(window) ? await slidingOf(binder, window) : undefined,
    });
  }
  const input = block.relation;
  const ids = definitions.map(({ id }) => id);
  block.add({ kind: "window", input, definitions, keys, order, columns: [...input.columns, ...ids] });
  return ids;
}

/** Rows can be ranged only on columns. */
async function orderedByColumns(
  block: SelectBlock,
  windows: readonly Expression[],
): Promise<[Expression[], SortKey[]]> {
  const written = windows[0]?.orders ?? [];
  const ids = await block.define(written.map(({ expression }) => expression));
  const orders = written.map((order, index) => ({ ...order, expression: columnRef(known(ids[index])) }));
  return [
    windows.map((window) => ({ ...window, orders })),
    written.map((order, index) => ({ id: known(ids[index]), direction: directionOf(order) })),
  ];
}

/** Windows that one exchange can serve. Those that go by the order of the rows come before any that changes it. */
function servedTogether(windows: readonly Expression[]): Expression[][] {
  const overAll = windows.filter(({ partitions = [] }) => partitions.length === 0);
  // Gathered rows serve every window.
  if (!overAll.every((window) => isTotal(window) || canBeRanged(window))) return [[...windows]];
  const ranged = overAll.filter(canBeRanged);
  const inOrder = (order: string): Expression[] => ranged.filter((window) => orderOf(window) === order);
  const groups: Expression[][] = [];
  for (const window of windows.filter((each) => !overAll.includes(each))) {
    const group = groups.find((others) => commonKeys([...others, window]).length > 0);
    if (group) group.push(window);
    else groups.push([window]);
  }
  const sorted = [...new Set(ranged.map(orderOf))].filter(Boolean).map(inOrder);
  return [inOrder(""), overAll.filter(isTotal), ...groups, ...sorted].filter((group) => group.length > 0);
}

function canBeRanged(window: Expression): boolean {
  return isRunning(window) || isSliding(window);
}

function orderOf({ orders = [] }: Expression): string {
  return orders.map((order) => spelling(order.expression) + directionOf(order)).join();
}

function commonKeys([first, ...others]: readonly Expression[]): Expression[] {
  return (first?.partitions ?? []).filter((key) =>
    others.every(({ partitions = [] }) => partitions.some((other) => spelling(other) === spelling(key))),
  );
}
