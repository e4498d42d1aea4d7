import { calls } from "./functions.ts";
import { type Expression, operandsOf, type Syntax } from "./syntax.ts";

const CONTAINS = new Set(["contains"]);
const LIST = new Set(["list_value"]);

/**
 * DuckDB reads `x in $list` as `contains($list, x)`, which casts no text to `x`'s type and rules out no row group. This
 * makes it `x in (a, b)`, once the parameter has its value. With a null among them, the two would differ.
 */
export function asInList(written: Syntax, filled: Expression): Expression {
  if (!calls(written, CONTAINS) || written.arguments?.[0]?.expression.class !== "PARAMETER") return filled;
  const [list, value] = operandsOf(filled);
  const items = list && calls(list, LIST) ? operandsOf(list) : [];
  const arePlain = items.every(
    (item) => item.class === "CAST" || (item.literal && item.literal.kind !== "NULL_LITERAL"),
  );
  if (!value || items.length === 0 || !arePlain) return filled;
  return { class: "OPERATOR", type: "COMPARE_IN", alias: filled.alias, children: [value, ...items] };
}
