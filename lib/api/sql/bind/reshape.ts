// `pivot` and `summarize` are aggregates with many columns, and are bound as those. `unpivot` takes rows one by one.
import { known } from "../../../core/known.ts";
import { nullRow, quoteName, quoteText } from "../../../data/sql/sql-text.ts";
import type { Binder, Bound } from "./binder.ts";
import { isAggregate, isSubquery } from "./functions.ts";
import { bindOpaque } from "./opaque.ts";
import { bindSelect } from "./select.ts";
import {
  bareName,
  columnRef,
  constant,
  type Expression,
  everythingIn,
  notUnderstood,
  type PivotColumn,
  parse,
  partsOf,
  rewrite,
  STAR,
  selectNode,
  type TableRef,
  template,
} from "./syntax.ts";

export async function bindPivot(binder: Binder, ref: TableRef): Promise<Bound> {
  const { pivots = [], aggregates = [], source: written } = ref;
  if (everythingIn([pivots, aggregates]).some(isSubquery)) notUnderstood("a subquery in a PIVOT");
  const rows = binder.give(await bindSelect(binder, selectNode([STAR], known(written)), undefined));
  const source = { ...rows, alias: written?.alias || rows.alias };
  const pivot = { ...ref, source, alias: "", column_name_alias: [], sample: null };
  // This has DuckDB's names and types for the columns.
  const whole = await bindOpaque(binder, selectNode([STAR], pivot), "this form of PIVOT", false);
  if (pivots.some(({ pivot_expressions }) => pivot_expressions.length === 0)) {
    return whole.relation.kind === "opaque" ? { ...whole, relation: { ...whole.relation, isRowwise: true } } : whole;
  }

  const cells = await cellsOf(binder, pivots, aggregates);
  if (!cells) return whole;
  const groups = whole.outputs.slice(0, whole.outputs.length - cells.length).map(({ name }) => columnRef(name));
  const grouping = { group_expressions: groups, group_sets: [groups.map((_, index) => index)] };
  const { relation, outputs } = await bindSelect(
    binder,
    { ...selectNode([...groups, ...cells], source), ...grouping },
    undefined,
  );
  const typesOf = (bound: Bound["outputs"]): string => bound.map(({ id }) => binder.typeOf(id)).join();
  if (typesOf(outputs) !== typesOf(whole.outputs)) return whole;
  return { relation, outputs: outputs.map(({ id }, index) => ({ id, name: known(whole.outputs[index]).name })) };
}

/** Each aggregate, of only the rows that have each combination of values. DuckDB compares those as text. */
async function cellsOf(
  binder: Binder,
  pivots: readonly PivotColumn[],
  aggregates: readonly Expression[],
): Promise<Expression[] | undefined> {
  const [node] = await parse(binder.db, "SELECT CAST(pivoted AS VARCHAR) IS NOT DISTINCT FROM CAST(listed AS VARCHAR)");
  let combinations: Expression[][] = [[]];
  for (const { pivot_expressions, entries } of pivots) {
    const [pivoted] = pivot_expressions;
    const values = entries.flatMap(({ star_expr, values: [first] = [] }) => {
      return star_expr ?? (typeof first?.value === "string" ? constant("STRING", first.value) : []);
    });
    if (pivot_expressions.length > 1 || pivoted?.function_name === "row" || values.length < entries.length)
      return undefined;
    const tests = values.map((listed) =>
      rewrite(known(node?.select_list?.[0]), (part) => ({ pivoted, listed })[bareName(part) ?? ""]),
    );
    combinations = combinations.flatMap((earlier) => tests.map((test) => [...earlier, test]));
  }
  if (aggregates.some((each) => partsOf(each, isAggregate).some(({ filter }) => filter))) return undefined;
  return combinations.flatMap((children) => {
    const filter = children.length > 1 ? { class: "CONJUNCTION", type: "CONJUNCTION_AND", children } : children[0];
    return aggregates.map((each) => ({
      ...rewrite(each, (part) => (isAggregate(part) ? { ...part, filter } : undefined)),
      alias: binder.newName("cell"),
    }));
  });
}

const NUMBER = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\))$/;
const TIME = /^(DATE|TIME[\w ]*)$/;

/** `describe` or `summarize`. */
export async function bindShow(binder: Binder, ref: TableRef): Promise<Bound> {
  const rows = await binder.query(known(ref.query ?? undefined));
  const columns = rows.outputs.map(({ name, id }) => ({ name, type: binder.typeOf(id) }));
  if (ref.show_type !== "SUMMARY") {
    const [query] = await parse(binder.db, nullRow(columns));
    return bindOpaque(binder, selectNode([STAR], { ...ref, query }), "DESCRIBE", false);
  }
  const figures = columns.map(({ name, type }, index) => {
    const column = `column_${index}`;
    const text = (sql: string, applies = true): string => `CAST(${applies ? sql : "NULL"} AS VARCHAR)`;
    const hasMean = NUMBER.test(type) || TIME.test(type);
    const quartile = (fraction: number): string => text(`approx_quantile(${column}, ${fraction})`, hasMean);
    const nulls = `(1 - CAST(count(${column}) AS DOUBLE) / count(*)) * 100`;
    return {
      column_name: quoteText(name),
      column_type: quoteText(type),
      min: text(`min(${column})`),
      max: text(`max(${column})`),
      approx_unique: `approx_count_distinct(${column})`,
      avg: text(`avg(${column})`, hasMean),
      std: text(`stddev(${column})`, NUMBER.test(type)),
      q25: quartile(0.25),
      q50: quartile(0.5),
      q75: quartile(0.75),
      count: "count(*)",
      null_percentage: `CAST(CASE WHEN count(*) > 0 THEN ${nulls} END AS DECIMAL(9,2))`,
    };
  });
  const items = Object.keys(known(figures[0])).map(
    (name) => `unnest([${figures.map((each) => Reflect.get(each, name)).join(", ")}]) AS ${quoteName(name)}`,
  );
  const source = binder.give({
    ...rows,
    outputs: rows.outputs.map(({ id }, index) => ({ id, name: `column_${index}` })),
  });
  return bindSelect(binder, await template(binder.db, `SELECT ${items.join(", ")} FROM source`, { source }), undefined);
}
