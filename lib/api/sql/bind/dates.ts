/**
 * A `Date` is an instant. In UTC it is given as a plain timestamp, which DuckDB compares with dates and timestamps many
 * times faster, and with nanoseconds too. But `at time zone` would take that for a local time, and convert it the wrong
 * way.
 */
import { calls, isSubquery } from "./functions.ts";
import { isColumn } from "./scope.ts";
import { contains, type Expression, everythingIn, mapValues, type QueryNode, type Syntax } from "./syntax.ts";

const CONVERSIONS = new Set(["timezone"]);

const ZONED: Readonly<Record<string, string>> = { TIMESTAMP: "TIMESTAMPTZ", TIMESTAMP_NS: "TIMESTAMPTZ_NS" };

/** Marks the plain timestamps among parameters' values. DuckDB passes over the marks when it prints a tree. */
export function markDates(constants: unknown): void {
  for (const part of everythingIn(constants)) {
    const zonedType = ZONED[part.type_expr?.type_name ?? ""];
    if (zonedType) Object.assign(part, { zonedType });
  }
}

/** If a query converts between zones, its dates get their zone, unless they are only compared. */
export function withZonedDates(nodes: QueryNode[]): QueryNode[] {
  return everythingIn(nodes).some(isConversion) ? (zoned(nodes) as QueryNode[]) : nodes;
}

function zoned(value: unknown): unknown {
  const { type, type_expr, zonedType } = (value ?? {}) as Syntax & { readonly zonedType?: string };
  if (zonedType) {
    const named = { type_name: zonedType, qualified_name: { path: [zonedType] } };
    return { ...(value as Syntax), type_expr: { ...type_expr, ...named } };
  }
  if (!String(type).startsWith("COMPARE_")) return mapValues(value, zoned);
  const operand = (each: unknown): unknown => {
    if (Array.isArray(each)) return each.map(operand);
    const isFixed = !contains(each as Expression, (own) => isColumn(own) || isSubquery(own) || isConversion(own));
    return isFixed ? each : zoned(each);
  };
  return mapValues(value, operand);
}

function isConversion(part: Syntax): boolean {
  return calls(part, CONVERSIONS);
}
