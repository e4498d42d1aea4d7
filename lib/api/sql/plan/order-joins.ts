// `from a, b, c` gives no join order, and an order that pairs unrelated tables would never finish. DuckDB orders the
// joins within a stage, but joins in different stages must be ordered here.
import { known } from "../../../core/known.ts";
import { KEPT_BY_GROUPING, KEPT_BY_SUBQUERY, keptBy } from "./estimates.ts";
import {
  type Apply,
  type Condition,
  childrenOf,
  descendants,
  equalitiesBetween,
  joined,
  mapChildren,
  outerColumns,
  type Relation,
  readsOnly,
  type Scan,
} from "./relation.ts";

export interface Statistics {
  readonly rows: number;
  /** At most how many values a column has, by its name. */
  readonly distinct: Readonly<Record<string, number>>;
}

type StatisticsOf = (scan: Scan) => Statistics;

interface Side {
  readonly relation: Relation;
  readonly rows: number;
}

const UNKNOWN_ROWS = 1000;

export function orderJoins(relation: Relation, statisticsOf: StatisticsOf): Relation {
  const lowered = relation.kind === "apply" ? lowerSubquery(relation) : relation;
  if (!isInnerJoin(lowered)) return mapChildren(lowered, (child) => orderJoins(child, statisticsOf));
  const tables: Relation[] = [];
  let conditions: Condition[] = [];
  (function collect(each: Relation): void {
    if (!isInnerJoin(each)) return void tables.push(orderJoins(each, statisticsOf));
    childrenOf(each).forEach(collect);
    if (each.kind === "join") conditions.push(...each.conditions);
  })(lowered);

  // The pair with the fewest rows is joined first, and then counts as one table.
  let sides: Side[] = tables.map((table) => ({ relation: table, rows: rowsOf(table, statisticsOf) }));
  const domains = domainsOf(lowered, statisticsOf);
  while (sides.length > 1) {
    const pairs = sides.flatMap((a, index) => sides.slice(index + 1).map((b) => pairUp(a, b, conditions, domains)));
    const { a, b, rows } = known(pairs.sort((x, y) => Number(y.isTied) - Number(x.isTied) || x.rows - y.rows)[0]);
    const on = conditions.filter((each) => readsOnly(each, [...a.relation.columns, ...b.relation.columns]));
    conditions = conditions.filter((each) => !on.includes(each));
    const both = { relation: joined("INNER", a.relation, b.relation, on), rows };
    sides = sides.filter((side) => side !== b).map((side) => (side === a ? both : side));
  }
  return known(sides[0]).relation;
}

/** A lateral subquery's joins stay as they are. */
function isInnerJoin(relation: Relation): boolean {
  return relation.kind === "join" && relation.type === "INNER" && outerColumns(relation).length === 0;
}

/** `x in (select …)` filters the table that has `x`, before that is joined. */
function lowerSubquery(apply: Apply): Relation {
  const { use, input, subquery } = apply;
  const member =
    use.as === "filter" && !use.isNegated && use.members && outerColumns(subquery).length === 0
      ? use.before
      : undefined;
  if (!member || !isInnerJoin(input) || !childrenOf(input).some(({ columns }) => readsOnly(member, columns))) {
    return apply;
  }
  return mapChildren(input, (side) =>
    readsOnly(member, side.columns) ? lowerSubquery({ ...apply, input: side, columns: side.columns }) : side,
  );
}

interface Domain {
  readonly values: number;
  readonly tableRows: number;
}

function domainsOf(relation: Relation, statisticsOf: StatisticsOf): Map<string, Domain> {
  const domains = new Map<string, Domain>();
  for (const scan of descendants(relation).filter((each) => each.kind === "scan")) {
    const { rows, distinct } = statisticsOf(scan);
    for (const [id, name] of Object.entries(scan.names)) {
      domains.set(id, { values: Math.min(rows, Number(distinct[name]) || rows), tableRows: rows });
    }
  }
  return domains;
}

function pairUp(
  a: Side,
  b: Side,
  conditions: readonly Condition[],
  domains: ReadonlyMap<string, Domain>,
): { a: Side; b: Side; rows: number; isTied: boolean } {
  const smaller = Math.min(a.rows, b.rows);
  const keys = equalitiesBetween(conditions, a.relation.columns, b.relation.columns).map(({ left, right }) => {
    const [x, y] = [left, right].map(({ sql }) => domains.get(sql));
    if (!x || !y) return { values: smaller, tableRows: smaller };
    return { values: Math.min(x.values, y.values), tableRows: Math.min(x.tableRows, y.tableRows) };
  });
  // Several keys together have no more values than the smaller table has rows.
  const product = keys.reduce((all, { values }) => all * values, 1);
  const values = Math.min(product, Math.max(1, ...keys.map(({ tableRows }) => tableRows)));
  return { a, b, rows: Math.max(1, (a.rows * b.rows) / Math.max(1, values)), isTied: keys.length > 0 };
}

function rowsOf(relation: Relation, statisticsOf: StatisticsOf): number {
  if (relation.kind === "scan") return Math.max(1, statisticsOf(relation).rows);
  const inputs = childrenOf(relation).map((child) => rowsOf(child, statisticsOf));
  const [first = UNKNOWN_ROWS] = inputs;
  switch (relation.kind) {
    case "filter":
      return first * keptBy(relation.conditions);
    case "apply":
      return first * (relation.use.as === "filter" ? KEPT_BY_SUBQUERY : 1);
    case "aggregate":
      return relation.keys.length === 0 ? 1 : first * KEPT_BY_GROUPING;
    case "sort":
      return Math.min(first, relation.limit ?? first);
    default:
      return Math.max(first, ...inputs);
  }
}
