// The last resort: a query runs as it was written, on inputs that have been planned, filtered and cut to its columns.
import { known } from "../../../core/known.ts";
import { nullRow, withTables } from "../../../data/sql/sql-text.ts";
import type { Named, Opaque } from "../plan/relation.ts";
import { asTable, type Binder, type Bound } from "./binder.ts";
import { isAggregate, isSubquery, isVolatile, isWindow } from "./functions.ts";
import { bindSelect } from "./select.ts";
import {
  everythingIn,
  NotUnderstood,
  notUnderstood,
  printQueries,
  type QueryNode,
  STAR,
  type Syntax,
  selectNode,
  type TableRef,
  tableRef,
} from "./syntax.ts";

/** Throws `NotUnderstood` if the query reads an enclosing one's columns, so that one becomes opaque instead. */
export async function bindOpaque(binder: Binder, written: QueryNode, reason: string, mayCut = true): Promise<Bound> {
  const inputs = new Map<string, Bound>();
  const node = mayCut ? await withInputsTakenOut(binder, written, inputs) : written;
  const parts = everythingIn(node);
  const ownCtes = new Set(parts.flatMap(({ cte_map }) => cte_map?.map.map(({ key }) => key) ?? []));
  for (const { type, table_name: name = "" } of parts) {
    if (type === "BASE_TABLE" && !ownCtes.has(name) && !inputs.has(name)) inputs.set(name, await binder.table(name));
  }
  const tables = [...inputs].map(([name, { outputs }]) => ({ name, columns: mentioned(outputs, parts) }));
  const sql = known((await printQueries(binder.db, [node]))[0]);
  const empty = tables.map(({ name, columns }) => {
    return [name, nullRow(columns.map((column) => ({ name: column.name, type: binder.typeOf(column.id) })))] as const;
  });
  const columns = await binder.describe(withTables(empty, sql)).catch((error) => {
    throw error instanceof NotUnderstood ? notUnderstood(reason) : error;
  });
  const outputs = columns.map(({ name, type }) => ({ name, id: binder.newColumn(name, type) }));
  const ids = outputs.map(({ id }) => id);
  const relations = [...inputs.values()].map(({ relation }) => relation);
  const volatile = parts.some((part) => isVolatile(part) || part.sample);
  const opaque: Opaque = {
    kind: "opaque",
    sql,
    uses: [],
    volatile,
    ids,
    columns: ids,
    inputs: relations,
    tables,
    reason,
  };
  return { relation: mayCut && isRowwise(node, parts) ? { ...opaque, isRowwise: true } : opaque, outputs };
}

/** Whether it only filters one table and computes from each row, whatever those expressions mean. */
function isRowwise(node: QueryNode, parts: readonly Syntax[]): boolean {
  const isGrouped = node.aggregate_handling !== "STANDARD_HANDLING" || node.group_sets?.length || node.having;
  return (
    node.from_table?.type === "BASE_TABLE" &&
    node.modifiers.length + node.cte_map.map.length === 0 &&
    !isGrouped &&
    !parts.some((part) => part.sample || isAggregate(part) || isWindow(part) || isSubquery(part))
  );
}

/** Subqueries in `from`, and the filter of a lone table, can still be spread over tasks. */
async function withInputsTakenOut(binder: Binder, node: QueryNode, inputs: Map<string, Bound>): Promise<QueryNode> {
  async function takeOut(bind: () => Promise<Bound>, like: TableRef): Promise<TableRef | undefined> {
    try {
      const name = binder.newName("input");
      inputs.set(name, asTable(await bind()));
      return tableRef(name, { ...like, alias: like.alias || "unnamed_subquery" });
    } catch (error) {
      if (error instanceof NotUnderstood) return undefined;
      throw error;
    }
  }

  async function visit(ref: TableRef): Promise<TableRef> {
    const { type, left, right, source, subquery } = ref;
    if (type === "JOIN") return { ...ref, left: await visit(known(left)), right: await visit(known(right)) };
    if (type === "PIVOT") return { ...ref, source: await visit(known(source)) };
    if (type !== "SUBQUERY" || (!ref.alias && ref !== from)) return ref;
    return (await takeOut(() => binder.query(known(subquery).node), ref)) ?? ref;
  }

  const { from_table: from, where_clause } = node;
  if (!from) return node;
  if (where_clause && !node.sample && /^(BASE_TABLE|SUBQUERY)$/.test(from.type)) {
    const filter = { ...selectNode([STAR], from), where_clause };
    const table = await takeOut(() => bindSelect(binder, filter, undefined), { type: from.type, alias: from.alias });
    if (table) return { ...node, from_table: table, where_clause: null };
  }
  return { ...node, from_table: await visit(from) };
}

/** The columns that the query may read: those that it names, unless it has a way to read others. */
function mentioned(columns: readonly Named[], parts: readonly Syntax[]): readonly Named[] {
  const names = new Set(
    parts
      .flatMap((part) => [part.column_names ?? [], part.using_columns ?? [], part.qualified_name?.path ?? []].flat())
      .map((name) => name.toLowerCase()),
  );
  const wholeRows = new Set(parts.map(({ column_names }) => column_names?.at(-1)?.toLowerCase()));
  const readsAll = parts.some(
    ({ type = "", alias = "", ref_type, column_name_alias = [], function_name, qualified_name }) =>
      /^(STAR|POSITIONAL_REFERENCE|PIVOT|SHOW_REF)$/.test(type) ||
      ref_type === "NATURAL" ||
      (function_name !== undefined && (qualified_name?.path?.length ?? 0) > 1) ||
      (type === "BASE_TABLE" && (column_name_alias.length > 0 || wholeRows.has(alias.toLowerCase()))),
  );
  return readsAll ? columns : columns.filter(({ name }) => names.has(name.toLowerCase()));
}
