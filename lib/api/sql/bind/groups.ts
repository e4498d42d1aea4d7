import { known } from "../../../core/known.ts";
import type { AggregateCall } from "../plan/relation.ts";
import type { SelectBlock } from "./block.ts";
import { calls, IGNORE_DUPLICATES, isAggregate, isSubquery, isUnnest, isWindow } from "./functions.ts";
import { positionIn } from "./modifiers.ts";
import { aliasOf, isColumn, only, resolve, type Scope, type SelectItem } from "./scope.ts";
import {
  bareName,
  columnRef,
  contains,
  type Expression,
  notUnderstood,
  ONE,
  partsOf,
  type QueryNode,
  rewrite,
  sameName,
  spelling,
} from "./syntax.ts";
import { twoStepsOf } from "./two-steps.ts";

/** Aggregates the block's rows, and rewrites what comes later to read the groups' columns. */
export async function bindGroups(
  block: SelectBlock,
  node: QueryNode,
  items: readonly SelectItem[],
  later: readonly Expression[],
): Promise<Expression[]> {
  const written = groupKeys(node, block.scope, items);
  if (written.some((key) => contains(key, isUnnest))) notUnderstood("unnest in GROUP BY");
  const unique = [...new Map(written.map((key) => [spelling(key), key])).values()];
  const keys = await block.define(unique);
  const columns = new Map(unique.map((key, index) => [spelling(key), columnRef(known(keys[index]))]));
  // Where a set may leave a constant key out, each constant like it is then null. Otherwise those can stay as they are.
  const hasSets = (node.group_sets?.length ?? 0) > 1;
  const keyFor = (part: Expression, whole: Expression): Expression | undefined =>
    hasSets ||
    part === whole ||
    contains(part, (each) => isColumn(each) || isSubquery(each) || each.class === "FUNCTION")
      ? columns.get(spelling(part))
      : undefined;

  const found = new Map(later.flatMap((each) => partsOf(each, isAggregate)).map((part) => [spelling(part), part]));
  const aggregates = [...found.values()].map((call) =>
    call.class === "FUNCTION" ? call : rewrite(call, (part) => keyFor(part, part)),
  );
  const bound = await bindCalls(block, await block.withoutSubqueries(aggregates), keys);
  for (const [index, text] of [...found.keys()].entries()) columns.set(text, columnRef(known(bound[index]).id));

  const idsOf = (set: readonly number[]): string[] => [
    ...new Set(
      set.map((index) => known(keys[unique.findIndex((key) => spelling(key) === spelling(known(written[index])))])),
    ),
  ];
  const sets = hasSets ? node.group_sets?.map(idsOf) : undefined;
  const ids = [...keys, ...bound.map(({ id }) => id)];
  block.add({ kind: "aggregate", input: block.relation, keys, sets, calls: bound, columns: ids });
  return later.map((whole) =>
    rewrite(whole, (part) => (isAggregate(part) ? columns.get(spelling(part)) : keyFor(part, whole))),
  );
}

function groupKeys(node: QueryNode, scope: Scope, items: readonly SelectItem[]): Expression[] {
  if (node.aggregate_handling === "STANDARD_HANDLING") {
    return (node.group_expressions ?? []).map(
      (key) => items[positionIn(key) ?? -1]?.expression ?? resolve(key, scope, items),
    );
  }
  // `group by all`. Whether a constant is a key decides what no rows give, and is DuckDB's to say.
  const selected = items.map(({ expression }) => expression);
  const keys = selected.filter((expression) => !contains(expression, isAggregate));
  const own = new Set([...scope.star, ...scope.tables.flatMap(({ columns }) => columns)].map(({ id }) => id));
  const readsRow = (key: Expression): boolean => contains(key, (part) => own.has(part.column_names?.[0] ?? ""));
  const isUnsure = selected.some((each) => contains(each, (part) => isWindow(part) || isSubquery(part)));
  if (isUnsure || (keys.length > 0 && !keys.some(readsRow))) notUnderstood("GROUP BY ALL with such items");
  return keys;
}

/** Outside an aggregate, `having` prefers an alias to a column, unless that column is a key. */
export function resolveHaving(node: QueryNode, scope: Scope, items: readonly SelectItem[]): Expression {
  const keys = groupKeys(node, scope, items).map(spelling);
  const aliased = new Map<string, Expression>();
  const marked = rewrite(known(node.having ?? undefined), (part) => {
    if (isAggregate(part)) return part;
    const name = bareName(part);
    const column = only(scope.star, name);
    const alias = name !== undefined && column && aliasOf(name, items);
    if (!alias || spelling(alias) === spelling(columnRef(column.id))) return undefined;
    if (keys.some((key) => key.includes(`"${column.id}"`))) notUnderstood(`${name}, which is a key and an alias`);
    aliased.set(name, alias);
    return { class: "ALIAS", type: name };
  });
  const hides = (part: Expression): boolean =>
    Boolean(part.lhs) && contains(known(part.lhs), (each) => [...aliased.keys()].some((n) => sameName(n, each.type)));
  if (contains(marked, hides)) notUnderstood("a lambda that hides a name");
  return rewrite(resolve(marked, scope, items), (part) =>
    part.class === "ALIAS" ? aliased.get(part.type) : undefined,
  );
}

async function bindCalls(
  block: SelectBlock,
  all: readonly Expression[],
  keys: readonly string[],
): Promise<AggregateCall[]> {
  const { binder, relation } = block;
  const functions = all.filter((call) => call.class === "FUNCTION");
  for (const call of functions) {
    const uses = binder.uses(call);
    const own = call.arguments?.flatMap(({ expression }) => binder.uses(expression)) ?? [];
    const isOuter = (ids: string[]): boolean => ids.length > 0 && !ids.some((id) => relation.columns.includes(id));
    if (isOuter(uses) || isOuter(own)) notUnderstood("an aggregate of an enclosing query's columns");
  }
  const typed = await binder.typed(functions, "count(*)");
  const firsts = await binder.typed(functions.map((call) => call.arguments?.[0]?.expression ?? ONE));
  const bound: AggregateCall[] = [];
  for (const call of all) {
    const index = functions.indexOf(call);
    if (index === -1) {
      const expr = known((await binder.print([call]))[0]);
      if (!call.children?.every((key) => keys.includes(bareName(key) ?? ""))) notUnderstood("GROUPING of no key");
      bound.push({ ...expr, id: binder.newColumn("grouping", "BIGINT"), isGrouping: true, ignoresDuplicates: true });
      continue;
    }
    const { type, ...expr } = known(typed[index]);
    const [, ...more] = call.arguments ?? [];
    const distinctOn = call.distinct && more.length === 0 ? firsts[index] : undefined;
    const isUnordered = !call.order_bys?.orders.length && !expr.volatile;
    bound.push({
      ...expr,
      id: binder.newColumn(call.function_name ?? "", type),
      twoSteps:
        call.distinct && (!distinctOn || expr.volatile)
          ? undefined
          : await twoStepsOf(binder, call, known(typed[index]), known(firsts[index]).type),
      distinctOn,
      ignoresDuplicates: isUnordered && (call.distinct || (calls(call, IGNORE_DUPLICATES) && more.length === 0)),
    });
  }
  return bound;
}
