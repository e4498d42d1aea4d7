// A subquery may drop rows on which the outer query's condition would fail, such as non-numeric text before a cast.
// Such a condition must not be pushed into that subquery, by the planner or by a task's DuckDB.
import { type Condition, descendants, expressionsOf, mapChildren, outerColumns, type Relation } from "./relation.ts";

/** `risky` are the columns that are read, further up, by conditions that may fail. */
export function addFences(relation: Relation, risky: readonly string[] = []): Relation {
  const { columns } = relation;
  if (relation.isDerived && columns.some((id) => risky.includes(id)) && needsFence(relation)) {
    return { kind: "filter", input: addFences(relation), conditions: [], isFence: true, columns };
  }
  const conditions: readonly Condition[] = expressionsOf(relation);
  const own = conditions.flatMap(({ mayFail, uses }) => (mayFail ? uses : []));
  const renamed = relation.kind === "setOperation" ? risky.flatMap((id) => relation.sources[id] ?? []) : [];
  return mapChildren(relation, (child) => addFences(child, [...risky, ...own, ...renamed]));
}

function needsFence(relation: Relation): boolean {
  const dropsRows = ({ kind }: Relation): boolean => /^(filter|join|apply|setOperation)$/.test(kind);
  return outerColumns(relation).length === 0 && descendants(relation).some(dropsRows);
}
