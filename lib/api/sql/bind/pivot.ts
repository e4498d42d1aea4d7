// A `pivot` is an aggregate with many columns, and is bound as one. `unpivot` takes rows one by one.
import { known } from "../../../core/known.ts";
import { nullRow } from "../../../data/sql/sql-text.ts";
import type { Opaque } from "../plan/relation.ts";
import type { Binder, Bound } from "./binder.ts";
import { isAggregate, isSubquery, isWindow } from "./functions.ts";
import { bindOpaque } from "./opaque.ts";
import { bindSelect } from "./select.ts";
import {
  allOf,
  bareName,
  callOf,
  columnRef,
  constant,
  type Expression,
  everythingIn,
  membersOf,
  notUnderstood,
  type PivotColumn,
  parse,
  partsOf,
  type QueryNode,
  rewrite,
  STAR,
  selectNode,
  subqueryRef,
  type TableRef,
  template,
} from "./syntax.ts";

/** DuckDB's time and memory grow with the square of the number of aggregates that have a filter. */
const MAX_FILTERED_CELLS = 48;

const REASON = "this form of PIVOT";

/** What is pivoted on, which may be a tuple, and the values of it that get columns. DuckDB compares them as text. */
interface Listing {
  readonly pivoted: readonly Expression[];
  readonly values: readonly (readonly Expression[])[];
}

interface Pivot {
  readonly ref: TableRef;
  readonly rows: Bound;
  readonly groups: readonly Expression[];
  readonly listings: readonly Listing[];
  readonly aggregates: readonly Expression[];
  readonly cells: number;
}

export async function bindPivot(binder: Binder, written: TableRef): Promise<Bound> {
  const { pivots = [], aggregates = [] } = written;
  if (everythingIn([pivots, aggregates]).some(isSubquery)) notUnderstood("a subquery in a PIVOT");
  const rows = await bindSelect(binder, selectNode([STAR], known(written.source)), undefined);
  const given = binder.give(rows);
  const source = { ...given, alias: written.source?.alias || given.alias };
  const ref = { ...written, source, alias: "", column_name_alias: [], sample: null };
  // This has DuckDB's names and types for the columns.
  const whole = await bindOpaque(binder, selectNode([STAR], ref), REASON, false);
  if (pivots.some(({ pivot_expressions }) => pivot_expressions.length === 0)) {
    const readsOthers = everythingIn(pivots).some(
      (part) => isAggregate(part as Expression) || isWindow(part as Expression),
    );
    return readsOthers ? whole : spread(whole, { isRowwise: true });
  }

  const listings = pivots.flatMap((each) => listingOf(each) ?? []);
  if (listings.length < pivots.length) return whole;
  const cells = listings.reduce((count, { values }) => count * values.length, aggregates.length);
  const groups = whole.outputs.slice(0, whole.outputs.length - cells).map(({ name }) => columnRef(name));
  const hasFilter = aggregates.some((each) => partsOf(each, isAggregate).some(({ filter }) => filter));
  const bind = hasFilter || cells > MAX_FILTERED_CELLS ? byRowsOfCells : byFilters;
  const { relation, outputs } = await bind(binder, { ref, rows, groups, listings, aggregates, cells });
  const typesOf = (bound: Bound["outputs"]): string => bound.map(({ id }) => binder.typeOf(id)).join();
  if (typesOf(outputs) !== typesOf(whole.outputs)) return whole;
  return { relation, outputs: outputs.map(({ id }, index) => ({ id, name: known(whole.outputs[index]).name })) };
}

function listingOf({ pivot_expressions: pivoted, entries }: PivotColumn): Listing | undefined {
  const values = entries.map(({ star_expr: written, values: texts = [] }) => {
    if (!written) return texts.flatMap(({ value }) => (typeof value === "string" ? constant("STRING", value) : []));
    // A bare word in the list is text.
    return membersOf(written).map((each) =>
      each.column_names ? constant("STRING", known(each.column_names.at(-1))) : each,
    );
  });
  const isPlain = ![...pivoted, ...values.flat()].some((each) => each.function_name === "row");
  return isPlain && values.every(({ length }) => length === pivoted.length) ? { pivoted, values } : undefined;
}

