// `distinct`, `order by` and `limit`.
import { BY_PLACE, orderBy } from "../plan/fragment.ts";
import { filtered, type Relation, type SortKey } from "../plan/relation.ts";
import type { Binder } from "./binder.ts";
import { only } from "./scope.ts";
import {
  bareName,
  constant,
  type Expression,
  type Modifier,
  notUnderstood,
  type Order,
  type QueryNode,
} from "./syntax.ts";
import { wholeNumberOf } from "./whole-number.ts";

export interface Modifiers {
  readonly isDistinct: boolean;
  readonly distinctOn: readonly Expression[];
  readonly orders: readonly Order[];
  readonly limit?: number;
  readonly offset: number;
}

interface Selected {
  readonly name?: string;
}

export async function modifiersOf(binder: Binder, { modifiers }: QueryNode): Promise<Modifiers> {
  if (!modifiers.every(({ type }) => /^(DISTINCT|ORDER|LIMIT)_MODIFIER$/.test(type)))
    notUnderstood("an unknown clause");
  const find = (type: string): Modifier | undefined => modifiers.find((each) => each.type === `${type}_MODIFIER`);
  const [distinct, limit] = [find("DISTINCT"), find("LIMIT")];
  if (limit && limit.limit_type !== "ROW_COUNT") notUnderstood("a limit in percent");
  const distinctOn = distinct?.distinct_on_targets ?? [];
  return {
    isDistinct: distinct !== undefined && distinctOn.length === 0,
    distinctOn,
    orders: find("ORDER")?.orders ?? [],
    limit: limit?.limit ? await countIn(binder, limit.limit) : undefined,
    offset: limit?.offset ? await countIn(binder, limit.offset) : 0,
  };
}

async function countIn({ db }: Binder, expression: Expression): Promise<number> {
  const count = (await wholeNumberOf(db, expression)) ?? -1;
  return count >= 0 && count < 2 ** 50 ? count : notUnderstood("a limit that is not a number");
}

/** `order by all` is written out as positions. DuckDB takes a lone `columns(*)` or `columns(t.*)` for the same. */
export function ordersOf(
  { orders }: Modifiers,
  items: readonly unknown[],
): { expression: Expression; direction: SortKey["direction"] }[] {
  return orders.flatMap((order) => {
    const { expression } = order;
    const direction = directionOf(order);
    const { columns, expr, exclude_list, qualified_exclude_list, replace_list } = expression;
    const isChanged = expr || [exclude_list, qualified_exclude_list, replace_list].some((list) => list?.length);
    if (expression.class !== "STAR" || !columns || isChanged || orders.length > 1) return [{ expression, direction }];
    return items.map((_, index) => ({ expression: constant("INTEGER", String(index + 1)), direction }));
  });
}

export function directionOf({ type, null_order }: Order): SortKey["direction"] {
  return `${type === "DESCENDING" ? "DESC" : "ASC"} NULLS ${/FIRST/.test(null_order) ? "FIRST" : "LAST"}`;
}

export function positionIn({ literal }: Expression): number | undefined {
  return literal?.kind === "INTEGER" ? Number(literal.text) - 1 : undefined;
}

/** The entry of the select list that a number or a bare name stands for. Here an alias comes before a column. */
export function itemAt(expression: Expression, items: readonly Selected[]): number | undefined {
  const name = bareName(expression);
  const item = only(items, name);
  return item ? items.indexOf(item) : positionIn(expression);
}

/** `distinct on` keeps each key's first row, in the query's order, and then in that of its input. */
export function bindDistinct(
  binder: Binder,
  input: Relation,
  all: readonly string[],
  on: readonly string[],
  order: readonly SortKey[],
): Relation {
  if (all.length > 0) return distinct(input, all);
  if (on.length === 0) return input;
  const id = binder.newColumn("row_number", "BIGINT");
  const within = order.filter((key) => !on.includes(key.id));
  const sql = `row_number() OVER (PARTITION BY ${on.join(", ")} ${orderBy([...within, ...BY_PLACE])})`;
  const definitions = [{ id, sql, readsPlace: true, uses: [...on, ...within.map((key) => key.id)] }];
  const keys = on.map((key) => ({ sql: key, uses: [key], type: binder.typeOf(key) }));
  const numbered: Relation = { kind: "window", input, definitions, keys, columns: [...input.columns, id] };
  return filtered(numbered, [{ sql: `(${id} = 1)`, uses: [id] }]);
}

export function distinct(input: Relation, ids: readonly string[]): Relation {
  const keys = [...new Set(ids)];
  return { kind: "aggregate", input, keys, calls: [], columns: keys };
}

export function bindSort(input: Relation, keys: readonly SortKey[], { limit, offset }: Modifiers): Relation {
  if (keys.length === 0 && limit === undefined && offset === 0) return input;
  // The first rows of a sorted query, which `take` asks for, need no sort of them all.
  if (keys.length === 0 && input.kind === "sort" && input.limit === undefined && input.offset === 0) {
    return { ...input, limit, offset };
  }
  return { kind: "sort", input, keys, limit, offset, columns: input.columns };
}
