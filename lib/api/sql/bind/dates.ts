/**
 * A `Date` is an instant. In UTC it is given as a plain timestamp, which DuckDB compares with dates and timestamps many
 * times faster, and with nanoseconds too. These are the places where that type would mislead.
 */
import { FlintworkError } from "../../../core/errors.ts";
import { calls, isSubquery } from "./functions.ts";
import { isColumn } from "./scope.ts";
import { contains, type Expression, everythingIn, membersOf, partsOf, type QueryNode, type Syntax } from "./syntax.ts";

const CONVERSIONS = new Set(["timezone"]);

const ZONED: Readonly<Record<string, string>> = { TIMESTAMP: "TIMESTAMPTZ", TIMESTAMP_NS: "TIMESTAMPTZ_NS" };

/** Gives what is to stand for a parameter of the query, from its value. */
export function datesIn(node: QueryNode): (parameter: Syntax, value: Expression) => Expression {
  const parts = everythingIn(node);
  const converted = new Set<Syntax>(parts.filter(isConversion).flatMap(convertedBy));
  const listed = new Set<Syntax>(parts.flatMap(listedBy));
  return (parameter, value) => {
    const type = value.type_expr?.type_name ?? "";
    if (listed.has(parameter) && type.startsWith("TIMESTAMP")) {
      throw new FlintworkError(
        "A PIVOT matches its values as text, so a Date in its list needs the column's type. Cast it, as with ::date.",
      );
    }
    const zoned = converted.has(parameter) && ZONED[type];
    const named = zoned && { type_name: zoned, qualified_name: { path: [zoned] } };
    return named ? { ...value, type_expr: { ...value.type_expr, ...named } } : value;
  };
}

/**
 * `at time zone` takes a plain timestamp for a local time, and so would convert a `Date` the wrong way. In UTC both ways
 * are right, and beside a column the column's type decides.
 */
function convertedBy({ arguments: given = [] }: Syntax): Expression[] {
  const [zone, time] = given.map(({ expression }) => expression);
  if (!time || /^utc$/i.test(zone?.literal?.text ?? "")) return [];
  if (contains(time, (part) => isColumn(part) || isSubquery(part))) return [];
  return partsOf(time, (part) => part.class === "PARAMETER" || isConversion(part));
}

function listedBy({ pivots = [] }: Syntax): Expression[] {
  return pivots.flatMap(({ entries }) => entries.flatMap(({ star_expr }) => star_expr ?? [])).flatMap(membersOf);
}

function isConversion(part: Syntax): boolean {
  return calls(part, CONVERSIONS);
}
