import { known } from "../../../core/known.ts";
import type { SortKey } from "../plan/relation.ts";
import type { Binder, Bound } from "./binder.ts";
import { SelectBlock } from "./block.ts";
import { bindFrom } from "./from.ts";
import { isAggregate, isSubquery, isUnnest, isVolatile, isWindow } from "./functions.ts";
import { bindGroups, resolveHaving } from "./groups.ts";
import { bindDistinct, bindSort, itemAt, modifiersOf, ordersOf } from "./modifiers.ts";
import { sampled } from "./sample.ts";
import { isColumn, resolve, type Scope, type SelectItem } from "./scope.ts";
import { expandColumns, resolveCondition, resolveItems } from "./select-list.ts";
import {
  allOf,
  contains,
  type Expression,
  notUnderstood,
  ONE,
  printExpressions,
  type QueryNode,
  rewrite,
  spelling,
} from "./syntax.ts";
import { bindWindows } from "./windows.ts";

const TRUE = allOf([]);

/** The clauses of a `select`, in the order in which they take effect. */
export async function bindSelect(binder: Binder, node: QueryNode, outer: Scope | undefined): Promise<Bound> {
  const list = known(node.select_list);
  const from = await bindFrom(binder, known(node.from_table), outer);
  const scope = { ...from.scope, aliases: list.flatMap(({ alias }) => alias || []) };
  const block = new SelectBlock(binder, await sampled(binder, from.relation, node.sample), scope);
  const items = await resolveItems(binder, list, scope);
  await block.filter(node.where_clause && (await resolveCondition(binder, node.where_clause, scope, items)));

  // What the rows are ordered by, or made distinct on, is computed beside the select list.
  const modifiers = await modifiersOf(binder, node);
  const selected = items.map(({ expression }) => expression);
  const placeOf = (expression: Expression): number => {
    const same = selected.findIndex((each) => spelling(each) === spelling(expression));
    if (same === -1 && contains(expression, isUnnest)) notUnderstood("unnest in ORDER BY");
    return same === -1 ? selected.push(expression) - 1 : same;
  };
  const placesOf = async (written: Expression): Promise<number[]> => {
    const position = itemAt(written, items);
    if (position !== undefined) return [position];
    return (await expandColumns(binder, written, scope, items)).map(({ expression }) => placeOf(expression));
  };
  const orders: { place: number; direction: SortKey["direction"] }[] = [];
  for (const { expression, direction } of ordersOf(modifiers, items)) {
    orders.push(...(await placesOf(expression)).map((place) => ({ place, direction })));
  }
  const distinctPlaces: number[] = [];
  for (const expression of modifiers.distinctOn) distinctPlaces.push(...(await placesOf(expression)));
  // Ordered by what follows from its items, it is a `distinct on` those. Otherwise the rows' own order would matter.
  const [own, extras] = [selected.slice(0, items.length), selected.slice(items.length)];
  const isPlainDistinct = modifiers.isDistinct && extras.length === 0;
  if (modifiers.isDistinct && !isPlainDistinct) {
    if (!extras.every((each) => followsFrom(own, each))) notUnderstood("DISTINCT ordered by what it leaves out");
    distinctPlaces.push(...own.keys());
  }

  let later = [node.qualify ? resolve(node.qualify, scope, items) : TRUE, ...selected];
  const isGrouped = node.having || node.group_sets?.length || node.aggregate_handling !== "STANDARD_HANDLING";
  if (isGrouped || later.some((expression) => contains(expression, isAggregate))) {
    const having = node.having ? resolveHaving(node, scope, items) : TRUE;
    const [condition, ...rest] = await bindGroups(block, node, items, [having, ...later]);
    await block.filter(condition);
    later = rest;
  }
  const [qualify, ...expressions] = await bindWindows(block, later);
  await block.filter(qualify);

  const names = await namesOf(binder, items);
  const ids = await block.define(expressions, names);
  const keys = orders.map(({ place, direction }) => ({ id: known(ids[place]), direction }));
  const distinctOn = distinctPlaces.map((place) => known(ids[place]));
  const distinct = bindDistinct(binder, block.relation, isPlainDistinct ? ids : [], distinctOn, keys);
  return {
    relation: bindSort(distinct, keys, modifiers),
    outputs: names.map((name, index) => ({ name, id: known(ids[index]) })),
  };
}

function followsFrom(given: readonly Expression[], expression: Expression): boolean {
  const spellings = new Set(given.map(spelling));
  const rest = rewrite(expression, (part) => (spellings.has(spelling(part)) ? ONE : undefined));
  return !contains(rest, (part) =>
    [isColumn, isAggregate, isWindow, isSubquery, isVolatile].some((test) => test(part)),
  );
}

async function namesOf(binder: Binder, items: readonly SelectItem[]): Promise<string[]> {
  const unnamed = items.filter(({ name }) => name === undefined).map(({ written }) => written);
  const printed = await printExpressions(binder.db, unnamed);
  return items.map(({ name }) => name ?? known(printed.shift()));
}