/** Each cell is an aggregate of only the rows that have its values. */
async function byFilters(binder: Binder, { ref, groups, listings, aggregates }: Pivot): Promise<Bound> {
  const [node] = await parse(binder.db, "SELECT CAST(pivoted AS VARCHAR) IS NOT DISTINCT FROM CAST(listed AS VARCHAR)");
  const isAlike = (pivoted: Expression, listed: Expression): Expression =>
    rewrite(known(node?.select_list?.[0]), (part) => ({ pivoted, listed })[bareName(part) ?? ""]);
  let combinations: Expression[][] = [[]];
  for (const { pivoted, values } of listings) {
    const tests = values.map((listed) => pivoted.map((each, at) => isAlike(each, known(listed[at]))));
    combinations = combinations.flatMap((earlier) => tests.map((test) => [...earlier, ...test]));
  }
  const cells = combinations.flatMap((children) => {
    const filter = children.length > 1 ? allOf(children) : children[0];
    return aggregates.map((each) => ({
      ...rewrite(each, (part) => (isAggregate(part) ? { ...part, filter } : undefined)),
      alias: binder.newName("cell"),
    }));
  });
  return bindSelect(binder, grouping(groups, cells, known(ref.source)), undefined);
}

/** An ordinary aggregate gives a row for each cell, and DuckDB's own pivot then lays out each group's rows. */
async function byRowsOfCells(binder: Binder, pivot: Pivot): Promise<Bound> {
  const { ref, groups, listings, aggregates, cells } = pivot;
  const namesOf = (prefix: string, length: number): string[] => Array.from({ length }, (_, at) => `${prefix}_${at}`);
  const groupNames = namesOf("group", groups.length);
  const keyNames = listings.map(({ pivoted }, at) => namesOf(`key_${at}`, pivoted.length));
  const valueNames = namesOf("value", aggregates.length);
  const cellNames = namesOf("cell", cells);

  const keys: Expression[] = [];
  for (const listing of listings) {
    for (const place of listing.pivoted.keys()) keys.push(await keyOf(binder, listing, place));
  }
  // In a list, so that a null can be told from no row.
  const values = aggregates.map((each) => callOf("list_value", { ...each, alias: "" }));
  const found = await bindSelect(binder, grouping([...groups, ...keys], values, known(ref.source)), undefined);
  const names = [...groupNames, ...keyNames.flat(), ...valueNames];
  const laidOut = {
    ...ref,
    source: binder.give({ ...found, outputs: found.outputs.map(({ id }, at) => ({ id, name: known(names[at]) })) }),
    pivots: ref.pivots?.map((each, at) => ({
      ...each,
      pivot_expressions: known(keyNames[at]).map((name) => columnRef(name)),
    })),
    aggregates: valueNames.map((name) => ({ ...callOf("first", columnRef(name)), alias: name })),
    groups: [],
    alias: "laid_out",
    column_name_alias: [...groupNames, ...cellNames],
  };

  const columns = pivot.rows.outputs.map(({ name, id }) => ({ name, type: binder.typeOf(id) }));
  const [noRows] = await parse(binder.db, `FROM (${nullRow(columns)}) WHERE false`);
  const ofNoRows = selectNode(values, { ...subqueryRef(known(noRows)), alias: ref.source?.alias });
  const empty = { ...subqueryRef(ofNoRows), alias: "empty", column_name_alias: valueNames };
  const filled = cellNames.map((name, at) => `coalesce(${name}, ${valueNames[at % valueNames.length]})[1] AS ${name}`);
  const node = await template(binder.db, `SELECT ${[...groupNames, ...filled]} FROM laid_out, empty`, {
    laid_out: laidOut,
    empty,
  });
  const keyIds = found.outputs.slice(0, groups.length).map(({ id }) => id);
  return spread(await bindOpaque(binder, node, "a PIVOT", false), { keys: keyIds });
}

/** All the values that are not listed become one, so that they make few rows. */
async function keyOf(binder: Binder, listing: Listing, place: number): Promise<Expression> {
  const pivoted = known(listing.pivoted[place]);
  const listed = Object.fromEntries(listing.values.map((value, at) => [`listed_${at}`, known(value[place])]));
  const texts = Object.keys(listed).map((name) => `CAST(${name} AS VARCHAR)`);
  const text = "CAST(pivoted AS VARCHAR)";
  const sql = `SELECT CASE WHEN ${text} IS NULL OR ${text} IN (${texts}) THEN ${text} ELSE 'flintwork_unlisted' END`;
  return known((await template(binder.db, sql, { ...listed, pivoted })).select_list?.[0]);
}

function grouping(keys: readonly Expression[], items: readonly Expression[], source: TableRef): QueryNode {
  return { ...selectNode([...keys, ...items], source), group_expressions: keys, group_sets: [keys.map((_, at) => at)] };
}

function spread(bound: Bound, how: Pick<Opaque, "isRowwise" | "keys">): Bound {
  return bound.relation.kind === "opaque" ? { ...bound, relation: { ...bound.relation, ...how } } : bound;
}
