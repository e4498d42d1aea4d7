// An append or an overwrite, as queries that the planner spreads like any others.
import { FlintworkError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { DuckDb } from "../../../data/sql/duckdb.ts";
import { fittedColumns, isWritable, refuseUnwritable, typeOfRows } from "../../../data/sql/iceberg/fit-rows.ts";
import { icebergSource, PATH_COLUMN, type SourceOptions } from "../../../data/sql/iceberg/iceberg-source.ts";
import { sqlTypeOf } from "../../../data/sql/iceberg/types.ts";
import { partitionColumns, type Target, targetFileBytes, writeFiles } from "../../../data/sql/iceberg/write-files.ts";
import { quoteName, quoteText } from "../../../data/sql/sql-text.ts";
import { admitBatches } from "../../../data/tables/iceberg/admit-batches.ts";
import type { TableRef } from "../../../data/tables/iceberg/catalogs/address.ts";
import { type ContentFile, DATA } from "../../../data/tables/iceberg/manifest-schemas.ts";
import { schemaOf } from "../../../data/tables/iceberg/metadata.ts";
import { type BegunWrite, beginWrite, endWrite, temporaryOf } from "../../../data/tables/iceberg/stage-write.ts";
import { manifestsOf, type TableView } from "../../../data/tables/iceberg/table-view.ts";
import { transactionOf } from "../../../data/tables/iceberg/transaction.ts";
import type { Builder } from "../../rdd/plan.ts";
import { collecting } from "../../rdd/reducers.ts";
import { type Definition, type QueryDefinition, queryOf } from "../definition.ts";
import { lastNode, prepareToRun } from "../execute.ts";
import type { Expression } from "../expression.ts";
import { expressionsOf, relationsOf } from "../plan/relation.ts";
import type { Prepared } from "../prepare.ts";
import { tableSource } from "../sources.ts";

/** What a write has done. */
export interface WriteResult {
  readonly inserted: number;
  readonly updated: number;
  readonly deleted: number;
  /** The data files that it wrote. */
  readonly files: number;
}

export type Replacing = "nothing" | "all" | Expression;

interface Request {
  readonly table: TableRef;
  readonly partitionBy: readonly string[] | undefined;
  readonly rows: Definition;
  readonly replacing: Replacing;
}

/** The rows that an overwrite takes out. */
interface Removal {
  readonly rows: number;
  readonly paths: readonly string[] | "all";
  /** The other rows of those files, which are written again. */
  readonly survivors?: { readonly query: Definition; readonly rows: number };
}

/** Each of a condition's three uses would get another value. */
const UNSTEADY =
  /\b(now|today|ago|random|uuid\w*|gen_random_uuid|\w*current_\w+|transaction_timestamp)\s*\(|\b(current_date|(current_|local)time(stamp)?)\b/i;

export async function writeRows(b: Builder, request: Request): Promise<WriteResult> {
  const { table, partitionBy, replacing } = request;
  const { state, order } = b.action;
  const { runtime } = state;
  const { name } = table.address;
  b.action.use.purpose = { type: "save", to: { destination: name, table: name, isAppend: true } };
  const where = typeof replacing === "string" ? undefined : replacing;
  const inputs = [request.rows, ...(where?.tables.values() ?? [])];
  const [guessed, ...subqueries] = await Promise.all(inputs.map((each) => prepareToRun(b, each)));
  const expressions = subqueries.flatMap(({ query }) => relationsOf(query)).flatMap(expressionsOf);
  const isUnsteady = UNSTEADY.test(where?.text ?? "") || where?.functions?.some(({ volatile }) => volatile);
  if (isUnsteady || expressions.some(({ sql, volatile }) => volatile || UNSTEADY.test(sql))) {
    throw new FlintworkError(
      "The condition of overwrite cannot read the clock, draw a random value or call a volatile function. Put a value in the template, or cache the table that does.",
    );
  }
  const { columns, parsedAs } = await parsedFor(b, request, known(guessed));

  const transaction = transactionOf(runtime.holdings);
  let begun: BegunWrite | undefined;
  const { target, select, temporary } = await runtime.inDriver("begin write", async (steps) => {
    const rows = await steps.step("type rows", [table.address, columns, String(where ? "some" : replacing)], () =>
      DuckDb.use((db) => typeOfRows(db, columns)),
    );
    const { found, earlier } = await transaction.look(steps, order, table);
    begun = await beginWrite(steps, { table, rows, partitionBy }, found, earlier);
    const { metadata, write, schema } = begun;
    return {
      target: { metadata, folder: write.folder },
      select: fittedColumns(schema.fields, rows),
      temporary: temporaryOf(write),
    };
  });
  if (temporary) runtime.temporary(temporary);

  const view = (): TableView => transaction.viewOf(table, { ...known(begun).change, schema: known(begun).schema });
  const fitted = queryOf(request.rows, `SELECT ${select} FROM t`);
  const removal: Removal = where
    ? await matching(b, view, where, target)
    : { rows: replacing === "all" ? await countAll(b, view) : 0, paths: replacing === "all" ? replacing : [] };
  const files = await write(b, united(where ? within(fitted, where) : fitted, removal), target, parsedAs);

  const isKept = await runtime.inDriver("end write", async (steps) => {
    const carries = admitBatches(steps, {
      name,
      metadata: target.metadata,
      reads: b.action.use.reads,
      replaces: replacing !== "nothing",
    });
    if (carries)
      transaction.record(order, table, await endWrite(steps, known(begun), { files, removed: removal.paths }), carries);
    return carries !== undefined;
  });
  if (!isKept) return { inserted: 0, updated: 0, deleted: 0, files: 0 };
  const rows = files.reduce((sum, { record_count }) => sum + record_count, 0);
  return {
    inserted: rows - (removal.survivors?.rows ?? 0),
    updated: 0,
    deleted: removal.rows,
    files: files.length,
  };
}

/** Text is parsed by the table's types where they hold more than a sample suggested, or `3.10` could lose its 0. */
async function parsedFor(b: Builder, { table, rows }: Request, prepared: Prepared): Promise<Prepared> {
  const { state, order } = b.action;
  if (!prepared.hasGuesses) return prepared;
  const joins = await state.runtime.inDriver("find columns", async (steps) => {
    const { found, earlier } = await transactionOf(steps.holdings).look(steps, order, table);
    const { fields = [] } = earlier?.schema.fields ?? found?.schema ?? {};
    return fields.map(({ name, type }) => ({ name, type: sqlTypeOf(type) }));
  });
  return joins.length > 0 ? prepareToRun(b, rows, { joins }) : prepared;
}

async function write(
  b: Builder,
  rows: Definition,
  target: Target,
  joins: Prepared["parsedAs"],
): Promise<ContentFile[]> {
  const keys = partitionColumns(target.metadata);
  const items = ["*", ...keys.map(({ name, sql }) => `${sql} AS ${name}`)];
  const prepared = await prepareToRun(b, queryOf(rows, `SELECT ${items.join(", ")} FROM t`), { joins });
  const files = { by: keys.map(({ name }) => name), bytes: targetFileBytes(target.metadata), maySplit: true };
  const node = await lastNode(b, { ...prepared, query: { ...prepared.query, files } }, async function* (db, sql, task) {
    yield await writeFiles(db, sql, target, task);
  });
  b.action.use.reads = node.reads ?? [];
  return b.action.runJob(node, collecting());
}

function united(rows: QueryDefinition, { survivors }: Removal): Definition {
  if (!survivors) return rows;
  const tables = new Map([
    ["t", rows],
    ["kept", survivors.query],
  ]);
  return { ...queryOf(rows, "FROM t UNION ALL FROM kept"), tables };
}

function within(rows: Definition, where: Expression): QueryDefinition {
  const refusal = quoteText("A new row is outside the condition of overwrite, so a second run would add it again");
  return filtered(
    rows,
    where,
    (condition) => `FROM t WHERE CASE WHEN ${condition} THEN true ELSE error(${refusal}) END`,
  );
}

/** A file is dropped whole. If only some of its rows match, the rest are written again with the new ones. */
async function matching(b: Builder, view: () => TableView, where: Expression, { metadata }: Target): Promise<Removal> {
  const path = quoteName(PATH_COLUMN);
  const counting = (condition: string): string => `SELECT ${path}, count(*) FROM t WHERE ${condition} GROUP BY 1`;
  const sizes = new Map<string, number>();
  const all = sourceOf(b, view, { withPaths: true, onFile: ({ path, rows }) => sizes.set(path, rows) });
  const found = await rowsOf<[string, bigint]>(b, filtered(all, where, counting));
  const removal = { rows: found.reduce((sum, [, rows]) => sum + Number(rows), 0), paths: found.map(([path]) => path) };
  const partial = await b.action.state.runtime.inDriver("choose files", async () =>
    found.flatMap(([path, rows]) => (sizes.get(path) === Number(rows) ? [] : path)),
  );
  if (partial.length === 0) return removal;
  const unwritable = schemaOf(metadata).fields.find((field) => !isWritable(field));
  if (unwritable) refuseUnwritable(unwritable);
  const query = filtered(
    sourceOf(b, view, { only: new Set(partial) }),
    where,
    (condition) => `FROM t WHERE ${condition} IS NOT TRUE`,
  );
  return { ...removal, survivors: { query, rows: await count(b, query) } };
}

/** The manifests say, unless rows have been deleted. */
async function countAll(b: Builder, view: () => TableView): Promise<number> {
  const listed = await b.action.state.runtime.inDriver("count rows", (steps) =>
    steps.step("read manifest list", [], async ({ files }) => {
      const manifests = await manifestsOf(files, view());
      const isExact = view().removed.size === 0 && manifests.every(({ content }) => content === DATA);
      const rows = manifests.map((each) => (each.added_rows_count ?? Number.NaN) + (each.existing_rows_count ?? 0));
      return isExact ? rows.reduce((sum, count) => sum + count, 0) : Number.NaN;
    }),
  );
  return Number.isNaN(listed) ? count(b, sourceOf(b, view, {})) : listed;
}

async function count(b: Builder, rows: Definition): Promise<number> {
  return Number((await rowsOf<[bigint]>(b, queryOf(rows, "SELECT count(*) FROM t")))[0]?.[0]);
}

async function rowsOf<Row extends unknown[]>(b: Builder, query: Definition): Promise<Row[]> {
  const node = await lastNode(b, await prepareToRun(b, query), async function* (db, sql) {
    yield await db.rows<Row>(sql);
  });
  return b.action.runJob(node, collecting());
}

function sourceOf({ action }: Builder, view: () => TableView, options: SourceOptions): Definition {
  // What it reads for its own sake is not the program's reading of the table.
  const source = icebergSource(async () => ({ ...view(), origin: {} }), options);
  return { label: "table", callSite: action.callSite, open: () => tableSource(action.state.runtime, source) };
}

function filtered(rows: Definition, where: Expression, text: (condition: string) => string): QueryDefinition {
  // The condition may end in a comment.
  const query = queryOf(rows, text(`(${where.text}\n)`));
  return {
    ...query,
    callSite: where.callSite,
    params: where.params,
    functions: where.functions,
    tables: new Map([...query.tables, ...where.tables]),
  };
}
