// A `Date` in a place where it could mean two things. DuckDB's own plan shows where each one goes.
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { UTC } from "../../../data/sql/time-zone.ts";
import { asInstants, isConversion, isDate, NO_CHANGE } from "./dates.ts";
import {
  callOf,
  contains,
  type Expression,
  everythingIn,
  mapValues,
  operandsOf,
  partsOf,
  type QueryNode,
  type Syntax,
} from "./syntax.ts";

const LOCAL_OR_INSTANT =
  "A Date may reach AT TIME ZONE through a column or beside one, and would be taken for a local time there. " +
  "Cast the Date where you pass it: with ::timestamptz if it is an instant, or with ::timestamp if it is a local time.";

const DAY_OR_INSTANT =
  "A Date at midnight in UTC is used as a date, but is another time of day in sql.session.timeZone. " +
  "If it stands for its day, pass date.toISOString().slice(0, 10). If it is an instant, cast it with ::timestamptz.";

/** An expression in DuckDB's plan. */
interface Planned {
  readonly type?: unknown;
  readonly qname?: { readonly path: readonly string[] };
  readonly return_type?: { readonly id: string };
  readonly children?: readonly Planned[];
  readonly value?: { readonly value?: unknown };
}

/** Undefined if the query has no plan. */
type PlanOf = (node: unknown) => Promise<Planned[] | undefined>;

/** Says how to choose, if some `Date` is unclear. `print` gives a query that DuckDB can plan. */
export async function whyUnclear(
  db: DuckDb,
  root: QueryNode,
  print: (node: QueryNode) => Promise<string>,
): Promise<string | undefined> {
  const planOf: PlanOf = async (node) => {
    const sql = quoteText(await print(node as QueryNode));
    const [[json] = [""]] = await db.rows<[string]>(`SELECT json_serialize_plan(${sql})`);
    const { error, plans } = JSON.parse(json);
    return error ? undefined : (everythingIn(plans) as Planned[]);
  };
  if (db.timeZone === UTC) return (await mayTurnConversion(root, planOf)) ? LOCAL_OR_INSTANT : undefined;
  return (await mayBeDay(root, planOf)) ? DAY_OR_INSTANT : undefined;
}

/** The query is planned again with instants for its plain timestamps, to see if an `at time zone` turns round. */
async function mayTurnConversion(root: QueryNode, planOf: PlanOf): Promise<boolean> {
  const parts = everythingIn(root);
  if (!parts.some(isConversion)) return false;
  const dates = new Set<unknown>(parts.filter(isDate));
  for (const date of parts.flatMap(datesEndingAt)) dates.delete(date);
  if (dates.size === 0) return false;
  const visit = (part: unknown): unknown => (dates.has(part) ? asInstants(part) : mapValues(part, visit));
  const written = (await planOf(root))?.flatMap(takesInstant) ?? [];
  const changed = (await planOf(visit(root)))?.flatMap(takesInstant);
  // If some use takes no instant, as a comparison with nanoseconds does not, any conversion is in doubt.
  return written.some((isInstant, index) => !isInstant && (changed?.[index] ?? true));
}

/** A `Date` goes no further than a cast or a comparison. */
function datesEndingAt(part: Syntax): Expression[] {
  const operands = part.class === "CAST" || isComparison(part) ? operandsOf(part as Expression) : [];
  return operands.filter((each) => !contains(each, isConversion)).flatMap((each) => partsOf(each, isDate));
}

/** Empty, unless it is a conversion that changes the time. */
function takesInstant({ qname, children: [zone, time] = [] }: Planned): boolean[] {
  if (qname?.path.at(-1) !== "timezone" || NO_CHANGE.test(String(zone?.value?.value))) return [];
  return [/TIME ZONE|TZ/.test(time?.return_type?.id ?? "")];
}

/** A query gives a date as midnight in UTC. In another zone, that would not equal the date that it came from. */
async function mayBeDay(root: QueryNode, planOf: PlanOf): Promise<boolean> {
  const texts = everythingIn(root).flatMap((part) => (isDate(part) ? [part.child?.literal?.text] : []));
  const midnights = new Set<unknown>(texts.filter((text) => text?.endsWith("T00:00:00.000Z")));
  if (midnights.size === 0) return false;
  const isMidnight = (part: Planned): boolean => midnights.has(castOf(part)?.value?.value);
  // A folder's day is text.
  const isDay = (part: Planned): boolean =>
    !castOf(part)?.value && /^(DATE|VARCHAR)$/.test(castOf(part)?.return_type?.id ?? "");
  return ((await planOf(withInstantsHidden(root))) ?? []).some((part) => {
    const { children = [], return_type } = part;
    const isUsedAsDay = isComparison(part) ? children.some(isDay) : castOf(part) && return_type?.id === "DATE";
    return isUsedAsDay && children.some(isMidnight);
  });
}

/** A written cast to an instant says what is meant. In a plan it looks like DuckDB's own, unless a call is round it. */
function withInstantsHidden(tree: unknown): unknown {
  const part = mapValues(tree, withInstantsHidden) as Expression;
  const isWritten = part.class === "CAST" && !isDate(part) && /TZ|ZONE/i.test(part.type_expr?.type_name ?? "");
  return isWritten ? { ...callOf("greatest", { ...part, alias: "" }), alias: part.alias } : part;
}

/** What it casts, if it is a cast. */
function castOf({ type, children }: Planned): Planned | undefined {
  return type === "OPERATOR_CAST" ? children?.[0] : undefined;
}

function isComparison({ type }: Pick<Planned, "type">): boolean {
  return String(type).startsWith("COMPARE_");
}
