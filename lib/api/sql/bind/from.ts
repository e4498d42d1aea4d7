import { known } from "../../../core/known.ts";
import { type Join, joined, type Named, outerColumns, type Relation } from "../plan/relation.ts";
import { asTable, type Binder, type Bound } from "./binder.ts";
import { SelectBlock } from "./block.ts";
import { conjunctsOf, toConditions } from "./conditions.ts";
import { isSubquery, isVolatile } from "./functions.ts";
import { bindOpaque } from "./opaque.ts";
import { bindPivot } from "./pivot.ts";
import { sampled } from "./sample.ts";
import { only, resolve, type Scope } from "./scope.ts";
import { bindShow } from "./show.ts";
import {
  allOf,
  columnRef,
  contains,
  type Expression,
  everythingIn,
  mapOperands,
  mapValues,
  notUnderstood,
  partsOf,
  printQueries,
  STAR,
  sameName,
  selectNode,
  type TableRef,
} from "./syntax.ts";

export interface From {
  readonly relation: Relation;
  readonly scope: Scope;
}

export async function bindFrom(binder: Binder, ref: TableRef, outer: Scope | undefined): Promise<From> {
  if (ref.sample) {
    const { relation, scope } = await bindFrom(binder, { ...ref, sample: null }, outer);
    return { relation: await sampled(binder, relation, ref.sample), scope };
  }
  if (ref.type === "JOIN") return bindJoin(binder, ref, outer);
  const { relation, outputs } = await bindTable(binder, ref, outer);
  const alias = ref.alias || (ref.function?.function_name ?? "");
  const scope = { tables: [{ alias, columns: outputs }], star: outputs, outer };
  return { relation: { ...relation, isDerived: true }, scope };
}

async function bindTable(binder: Binder, ref: TableRef, outer: Scope | undefined): Promise<Bound> {
  switch (ref.type) {
    case "BASE_TABLE":
      return asTable(await binder.table(known(ref.table_name)), ref.column_name_alias);
    case "SUBQUERY":
      return asTable(await binder.query(known(ref.subquery).node, outer), ref.column_name_alias);
    case "EMPTY":
      return { relation: generated("SELECT true", [], [binder.newColumn("one", "BOOLEAN")]), outputs: [] };
    case "TABLE_FUNCTION":
    case "EXPRESSION_LIST":
      return bindGenerated(binder, ref, outer);
    case "PIVOT":
      return asTable(await bindPivot(binder, ref), ref.column_name_alias);
    case "SHOW_REF":
      return asTable(await bindShow(binder, ref), ref.column_name_alias);
    default:
      return notUnderstood(ref.type);
  }
}

/** `values` or a table function, which may read the columns of the tables before it. */
async function bindGenerated(binder: Binder, ref: TableRef, outer: Scope | undefined): Promise<Bound> {
  const uses: string[] = [];
  const resolved = (operand: Expression): Expression => {
    // An alias is how a table function's named argument is held.
    const expression = { ...resolve(operand, { tables: [], star: [], outer }), alias: operand.alias };
    uses.push(...binder.uses(expression));
    return expression;
  };
  const from = ref.function
    ? { ...ref, function: mapOperands(ref.function, resolved) }
    : mapOperands(ref as Expression, resolved);
  if (everythingIn(from).some(isSubquery)) return withSubqueries(binder, from as TableRef);
  const sql = known((await printQueries(binder.db, [selectNode([STAR], from as TableRef)]))[0]);
  const columns = await binder.describe(`SELECT made.* FROM ${binder.rowOf([{ uses }])}, (${sql}) made`);
  const outputs = columns.map(({ name, type }) => ({ name, id: binder.newColumn(name, type) }));
  const ids = outputs.map(({ id }) => id);
  return { relation: generated(sql, uses, ids, everythingIn(ref).some(isVolatile)), outputs };
}

/** As in `generate_series((select min(day) from orders), …)`. Only the subqueries' results come to its one task. */
async function withSubqueries(binder: Binder, ref: TableRef): Promise<Bound> {
  const results = new Map<unknown, Expression>();
  for (const part of partsOf({ class: "OPERATOR", type: "", children: [ref as Expression] }, isSubquery)) {
    const node = selectNode([STAR], binder.give(await binder.query(known(part.subquery).node)));
    results.set(part, { ...part, subquery: { ...part.subquery, node } });
  }
  const replaced = (value: unknown): unknown => results.get(value) ?? mapValues(value, replaced);
  return bindOpaque(
    binder,
    selectNode([STAR], replaced(ref) as TableRef),
    "a subquery in VALUES or a table function",
    false,
  );
}

