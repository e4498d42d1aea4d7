// Rows that a filter will drop should not cross an exchange, so each condition moves as near its scan as it can.
import {
  type Condition,
  type Expr,
  type Filter,
  filtered,
  type Join,
  mapChildren,
  type Relation,
  readsOnly,
  type SetOperation,
  type Window,
} from "./relation.ts";

export function pushFilters(relation: Relation, conditions: readonly Condition[] = []): Relation {
  switch (relation.kind) {
    case "filter": {
      if (relation.isFence) return throughFence(relation, conditions);
      // One that reads an enclosing query stays, so that all below it can run without that query.
      const [moving, staying] = split(
        relation.conditions,
        (each) => !each.volatile && readsOnly(each, relation.columns),
      );
      const isBarrier = staying.some(({ volatile }) => volatile);
      const below = pushFilters(relation.input, isBarrier ? moving : [...moving, ...conditions]);
      return filtered(filtered(below, staying), isBarrier ? conditions : []);
    }
    case "scan":
      return filtered({ ...relation, conditions }, conditions);
    case "join":
      return throughJoin(relation, conditions);
    case "project":
    case "apply":
      return throughInput(relation, conditions, relation.input.columns);
    case "window":
      return throughInput(relation, conditions, keyColumns(relation));
    case "aggregate":
      return throughInput(
        relation,
        conditions,
        relation.sets || relation.keys.length === 0 ? undefined : relation.keys,
      );
    case "sort":
      return throughInput(
        relation,
        conditions,
        relation.limit === undefined && !relation.offset ? relation.columns : undefined,
      );
    case "setOperation":
      return throughSetOperation(relation, conditions);
    default:
      return filtered(mapChildren(relation, pushFilters), conditions);
  }
}

/** Of a condition that may fail, only a form that cannot goes below. */
function throughFence(fence: Filter, conditions: readonly Condition[]): Relation {
  const moving = conditions.flatMap((each): Condition[] => {
    if (!each.mayFail) return [each];
    return each.lenient ? [{ sql: each.lenient, uses: each.uses, limits: each.limits }] : [];
  });
  const staying = conditions.filter(({ mayFail }) => mayFail);
  return filtered({ ...fence, input: pushFilters(fence.input, moving) }, staying);
}

/** Conditions that read only `passing` go below. Without it, none does. */
function throughInput(
  relation: Relation & { readonly input: Relation },
  conditions: readonly Condition[],
  passing: readonly string[] | undefined,
): Relation {
  const [moving, staying] = split(conditions, (each) => passing !== undefined && readsOnly(each, passing));
  return filtered(
    mapChildren(relation, (child) => pushFilters(child, child === relation.input ? moving : [])),
    staying,
  );
}

function keyColumns({ keys, input }: Window): string[] {
  return keys.map(({ sql }) => sql).filter((sql) => input.columns.includes(sql));
}

function throughJoin(join: Join, conditions: readonly Condition[]): Relation {
  const { type, left, right } = join;
  if (type === "FULL") return filtered(mapChildren(join, pushFilters), conditions);
  const [toLeft, rest] = split(conditions, (each) => readsOnly(each, left.columns));
  const isRightOnly = (each: Condition): boolean => !each.volatile && readsOnly(each, right.columns);
  if (type === "INNER") {
    const [toRight, on] = split(rest, isRightOnly);
    const sides = { left: pushFilters(left, toLeft), right: pushFilters(right, toRight) };
    return { ...join, ...sides, conditions: [...join.conditions, ...on] };
  }
  // The right side's rows can be dropped by `on`. Dropped by `where`, they would come back as nulls.
  const [toRight, on] = split(join.conditions, (each) => !type.startsWith("ASOF") && isRightOnly(each));
  return filtered(
    { ...join, left: pushFilters(left, toLeft), right: pushFilters(right, toRight), conditions: on },
    rest,
  );
}

function throughSetOperation(operation: SetOperation, conditions: readonly Condition[]): Relation {
  const [moving, staying] = split(
    conditions,
    ({ sql }) => operation.operator === "UNION ALL" && !NAMES_FIELDS.test(sql),
  );
  const inputs = operation.inputs.map((input, branch) => {
    const idOf = (id: string): string => operation.sources[id]?.[branch] ?? id;
    return pushFilters(
      input,
      moving.map((condition) => renamed(condition, idOf)),
    );
  });
  return filtered({ ...operation, inputs }, staying);
}

/** SQL that gives names to a struct's fields, which could look like ids. */
const NAMES_FIELDS = /:=|=>|\b(STRUCT|UNION|ROW)\b/i;

/** Quoted text, a field, or what could be an id. */
const TOKEN = /"[^"]*"|'[^']*'|\.?\w+/g;

function renamed(condition: Condition, idOf: (id: string) => string): Condition {
  const rename = <T extends Expr>(expr: T): T => ({
    ...expr,
    sql: expr.sql.replace(TOKEN, (token) => (expr.uses.includes(token) ? idOf(token) : token)),
    uses: expr.uses.map(idOf),
  });
  const { equality, limits, lenient } = condition;
  return {
    ...rename(condition),
    equality: equality && { ...equality, left: rename(equality.left), right: rename(equality.right) },
    lenient: lenient && rename({ ...condition, sql: lenient }).sql,
    limits: limits?.map((limit) => ({ ...limit, id: idOf(limit.id) })),
  };
}

function split<T>(all: readonly T[], test: (each: T) => boolean): [passing: T[], failing: T[]] {
  return [all.filter(test), all.filter((each) => !test(each))];
}
