import { known } from "../../../core/known.ts";
import { UTC } from "../../../data/sql/time-zone.ts";
import type { Condition, Limit } from "../plan/relation.ts";
import type { Binder } from "./binder.ts";
import { isAggregate, isUserFunction, isVolatile } from "./functions.ts";
import { bareName, contains, type Expression, notUnderstood, operandsOf, spelling } from "./syntax.ts";

/** How the column compares, when it is on the left and when it is on the right. */
const OPERATORS: Readonly<Record<string, readonly [Limit["operator"], Limit["operator"]]>> = {
  COMPARE_EQUAL: ["=", "="],
  COMPARE_LESSTHAN: ["<=", ">="],
  COMPARE_LESSTHANOREQUALTO: ["<=", ">="],
  COMPARE_GREATERTHAN: [">=", "<="],
  COMPARE_GREATERTHANOREQUALTO: [">=", "<="],
};

type Comparison = readonly [column: Expression, operator: Limit["operator"], values: readonly Expression[]];

/** What must all hold. That includes what every branch of an `or` asks, which may be the key of a join. */
export function conjunctsOf(condition: Expression): Expression[] {
  const { type, children = [] } = condition;
  if (type === "CONJUNCTION_AND") return children.flatMap(conjunctsOf);
  if (type !== "CONJUNCTION_OR" || contains(condition, isVolatile)) return [condition];
  const branches = children.map(conjunctsOf);
  const [first = [], ...others] = branches;
  const spellings = others.map((branch) => new Set(branch.map(spelling)));
  const common = first.filter((each) => spellings.every((branch) => branch.has(spelling(each))));
  return [
    ...common,
    ...listsImpliedBy(branches.map((branch) => branch.filter((each) => !common.includes(each)))),
    condition,
  ];
}

/** `(a = 1 and …) or (a = 2 and …)` implies `a in (1, 2)`, which can go on to the scan of `a`. */
function listsImpliedBy(branches: readonly Expression[][]): Expression[] {
  const choices = branches.map((branch) =>
    branch
      .flatMap(comparisonsIn)
      .filter(([column, operator, values]) => operator === "=" && bareName(column) && values.every((v) => v.literal)),
  );
  return (choices[0] ?? []).flatMap(([column]) => {
    const found = choices.map((branch) => branch.find(([other]) => bareName(other) === bareName(column))?.[2]);
    const values = found.flatMap((each) => each ?? []);
    // A list casts all its values to one type, which could change what each equals.
    const isAlike = ["STRING", "INTEGER"].some((kind) => values.every(({ literal }) => literal?.kind === kind));
    if (found.includes(undefined) || !isAlike) return [];
    return [{ class: "OPERATOR", type: "COMPARE_IN", children: [column, ...values] }];
  });
}

export async function toConditions(binder: Binder, conjuncts: readonly Expression[]): Promise<Condition[]> {
  // DuckDB has accepted the query, so it can only be an aggregate that an enclosing query computes.
  if (conjuncts.some((each) => contains(each, isAggregate)))
    notUnderstood("an aggregate of an enclosing query's columns");
  const equalities = conjuncts.filter((conjunct) => isEquality(binder, conjunct));
  const sides = await binder.typed(equalities.flatMap(({ left, right }) => [known(left), known(right)]));
  const comparisons = conjuncts.map((conjunct) => comparisonsIn(conjunct).filter((each) => isLimit(binder, each)));
  const constants = comparisons.flat().flatMap(([, , values]) => values);
  const printed = await binder.print([...conjuncts, ...constants]);
  const constantSql = printed.splice(conjuncts.length).map(({ sql }) => sql);
  return conjuncts.map((conjunct, index) => {
    const [left, right] = equalities.includes(conjunct) ? sides.splice(0, 2) : [];
    const expr = known(printed[index]);
    // The program's own function must not even see a row that was dropped.
    const lenient = contains(conjunct, isUserFunction) ? undefined : `coalesce(TRY(${expr.sql} IS TRUE), true)`;
    return {
      ...expr,
      ...(mayFail(binder, conjunct) && { mayFail: true, lenient }),
      equality: left && right && { left, right, matchesNulls: conjunct.type !== "COMPARE_EQUAL" },
      limits: known(comparisons[index]).flatMap(([column, operator, { length }]) => {
        const [values, instant] = [constantSql.splice(0, length), instantBehind(binder, column)];
        return instant ? wholeDays(instant, operator, values) : { id: known(binder.idOf(column)), operator, values };
      }),
    };
  });
}

