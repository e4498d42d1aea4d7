/**
 * A `Date` is an instant. In UTC it is given as a plain timestamp, which DuckDB compares with dates and timestamps many
 * times faster, and with nanoseconds too. Where that type would mislead, it is changed or refused.
 */
import { FlintworkError } from "../../../core/errors.ts";
import { calls, isSubquery } from "./functions.ts";
import { isColumn } from "./scope.ts";
import {
  contains,
  type Expression,
  everythingIn,
  mapValues,
  membersOf,
  partsOf,
  type QueryNode,
  rewrite,
  type Syntax,
} from "./syntax.ts";

const CONVERSIONS = new Set(["timezone"]);
export const NO_CHANGE = /^(etc\/)?utc$/i;

const ZONED: Readonly<Record<string, string>> = { TIMESTAMP: "TIMESTAMPTZ", TIMESTAMP_NS: "TIMESTAMPTZ_NS" };

/** Gives what is to stand for a parameter of the query, from its value. */
export function datesIn(node: QueryNode): (parameter: Syntax, value: Expression) => Expression {
  const parts = everythingIn(node);
  const converted = new Set<Syntax>(parts.filter(isConversion).flatMap(convertedBy));
  const listed = new Set<Syntax>(parts.flatMap(listedBy));
  return (parameter, value) => {
    if (listed.has(parameter) && value.type_expr?.type_name?.startsWith("TIMESTAMP")) {
      throw new FlintworkError(
        "A PIVOT matches its values as text, so a Date in its list needs the column's type. Cast it, as with ::date.",
      );
    }
    if (converted.has(parameter)) return asInstants(value);
    // Each of a list's is marked, since `in` takes them out of it.
    const mark = (part: Expression): Expression | undefined =>
      part.type_expr?.type_name?.startsWith("TIMESTAMP") ? Object.assign({ isDate: true }, part) : undefined;
    return rewrite(value, mark);
  };
}

export function isDate(part: Syntax): boolean {
  return "isDate" in part;
}

/** A parameter's value, in which every timestamp is a `Date`. */
export function asInstants<T>(value: T): T {
  const zoned = ZONED[(value as Syntax).type_name ?? ""];
  return zoned ? { ...value, type_name: zoned, qualified_name: { path: [zoned] } } : mapValues(value, asInstants);
}

/**
 * `at time zone` takes a plain timestamp for a local time, and so would convert a `Date` the wrong way. In UTC both ways
 * are right. Beside a column, an instant would change how the column is converted too.
 */
function convertedBy({ arguments: given = [] }: Syntax): Expression[] {
  const [zone, time] = given.map(({ expression }) => expression);
  if (!time || NO_CHANGE.test(zone?.literal?.text ?? "")) return [];
  if (contains(time, (part) => isColumn(part) || isSubquery(part))) return [];
  return partsOf(time, (part) => part.class === "PARAMETER" || isConversion(part));
}

function listedBy({ pivots = [] }: Syntax): Expression[] {
  return pivots.flatMap(({ entries }) => entries.flatMap(({ star_expr }) => star_expr ?? [])).flatMap(membersOf);
}

export function isConversion(part: Syntax): boolean {
  return calls(part, CONVERSIONS);
}
