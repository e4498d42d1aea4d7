/**
 * A `Date` is an instant. In UTC it is given as a plain timestamp, which DuckDB compares with dates and timestamps many
 * times faster, and with nanoseconds too. These are the places where that type would mislead.
 */
import { FlintworkError } from "../../../core/errors.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { calls, isSubquery } from "./functions.ts";
import { isColumn } from "./scope.ts";
import {
  contains,
  type Expression,
  everythingIn,
  mapValues,
  membersOf,
  operandsOf,
  partsOf,
  type QueryNode,
  rewrite,
  type Syntax,
} from "./syntax.ts";

const CONVERSIONS = new Set(["timezone"]);
const NO_CHANGE = /^(etc\/)?utc$/i;

const ZONED: Readonly<Record<string, string>> = { TIMESTAMP: "TIMESTAMPTZ", TIMESTAMP_NS: "TIMESTAMPTZ_NS" };

export const UNCLEAR_DATE =
  "A Date reaches AT TIME ZONE through a column or beside one, and would be taken for a local time there. " +
  "Cast the Date where you pass it: with ::timestamptz if it is an instant, or with ::timestamp if it is a local time.";

/** A function's call in DuckDB's plan. */
interface BoundCall {
  readonly qname?: { readonly path: readonly string[] };
  readonly arguments?: readonly { readonly id: string }[];
  readonly children?: readonly { readonly value?: { readonly value?: unknown } }[];
}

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
      ZONED[part.type_expr?.type_name ?? ""] ? Object.assign({ isDate: true }, part) : undefined;
    return rewrite(value, mark);
  };
}

/**
 * Whether a `Date` that stayed a plain timestamp may decide which way some `at time zone` converts. DuckDB follows it
 * there: the query is planned again with instants, to see if a conversion turns round.
 */
export async function hasUnclearDate(
  db: DuckDb,
  root: QueryNode,
  print: (node: QueryNode) => Promise<string>,
): Promise<boolean> {
  const parts = everythingIn(root);
  if (!parts.some(isConversion)) return false;
  const dates = new Set<unknown>(parts.filter(isDate));
  for (const date of parts.flatMap(datesEndingAt)) dates.delete(date);
  if (dates.size === 0) return false;
  const visit = (part: unknown): unknown => (dates.has(part) ? asInstants(part) : mapValues(part, visit));
  const written = await conversionsIn(db, await print(root));
  // If some use takes no instant, as a comparison with nanoseconds does not, any conversion is in doubt.
  const changed = await conversionsIn(db, await print(visit(root) as QueryNode));
  return (written ?? []).some((takesInstant, index) => !takesInstant && (changed?.[index] ?? true));
}

/** A `Date` goes no further than a cast or a comparison. */
function datesEndingAt(part: Syntax): Expression[] {
  const isLast = part.class === "CAST" || String(part.type).startsWith("COMPARE_");
  const operands = isLast ? operandsOf(part as Expression) : [];
  return operands.filter((each) => !contains(each, isConversion)).flatMap((each) => partsOf(each, isDate));
}

function isDate(part: Syntax): boolean {
  return "isDate" in part;
}

/** For each conversion that changes the time, whether it is given an instant. Undefined if the query has no plan. */
async function conversionsIn(db: DuckDb, sql: string): Promise<boolean[] | undefined> {
  const [[json] = [""]] = await db.rows<[string]>(`SELECT json_serialize_plan(${quoteText(sql)})`);
  const { error, plans } = JSON.parse(json);
  if (error) return undefined;
  return (everythingIn(plans) as BoundCall[])
    .filter(({ qname }) => CONVERSIONS.has(qname?.path.at(-1) ?? ""))
    .filter(({ children }) => !NO_CHANGE.test(String(children?.[0]?.value?.value)))
    .map((call) => /TIME ZONE|TZ/.test(call.arguments?.[1]?.id ?? ""));
}

/** A parameter's value, in which every timestamp is a `Date`. */
function asInstants<T>(value: T): T {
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

function isConversion(part: Syntax): boolean {
  return calls(part, CONVERSIONS);
}