/** Only comparisons of columns and constants are known not to fail, unless they cast text to another type. */
function mayFail(binder: Binder, condition: Expression): boolean {
  const isFixed = (part: Expression): boolean => binder.uses(part).length === 0;
  if (isFixed(condition) || binder.idOf(condition)) return false;
  const operands = operandsOf(condition);
  if (/^(CONJUNCTION_\w+|OPERATOR_(NOT|IS_NULL|IS_NOT_NULL))$/.test(condition.type)) {
    return operands.some((operand) => mayFail(binder, operand));
  }
  const compares = condition.type.startsWith("COMPARE_") || /^!?~~\*?$/.test(condition.function_name ?? "");
  if (!compares || !operands.every((operand) => isFixed(operand) || binder.idOf(operand))) return true;
  const types = operands.map((operand) => binder.types[binder.idOf(operand) ?? ""] ?? operand.literal?.kind ?? "");
  return types.some((type) => /VARCHAR|JSON/.test(type)) && !types.every((type) => /^(VARCHAR|STRING)$/.test(type));
}

function isEquality(binder: Binder, conjunct: Expression): boolean {
  const { type, left, right } = conjunct;
  if (type !== "COMPARE_EQUAL" && type !== "COMPARE_NOT_DISTINCT_FROM") return false;
  return !contains(conjunct, isVolatile) && [left, right].every((side) => binder.uses(known(side)).length > 0);
}

function comparisonsIn({ class: kind, type, left, right, input, lower, upper, children }: Expression): Comparison[] {
  const operators = kind === "COMPARISON" ? OPERATORS[type] : undefined;
  if (operators && left && right) {
    return [
      [left, operators[0], [right]],
      [right, operators[1], [left]],
    ];
  }
  if (type === "COMPARE_BETWEEN" && input && lower && upper) {
    return [
      [input, ">=", [lower]],
      [input, "<=", [upper]],
    ];
  }
  return type === "COMPARE_IN" && children ? [[known(children[0]), "=", children.slice(1)]] : [];
}

/** The comparison must order values as the file's statistics do. Text that is cast to a number does not. */
function isLimit(binder: Binder, [column, , values]: Comparison): boolean {
  const id = binder.idOf(column) ?? instantBehind(binder, column);
  if (!id || values.length > 100) return false;
  if (binder.typeOf(id) === "VARCHAR") return values.every(({ literal }) => literal?.kind === "STRING");
  // Text's offset counts if another operand has a zone, though a cast to the column's type would drop it.
  const hasOffset = values.some(({ literal }) => /:\d\d[\d:.]*\s*([+-]|[a-z]{2})/i.test(literal?.text ?? ""));
  if (hasOffset && !binder.typeOf(id).endsWith("ZONE")) return false;
  const isOrdered = /^((TINY|SMALL|BIG)INT|INTEGER|DECIMAL\(\d+,\d+\)|DATE|TIMESTAMP( WITH TIME ZONE)?)$/;
  return (
    isOrdered.test(binder.typeOf(id)) &&
    values.every((value) => binder.uses(value).length === 0 && !contains(value, isVolatile))
  );
}

/** The column in `placed::date`. In some zones a day begins twice, so its start is no safe limit there. */
function instantBehind(binder: Binder, { class: kind, child, type_expr }: Expression): string | undefined {
  const isDay = kind === "CAST" && type_expr?.type_name?.toLowerCase() === "date" && binder.db.timeZone === UTC;
  const id = isDay && child ? binder.idOf(child) : undefined;
  return id && binder.typeOf(id).startsWith("TIMESTAMP") ? id : undefined;
}

/** The limits on an instant whose day is compared with `values`. */
function wholeDays(id: string, operator: Limit["operator"], values: readonly string[]): Limit[] {
  const days = values.map((sql) => `CAST(${sql} AS DATE)`);
  const ends: Limit[] = [
    { id, operator: ">=", values: [`CAST(least(${days}) AS TIMESTAMP)`] },
    { id, operator: "<=", values: [`(greatest(${days}) + TIME '23:59:59.999999')`] },
  ];
  return ends.filter((end) => operator === "=" || operator === end.operator);
}
