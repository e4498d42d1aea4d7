// The parts of DuckDB's syntax tree that Flintwork reads. The tree is no stable format, so DuckDB's version is pinned.
import { PermanentError } from "../../../core/errors.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";

export interface Expression {
  readonly class: string;
  readonly type: string;
  readonly alias?: string;
  readonly column_names?: readonly string[];
  readonly literal?: { readonly kind: string; readonly text: string };
  readonly identifier?: string;
  readonly function_name?: string;
  readonly qualified_name?: { readonly path: readonly string[] };
  readonly arguments?: readonly { readonly name: string; readonly expression: Expression }[];
  readonly is_operator?: boolean;
  readonly distinct?: boolean;
  readonly export_state?: boolean;
  readonly order_bys?: Modifier;
  readonly filter?: Expression | null;
  readonly filter_expr?: Expression | null;
  readonly start?: string;
  readonly end?: string;
  readonly start_expr?: Expression | null;
  readonly end_expr?: Expression | null;
  readonly exclude_clause?: string;
  readonly ignore_nulls?: boolean;
  readonly arg_orders?: readonly Order[];
  readonly partitions?: readonly Expression[];
  readonly orders?: readonly Order[];
  readonly children?: readonly Expression[];
  readonly child?: Expression | null;
  readonly type_name?: string;
  readonly type_expr?: { readonly type_name?: string };
  readonly left?: Expression;
  readonly right?: Expression;
  readonly input?: Expression;
  readonly lower?: Expression;
  readonly upper?: Expression;
  readonly lhs?: Expression;
  readonly expr?: Expression | null;
  readonly syntax_type?: string;
  readonly subquery?: { readonly node: QueryNode };
  readonly subquery_type?: string;
  readonly comparison_type?: string;
  readonly columns?: boolean;
  readonly relation_name?: string;
  readonly exclude_list?: readonly string[];
  readonly qualified_exclude_list?: readonly { readonly table: string; readonly column: string }[];
  readonly replace_list?: readonly { readonly key: string; readonly value: Expression }[];
  readonly rename_list?: readonly { readonly key: { table: string; column: string }; readonly value: string }[];
}

export interface Order {
  readonly type: string;
  readonly null_order: string;
  readonly expression: Expression;
}

export interface Modifier {
  readonly type: string;
  readonly orders?: readonly Order[];
  readonly distinct_on_targets?: readonly Expression[];
  readonly limit?: Expression | null;
  readonly offset?: Expression | null;
  readonly limit_type?: string;
}

export interface Cte {
  readonly key: string;
  readonly value: {
    readonly aliases: readonly string[];
    readonly query_node: QueryNode;
    readonly materialized: string;
  };
}

export interface QueryNode {
  readonly type: string;
  readonly modifiers: readonly Modifier[];
  readonly cte_map: { readonly map: readonly Cte[] };
  readonly select_list?: readonly Expression[];
  readonly from_table?: TableRef;
  readonly where_clause?: Expression | null;
  readonly group_expressions?: readonly Expression[];
  readonly group_sets?: readonly (readonly number[])[];
  readonly aggregate_handling?: string;
  readonly having?: Expression | null;
  readonly qualify?: Expression | null;
  readonly sample?: SampleClause | null;
  readonly setop_type?: string;
  readonly setop_all?: boolean;
  readonly children?: readonly QueryNode[];
  readonly cte_name?: string;
  readonly left?: QueryNode;
}

export interface TableRef {
  readonly type: string;
  readonly alias?: string;
  readonly sample?: SampleClause | null;
  readonly show_type?: string;
  readonly query?: QueryNode | null;
  readonly table_name?: string;
  readonly qualified_name?: { readonly path?: readonly string[] };
  readonly column_name_alias?: readonly string[];
  readonly subquery?: { readonly node: QueryNode };
  readonly function?: Expression;
  readonly source?: TableRef;
  readonly left?: TableRef;
  readonly right?: TableRef;
  readonly condition?: Expression | null;
  readonly join_type?: string;
  readonly ref_type?: string;
  readonly using_columns?: readonly string[];
  readonly pivots?: readonly PivotColumn[];
  readonly aggregates?: readonly Expression[];
}