function generated(sql: string, uses: string[], ids: string[], volatile = false): Relation {
  return { kind: "opaque", sql, uses, volatile, ids, columns: ids, inputs: [], tables: [] };
}

async function bindJoin(binder: Binder, ref: TableRef, outer: Scope | undefined): Promise<From> {
  const { join_type: written = "", ref_type: kind = "" } = ref;
  if (!/^(REGULAR|CROSS|NATURAL|ASOF)$/.test(kind) || ref.alias) notUnderstood(`a ${kind} join`);
  const left = await bindFrom(binder, known(ref.left), outer);
  const right = await bindFrom(binder, known(ref.right), left.scope);
  const tables = [...left.scope.tables, ...right.scope.tables];
  const both: Scope = { tables, star: [...left.scope.star, ...right.scope.star], outer };
  const using = usingColumns(ref, left.scope, right.scope);
  const conjuncts = ref.condition
    ? conjunctsOf(resolve(ref.condition, both))
    : using.map((pair) => compared(pair, kind === "ASOF" && pair === using.at(-1)));
  const type = joinType(written, kind === "ASOF");
  const isLateral = outerColumns(right.relation).some((id) => left.relation.columns.includes(id));
  if (isLateral && !(kind !== "ASOF" && /^(INNER|LEFT)$/.test(written))) notUnderstood(`a lateral ${written} join`);
  if (type !== "INNER" && conjuncts.some((each) => contains(each, isSubquery))) notUnderstood("a subquery in ON");

  const conditions = type === "INNER" ? [] : await toConditions(binder, conjuncts);
  const [first, second] = written === "RIGHT" ? [right, left] : [left, right];
  const join = joined(type, first.relation, second.relation, conditions);
  const block = new SelectBlock(binder, isLateral ? lateral(join) : join, both);
  if (type === "INNER") await block.filter(allOf(conjuncts));
  if (type === "SEMI" || type === "ANTI") return { relation: block.relation, scope: left.scope };

  // A column of `using` is there once, in the left table's place.
  const merged = await block.define(using.map((pair) => mergedColumn(written, pair)));
  const star = [
    ...left.scope.star.map((column) => ({
      ...column,
      id: merged[using.findIndex(([l]) => l === column)] ?? column.id,
    })),
    ...right.scope.star.filter((column) => !using.some(([, r]) => r === column)),
  ];
  return { relation: block.relation, scope: { tables, star, outer } };
}

function joinType(written: string, isAsOf: boolean): Join["type"] {
  if (isAsOf && written === "INNER") return "ASOF";
  if (isAsOf && written === "LEFT") return "ASOF LEFT";
  if (isAsOf) notUnderstood("this form of ASOF join");
  if (written === "RIGHT") return "LEFT";
  if (written === "OUTER") return "FULL";
  return /^(INNER|LEFT|FULL|SEMI|ANTI)$/.test(written) ? (written as Join["type"]) : notUnderstood(`a ${written} join`);
}

type Pair = readonly [left: Named, right: Named];

function usingColumns(ref: TableRef, left: Scope, right: Scope): Pair[] {
  const common = left.star.map(({ name }) => name).filter((name) => right.star.some((r) => sameName(r.name, name)));
  return (ref.ref_type === "NATURAL" ? common : (ref.using_columns ?? [])).map((name) => [
    only(left.star, name) ?? notUnderstood(`USING (${name})`),
    only(right.star, name) ?? notUnderstood(`USING (${name})`),
  ]);
}

/** An `asof` join takes the last column of `using` for its time. */
function compared([left, right]: Pair, isTime: boolean): Expression {
  const type = isTime ? "COMPARE_GREATERTHANOREQUALTO" : "COMPARE_EQUAL";
  return { class: "COMPARISON", type, left: columnRef(left.id), right: columnRef(right.id) };
}

function mergedColumn(written: string, [left, right]: Pair): Expression {
  if (written !== "FULL" && written !== "OUTER") return columnRef((written === "RIGHT" ? right : left).id);
  return { class: "OPERATOR", type: "OPERATOR_COALESCE", children: [columnRef(left.id), columnRef(right.id)] };
}

function lateral({ type, left, right, conditions, columns }: Join): Relation {
  const on = {
    sql: conditions.map(({ sql }) => sql).join(" AND ") || "true",
    uses: conditions.flatMap(({ uses }) => uses),
    volatile: conditions.some(({ volatile }) => volatile),
  };
  const use = { as: "lateral", keepsUnmatched: type === "LEFT", on } as const;
  return { kind: "apply", input: left, subquery: right, selected: right.columns, use, columns };
}
