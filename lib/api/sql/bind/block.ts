import { known } from "../../../core/known.ts";
import {
  filtered,
  type NamedExpr,
  outerColumns,
  type Relation,
  readsOnly,
  type SubqueryUse,
} from "../plan/relation.ts";
import type { Binder } from "./binder.ts";
import { conjunctsOf, toConditions } from "./conditions.ts";
import { isSubquery, isUnnest } from "./functions.ts";
import type { Scope } from "./scope.ts";
import { columnRef, contains, type Expression, notUnderstood, operandsOf, partsOf, rewrite } from "./syntax.ts";

const COMPARISONS: Readonly<Record<string, string>> = {
  COMPARE_EQUAL: "=",
  COMPARE_NOTEQUAL: "<>",
  COMPARE_LESSTHAN: "<",
  COMPARE_GREATERTHAN: ">",
  COMPARE_LESSTHANOREQUALTO: "<=",
  COMPARE_GREATERTHANOREQUALTO: ">=",
};

/** One `select` as it is built up, clause by clause. It takes expressions whose names have been resolved. */
export class SelectBlock {
  /** The columns that enclosing queries have. */
  readonly #outer: string[] = [];

  constructor(
    readonly binder: Binder,
    public relation: Relation,
    readonly scope: Scope,
  ) {
    for (let outer = scope.outer; outer; outer = outer.outer) {
      this.#outer.push(...[...outer.star, ...outer.tables.flatMap(({ columns }) => columns)].map(({ id }) => id));
    }
  }

  /** Puts a relation on top. A column that is neither grouped nor aggregated is found out here. */
  add(relation: Relation): void {
    if (!readsOnly({ uses: outerColumns(relation) }, this.#outer)) notUnderstood("a column that is not in a group");
    this.relation = relation;
  }

  async filter(condition: Expression | null | undefined): Promise<void> {
    const conjuncts = condition ? conjunctsOf(condition) : [];
    const simple = conjuncts.filter((conjunct) => !contains(conjunct, isSubquery));
    this.add(filtered(this.relation, await toConditions(this.binder, simple)));
    for (const conjunct of conjuncts.filter((each) => !simple.includes(each))) {
      const isNegated = conjunct.type === "OPERATOR_NOT";
      const test = isNegated ? known(conjunct.children?.[0]) : conjunct;
      if (isSubquery(test) && test.subquery_type !== "SCALAR") {
        await this.#apply(test, isNegated ? "NOT " : "");
      } else {
        const conditions = await toConditions(this.binder, await this.withoutSubqueries([conjunct]));
        this.add(filtered(this.relation, conditions));
      }
    }
  }

  /** Gives each expression a column, unless it is one. */
  async define(expressions: readonly Expression[], names: readonly (string | undefined)[] = []): Promise<string[]> {
    const typed = await this.binder.typed(await this.withoutSubqueries(expressions));
    const input = this.relation;
    const definitions: NamedExpr[] = [];
    const ids = typed.map(({ type, ...expr }, index) => {
      if (input.columns.includes(expr.sql)) return expr.sql;
      const id = this.binder.newColumn(names[index] ?? "value", type);
      definitions.push({ ...expr, id });
      return id;
    });
    if (definitions.length === 0) return ids;
    const unnests = expressions.some((expression) => contains(expression, isUnnest));
    const columns = [...input.columns, ...definitions.map(({ id }) => id)];
    this.add({ kind: "project", input, definitions, unnests, columns });
    return ids;
  }

  /** Computes each subquery as a column, and puts that in its place. */
  async withoutSubqueries(expressions: readonly Expression[]): Promise<Expression[]> {
    const columns = new Map<Expression, Expression>();
    for (const subquery of expressions.flatMap((expression) => partsOf(expression, isSubquery))) {
      if (!columns.has(subquery)) columns.set(subquery, columnRef(known(await this.#apply(subquery))));
    }
    return expressions.map((expression) => rewrite(expression, (part) => columns.get(part)));
  }

  /** With a `filterPrefix` it keeps the rows for which the subquery's test holds. Otherwise it adds a column. */
  async #apply(test: Expression, filterPrefix?: string): Promise<string | undefined> {
    const { binder } = this;
    const { subquery_type: type, comparison_type: comparison = "", child } = test;
    const [compared] = child ? await this.withoutSubqueries([child]) : [];
    const [operand] = await binder.print(compared ? [compared] : []);
    const { relation: subquery, outputs } = await binder.query(known(test.subquery).node, this.scope);
    const isRow = outputs.length > 1 && compared?.function_name === "row";
    const members = await binder.typed(isRow ? operandsOf(compared) : compared ? [compared] : []);
    if (type !== "EXISTS" && (outputs.length !== Math.max(1, members.length) || !/^(SCALAR|ANY)$/.test(type ?? ""))) {
      notUnderstood("a subquery of several columns");
    }
    const selected = type === "EXISTS" ? [] : outputs.map(({ id }) => id);
    const operator = operand && (COMPARISONS[comparison] ?? notUnderstood("a comparison with ANY"));
    const sql = operand ? `(${operand.sql}) ${operator} ANY` : type === "EXISTS" ? "EXISTS" : "";
    const mayFail = members.some(({ sql: member, type: own }, index) => {
      return (
        !Object.hasOwn(binder.types, member) || (own === "VARCHAR" && binder.typeOf(known(selected[index])) !== own)
      );
    });
    const before = { sql: (filterPrefix ?? "") + sql, uses: operand?.uses ?? [], volatile: operand?.volatile, mayFail };
    const input = this.relation;
    const isMember = operator === "=" && !operand?.volatile && operand?.uses.length !== 0;
    const resultType = type === "SCALAR" ? binder.typeOf(known(selected[0])) : "BOOLEAN";
    const id = filterPrefix === undefined ? binder.newColumn("subquery", resultType) : undefined;
    const asked = { before, members: isMember ? members : undefined };
    const use: SubqueryUse = id
      ? { as: "column", ...asked, id }
      : { as: "filter", ...asked, isNegated: filterPrefix !== "" };
    this.add({ kind: "apply", input, subquery, selected, use, columns: id ? [...input.columns, id] : input.columns });
    return id;
  }
}