export interface PivotColumn {
  /** Empty in an `unpivot`. */
  readonly pivot_expressions: readonly Expression[];
  readonly entries: readonly {
    readonly star_expr?: Expression | null;
    readonly values?: readonly { readonly value?: unknown }[];
  }[];
}

/** A number is a `$number` where JavaScript would change it. */
export interface SampleClause {
  readonly sample_size: { readonly value: number | { readonly $number: string } };
  readonly is_percentage: boolean;
  readonly method: string;
  readonly seed: number | { readonly $number: string };
}

/** Any object in the tree. */
export type Syntax = Partial<Omit<Expression & QueryNode & TableRef, "left" | "right" | "children">>;

/** JavaScript would write `1.0` back as `1`, which DuckDB refuses, and would round a long integer. Those stay text. */
const STRING_OR_INEXACT = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+[.eE][\d.eE+-]+|-?\d{16,}/g;

export async function parse(db: DuckDb, sql: string): Promise<QueryNode[]> {
  const [[json] = [""]] = await db.rows<[string]>(`SELECT json_serialize_sql(${quoteText(sql)})`);
  // Without their places in the text, two copies of an expression are equal.
  const unplaced = json.replace(/"query_location(_length)?":\d+,/g, "");
  const tree = JSON.parse(
    unplaced.replace(STRING_OR_INEXACT, (token) => (token[0] === '"' ? token : `{"$number":"${token}"}`)),
  );
  if (tree.error) throw new PermanentError(tree.error_message);
  return tree.statements.map(({ node }: { node: QueryNode }) => node);
}

