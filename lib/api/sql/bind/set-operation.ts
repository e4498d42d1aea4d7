import { known } from "../../../core/known.ts";
import { nullRow, uniqueNames } from "../../../data/sql/sql-text.ts";
import type { NamedExpr, Relation, SetOperation } from "../plan/relation.ts";
import type { Binder, Bound } from "./binder.ts";
import { bindSort, distinct, itemAt, modifiersOf, ordersOf } from "./modifiers.ts";
import { only, type Scope } from "./scope.ts";
import { notUnderstood, type QueryNode } from "./syntax.ts";

export async function bindSetOperation(binder: Binder, node: QueryNode, outer: Scope | undefined): Promise<Bound> {
  const { setop_type: type = "", setop_all: isAll, children = [] } = node;
  const isByName = type === "UNION_BY_NAME";
  const isUnion = isByName || type === "UNION";
  if (!isUnion && children.length !== 2) notUnderstood(`${type} of several queries`);
  const branches: Bound[] = [];
  for (const child of children) branches.push(await binder.query(child, outer));

  // DuckDB says what type the branches have in common.
  const rows = branches.map(({ outputs }) =>
    nullRow(outputs.map(({ name, id }) => ({ name, type: binder.typeOf(id) }))),
  );
  const common = await binder.describe(rows.join(isByName ? " UNION ALL BY NAME " : " UNION ALL "));
  const outputs = common.map(({ name, type }) => ({ name, id: binder.newColumn(name, type) }));
  const sources: Record<string, string[]> = Object.fromEntries(outputs.map(({ id }) => [id, []]));
  const inputs = branches.map(({ relation: input, outputs: own }): Relation => {
    const definitions: NamedExpr[] = [];
    for (const [index, { name, id }] of outputs.entries()) {
      const from = (isByName ? only(own, name) : own[index])?.id;
      const type = binder.typeOf(id);
      const source = from && binder.typeOf(from) === type ? from : binder.newColumn(name, type);
      const cast = { id: source, sql: `CAST(${from ?? "NULL"} AS ${type})`, uses: from ? [from] : [], isImplied: true };
      if (source !== from) definitions.push(cast);
      sources[id]?.push(source);
    }
    const columns = [...input.columns, ...definitions.map(({ id }) => id)];
    return definitions.length > 0 ? { kind: "project", input, definitions, unnests: false, columns } : input;
  });

  const columns = outputs.map(({ id }) => id);
  const operator = (isUnion ? "UNION ALL" : isAll ? `${type} ALL` : type) as SetOperation["operator"];
  const combined: Relation = { kind: "setOperation", operator, inputs, sources, columns };
  const modifiers = await modifiersOf(binder, node);
  if (modifiers.isDistinct || modifiers.distinctOn.length > 0) notUnderstood("DISTINCT of a set operation");
  const names = uniqueNames(outputs.map(({ name }) => name));
  const keys = ordersOf(modifiers, outputs).map(({ expression, direction }) => {
    const position = itemAt(expression, outputs) ?? notUnderstood("this ORDER BY of a set operation");
    // A later branch may give the name to another column, and DuckDB may then mean that one.
    const name = expression.column_names && names[position];
    const isClear =
      isByName || branches.every((each) => [undefined, each.outputs[position]].includes(only(each.outputs, name)));
    return isClear ? { id: known(columns[position]), direction } : notUnderstood(`two columns named ${name}`);
  });
  return { relation: bindSort(isUnion && !isAll ? distinct(combined, columns) : combined, keys, modifiers), outputs };
}