export async function printQueries(db: DuckDb, nodes: readonly QueryNode[]): Promise<string[]> {
  if (nodes.length === 0) return [];
  const trees = nodes.map((node) =>
    quoteText(JSON.stringify({ statements: [{ node }] }).replace(/\{"\$number":"([^"]+)"\}/g, "$1")),
  );
  const rows = await db.rows<[string]>(`SELECT json_deserialize_sql(unnest([${trees.join(", ")}]))`);
  return rows.map(([sql]) => sql);
}

export async function printExpressions(db: DuckDb, expressions: readonly Expression[]): Promise<string[]> {
  const selects = expressions.map((expression) => selectNode([{ ...expression, alias: "" }], { type: "EMPTY" }));
  return (await printQueries(db, selects)).map((sql) => sql.slice("SELECT ".length));
}

/** Parses a query of Flintwork's own, and puts a table or an expression in the place of each name in `parts`. */
export async function template(
  db: DuckDb,
  sql: string,
  parts: Readonly<Record<string, Expression | TableRef>>,
): Promise<QueryNode> {
  function visit(value: unknown): unknown {
    const { table_name, alias } = value as Syntax;
    const name = table_name ?? bareName(value as Expression) ?? "";
    if (!Object.hasOwn(parts, name)) return mapValues(value, visit);
    return alias ? { ...parts[name], alias } : parts[name];
  }
  return visit((await parse(db, sql))[0]) as QueryNode;
}

export const STAR: Expression = { class: "STAR", type: "STAR" };

export const ONE: Expression = constant("INTEGER", "1");

export function constant(kind: "INTEGER" | "STRING", text: string): Expression {
  return { class: "CONSTANT", type: "VALUE_CONSTANT", literal: { kind, text } };
}

export function selectNode(list: readonly Expression[], from: TableRef, ctes: readonly Cte[] = []): QueryNode {
  return {
    type: "SELECT_NODE",
    modifiers: [],
    cte_map: { map: ctes },
    select_list: list,
    from_table: from,
    aggregate_handling: "STANDARD_HANDLING",
  };
}

export function tableRef(name: string, like?: TableRef): TableRef {
  const { alias, sample, column_name_alias } = like ?? {};
  return { type: "BASE_TABLE", alias, sample, column_name_alias, table_name: name, qualified_name: { path: [name] } };
}

export function callOf(name: string, ...operands: Expression[]): Expression {
  return {
    class: "FUNCTION",
    type: "FUNCTION",
    function_name: name,
    qualified_name: { path: [name] },
    order_bys: { type: "ORDER_MODIFIER", orders: [] },
    arguments: operands.map((expression) => ({ name: "", expression })),
  };
}

export function allOf(conditions: readonly Expression[]): Expression {
  return { class: "CONJUNCTION", type: "CONJUNCTION_AND", children: conditions };
}

export function subqueryRef(node: QueryNode): TableRef {
  return { type: "SUBQUERY", subquery: { node } };
}

export function columnRef(...names: string[]): Expression {
  return { class: "COLUMN_REF", type: "COLUMN_REF", column_names: names };
}

/** The name, if the expression is one name and nothing more. */
export function bareName({ column_names: names }: Expression): string | undefined {
  return names?.length === 1 ? names[0] : undefined;
}

const NAMES = new Set(["function_name", "type_name", "qualified_name"]);

/** Equal for two expressions that are written alike, but for the letter case of their names. */
export function spelling(expression: Expression): string {
  const folded = (name: unknown): string => JSON.stringify(name).replace(/[A-Z]+/g, (run) => run.toLowerCase());
  return JSON.stringify({ ...expression, alias: undefined }, (key, value) => {
    // What follows a column's name may be a key of JSON or of a map, whose case counts.
    if (key === "column_names" && value) return [JSON.parse(folded(value[0])), ...value.slice(1)];
    return NAMES.has(key) && value ? JSON.parse(folded(value)) : value;
  });
}

export function sameName(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

/** Maps the objects and arrays that are directly inside one. */
export function mapValues<T>(value: T, map: (child: unknown, key: string) => unknown): T {
  if (Array.isArray(value)) return value.map((child) => map(child, "")) as T;
  if (typeof value !== "object" || value === null) return value;
  const mapped = { ...value } as Record<string, unknown>;
  for (const key in mapped) {
    if (typeof mapped[key] === "object" && mapped[key] !== null) mapped[key] = map(mapped[key], key);
  }
  return mapped as T;
}

/** Every object in a tree, subqueries included. */
export function everythingIn(tree: unknown, found: Syntax[] = []): Syntax[] {
  if (typeof tree !== "object" || tree === null) return found;
  if (!Array.isArray(tree)) found.push(tree);
  for (const child of Object.values(tree)) everythingIn(child, found);
  return found;
}

/** A subquery's expressions are another query's, and those in a type are no values. */
function isApart(key: string): boolean {
  return key === "subquery" || key === "type_expr";
}

/** Maps the expressions directly inside one. */
export function mapOperands(expression: Expression, map: (operand: Expression) => Expression): Expression {
  const visit = (value: unknown, key: string): unknown => {
    if (isApart(key)) return value;
    return (value as Syntax | null)?.class ? map(value as Expression) : mapValues(value, visit);
  };
  return mapValues(expression, visit);
}

export function operandsOf(expression: Expression): Expression[] {
  return partsOf(expression, (part) => part !== expression);
}

/** A tuple's members, or else the one value. */
export function membersOf(expression: Expression): Expression[] {
  return expression.function_name === "row" ? operandsOf(expression) : [expression];
}

/** Replaces the outermost parts for which `replace` has something. */
export function rewrite(expression: Expression, replace: (part: Expression) => Expression | undefined): Expression {
  return replace(expression) ?? mapOperands(expression, (operand) => rewrite(operand, replace));
}

/** The outermost parts that pass a test. */
export function partsOf(expression: Expression, test: (part: Expression) => boolean): Expression[] {
  const parts: Expression[] = [];
  (function visit(value: object): void {
    if ((value as Syntax).class && test(value as Expression)) return void parts.push(value as Expression);
    for (const key in value) {
      const child: unknown = Reflect.get(value, key);
      if (typeof child === "object" && child !== null && !isApart(key)) visit(child);
    }
  })(expression);
  return parts;
}

export function contains(expression: Expression, test: (part: Expression) => boolean): boolean {
  return partsOf(expression, test).length > 0;
}

/** Thrown at SQL whose meaning the binder is not sure of. That part of the query then runs unchanged, in one task. */
export class NotUnderstood extends Error {}

export function notUnderstood(what: string): never {
  throw new NotUnderstood(what);
}
