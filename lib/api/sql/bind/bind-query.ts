// All that is done to a query before any task runs. It needs DuckDB, so it runs in a step of the driver's.
import { FlintworkError, messageOf, PermanentError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { canBeCarried } from "../../../data/sql/carriers.ts";
import { DuckDb } from "../../../data/sql/duckdb.ts";
import { openWithFunctions } from "../../../data/sql/functions/register.ts";
import { namedIn, type UserFunction } from "../../../data/sql/functions/user-function.ts";
import type { WhyText } from "../../../data/sql/guess-types.ts";
import { type Column, nullRow, quoteName, uniqueNames, withTables } from "../../../data/sql/sql-text.ts";
import { named } from "../../../data/sql/sql-types.ts";
import type { Description, ScanRequest } from "../../../data/sql/table-source.ts";
import { addFences } from "../plan/fences.ts";
import { orderJoins } from "../plan/order-joins.ts";
import { pruneColumns } from "../plan/prune-columns.ts";
import { pushFilters } from "../plan/push-filters.ts";
import { COLLATION, descendants, type LogicalPlan, type Relation, relationsOf } from "../plan/relation.ts";
import { Binder, type Bound } from "./binder.ts";
import { compose, type Statement } from "./compose.ts";
import { markFunctions } from "./functions.ts";
import { mayLookPast, mistakenName, wantsOtherColumns, wantsOtherFields, withNotes } from "./guessed-columns.ts";
import { bindOpaque } from "./opaque.ts";
import { fillPivots, markOpenPivots } from "./open-pivots.ts";
import { requestOf } from "./scan-request.ts";
import {
  type Cte,
  everythingIn,
  NotUnderstood,
  printQueries,
  type QueryNode,
  STAR,
  selectNode,
  subqueryRef,
} from "./syntax.ts";
import { madeFromGuessedShapes, typesFromTable, whyText } from "./types-from-table.ts";
import { whyUnclear } from "./unclear-dates.ts";

export interface BoundQuery {
  readonly query: LogicalPlan;
  readonly columns: readonly Column[];
  /** By each scan's name. */
  readonly scans: Readonly<
    Record<string, { readonly source: string; readonly request: ScanRequest; readonly mayLookPast?: boolean }>
  >;
  /** The columns that are made from objects or JSON whose type was guessed from text. */
  readonly guessedShapes: readonly string[];
  readonly whyText: WhyText;
  /** By source, the guessed columns that were given a table's types. */
  readonly parsedAs?: ReadonlyMap<string, readonly Column[]> | undefined;
  /** It is not yet the query that was asked for. Its rows are the next `pivotValues` of the statement of this index. */
  readonly pivotOf?: number | undefined;
}

/** The table that a query's rows will join: its columns, or the `parsedAs` of a query that this one begins with. */
export type Joining = readonly Column[] | NonNullable<BoundQuery["parsedAs"]>;

/** What is wrong with the statement of that index. */
export interface Mistake {
  readonly statement: number;
  readonly message: string;
}

type Sources = ReadonlyMap<string, Description>;

/** Each statement may read those before it, and the last is the query. `table` is the one that its rows will join. */
export async function bindQuery(
  statements: readonly Statement[],
  given: Sources,
  table: Joining = [],
  functions: readonly UserFunction[] = [],
): Promise<BoundQuery | Mistake> {
  let sources = given;
  let bound = await bindOnce(statements, functions, sources);
  // Few of DuckDB's functions take nanoseconds with a zone. A scan refuses a value that microseconds do not hold.
  if ("message" in bound && bound.message.includes("TIMESTAMPTZ_NS")) {
    sources = retyped(given, (_, { type }) => type.replaceAll("TIMESTAMPTZ_NS", "TIMESTAMP WITH TIME ZONE"));
    bound = await bindOnce(statements, functions, sources);
  }
  if ("query" in bound && bound.pivotOf !== undefined) return bound;
  // Types that are settled already may be what the query needs.
  const types =
    "size" in table
      ? table
      : "query" in bound
        ? typesFromTable(bound.query, sources, table)
        : new Map<string, Column[]>();
  if (typeof types === "string") return { statement: statements.length - 1, message: types };
  if (types.size === 0) return bound;
  const parsed = await bindOnce(
    statements,
    functions,
    retyped(sources, (source, { name, type }) => named(types.get(source) ?? [], name)?.type ?? type),
    types,
  );
  // A query that needs the guessed types keeps them.
  return "message" in parsed ? bound : { ...parsed, parsedAs: types };
}

function retyped(sources: Sources, typeOf: (source: string, column: Column) => string): Sources {
  return new Map(
    [...sources].map(([source, each]) => {
      return [
        source,
        { ...each, columns: each.columns.map((column) => ({ ...column, type: typeOf(source, column) })) },
      ];
    }),
  );
}

function bindOnce(
  statements: readonly Statement[],
  functions: readonly UserFunction[],
  unspelt: Sources,
  given?: ReadonlyMap<string, readonly Column[]>,
): Promise<BoundQuery | Mistake> {
  return DuckDb.use(async (db) => {
    // It asks dozens of tiny questions, which take longer to optimize than to answer. This ends with the connection.
    await db.run("PRAGMA disable_optimizer");
    await db.setTimeZone(statements[0]?.timeZone ?? db.timeZone);
    const nodes: QueryNode[] = [];
    let columns: Column[];
    let valuesQuery: QueryNode | undefined;
    try {
      for (const statement of statements) {
        const node = await compose(db, statement);
        valuesQuery = await fillPivots(db, withCtes(statements, [...nodes, node]), statement.pivotValues);
        nodes.push(valuesQuery ?? node);
        if (valuesQuery) break;
      }
    } catch (error) {
      if (error instanceof FlintworkError) return { statement: nodes.length, message: error.message };
      throw error;
    }
    markFunctions(nodes, functions);
    const sources = new Map(unspelt);
    for (const [name, source] of given ? unspelt : []) {
      sources.set(name, { ...source, columns: await db.describe(nullRow(source.columns)) });
    }
    for (const [statement, node] of nodes.entries()) {
      const message = mistakenName(node, sources);
      if (message) return { statement, message };
    }
    const root = valuesQuery ?? withCtes(statements, nodes);
    try {
      columns = await describe(db, root, sources);
    } catch (error) {
      if (!(error instanceof FlintworkError)) throw error;
      const { statement, message } = await findMistake(db, statements, nodes, sources, error.message);
      return { statement, message: withNotes(message, nodes, sources) };
    }
    const unclear = await whyUnclear(db, root, (node) => withSources(db, node, sources));
    if (unclear) return { statement: nodes.length - 1, message: unclear };
    const query = optimize(await bind(db, root, columns, sources), sources);
    const scans: Record<string, BoundQuery["scans"][string]> = {};
    for (const scan of relationsOf(query)) {
      if (scan.kind !== "scan") continue;
      const table = known(sources.get(scan.source));
      // The program's functions are left to the tasks, which see its variables as the action does.
      const conditions = scan.conditions.filter(({ sql }) => namedIn(sql, functions).length === 0);
      const request = await requestOf(db, { ...scan, conditions }, query.types, table, given?.get(scan.source));
      const wantsOthers = table.guessed && {
        columns: wantsOtherColumns(root, scan, table),
        fields: wantsOtherFields(query),
      };
      scans[scan.name] = {
        source: scan.source,
        request: { ...request, wantsOthers },
        mayLookPast: mayLookPast(root, scan, sources),
      };
    }
    const outputs = query.outputs.map(({ name, id }) => ({ name, type: known(query.types[id]) }));
    const guesses = { guessedShapes: madeFromGuessedShapes(query, sources), whyText: whyText(query, sources) };
    return { query, columns: outputs, scans, ...guesses, pivotOf: valuesQuery && nodes.length - 1 };
  }, openWithFunctions(functions));
}

function withCtes(statements: readonly Statement[], nodes: readonly QueryNode[]): QueryNode {
  const written = known(nodes.at(-1));
  // DuckDB prints a `describe` or a `summarize` without its CTEs.
  const last = written.from_table?.type === "SHOW_REF" ? selectNode([STAR], subqueryRef(written)) : written;
  const earlier = nodes.slice(0, -1).map((query_node, index): Cte => {
    return {
      key: known(statements[index]).name,
      value: { aliases: [], query_node, materialized: "CTE_MATERIALIZE_DEFAULT" },
    };
  });
  return { ...last, cte_map: { map: [...earlier, ...last.cte_map.map] } };
}

async function describe(db: DuckDb, node: QueryNode, sources: Sources): Promise<Column[]> {
  return db.describe(await withSources(db, node, sources));
}

/** The tables come first, as CTEs, so that the columns keep their names even if two are the same. */
async function withSources(db: DuckDb, node: QueryNode, sources: Sources): Promise<string> {
  const [sql = ""] = await printQueries(db, [node]);
  return withTables(
    [...sources].map(([name, { columns }]) => [name, nullRow(columns)]),
    sql,
  );
}

/** Finds the first statement that fails, and has DuckDB say why in the user's own words. */
async function findMistake(
  db: DuckDb,
  statements: readonly Statement[],
  nodes: readonly QueryNode[],
  sources: Sources,
  message: string,
): Promise<Mistake> {
  const described = new Map([...sources].map(([name, { columns }]) => [name, columns]));
  for (const [statement, { name, text, tables }] of statements.slice(0, nodes.length).entries()) {
    // An open pivot's text is several statements, which DuckDB cannot prepare.
    if (markOpenPivots(text) !== text && statement === nodes.length - 1) break;
    try {
      described.set(name, await describe(db, withCtes(statements, nodes.slice(0, statement + 1)), sources));
    } catch (error) {
      if (markOpenPivots(text) !== text) return { statement, message: messageOf(error) };
      for (const [written, to] of tables) {
        await db.run(`CREATE OR REPLACE TEMP VIEW ${quoteName(written)} AS ${nullRow(known(described.get(to)))}`);
      }
      try {
        (await db.guard(db.connection.prepare(text))).destroySync();
      } catch (inOwnWords) {
        return { statement, message: messageOf(inOwnWords) };
      }
      return { statement, message: messageOf(error) };
    }
  }
  return { statement: nodes.length - 1, message };
}

/** The query cut into relations or, where that could change it, as one opaque relation. */
async function bind(db: DuckDb, root: QueryNode, columns: readonly Column[], sources: Sources): Promise<LogicalPlan> {
  const newBinder = (): Binder =>
    new Binder(db, new Map([...sources].map(([name, each]) => [name, each.columns])), root);
  const names = uniqueNames(columns.map(({ name }) => name));
  const finish = ({ types, shared, expandsStructs }: Binder, { relation, outputs }: Bound): LogicalPlan => {
    return {
      root: relation,
      outputs: outputs.map(({ id }, index) => ({ id, name: known(names[index]) })),
      shared,
      types,
      expandsStructs,
    };
  };
  const whole = async (reason: string): Promise<LogicalPlan> => {
    const binder = newBinder();
    return finish(binder, await bindOpaque(binder, root, reason, false));
  };

  // Do not split the query: a collation is part of a column's type, and is lost in an exchange.
  if (everythingIn(root).some((part) => Reflect.get(part, "collation") || part.alias === "collation")) {
    return whole(COLLATION);
  }
  const binder = newBinder();
  const bound = await binder.query(root).catch((error) => {
    if (error instanceof NotUnderstood) return error.message;
    if (error instanceof PermanentError) return "a part that DuckDB refuses on its own";
    throw error;
  });
  if (typeof bound === "string") return whole(bound);
  const types = bound.outputs.map(({ id }) => binder.typeOf(id));
  if (String(types) !== String(columns.map(({ type }) => type))) return whole("types that cutting would change");
  const stored = new Set([...sources.values()].flatMap((source) => source.columns.map(({ type }) => type)));
  const odd = Object.values(binder.types).find((type) => !canBeCarried(type) && !stored.has(type));
  return odd ? whole(`the type ${odd}`) : finish(binder, bound);
}

function optimize(query: LogicalPlan, sources: Sources): LogicalPlan {
  const improve = (relation: Relation, wanted: readonly string[]): Relation =>
    pruneColumns(
      orderJoins(pushFilters(addFences(relation)), ({ source }) => known(sources.get(source))),
      wanted,
    );
  const root = improve(
    query.root,
    query.outputs.map(({ id }) => id),
  );
  // A shared relation reads only those that were bound before it, so the last is pruned first.
  const shared: Record<string, Relation> = {};
  for (const [name, relation] of Object.entries(query.shared).reverse()) {
    const readers = [root, ...Object.values(shared)]
      .flatMap(descendants)
      .flatMap((each) => (each.kind === "shared" && each.source === name ? [each] : []));
    const wanted = readers.flatMap(({ columns, names }) => columns.map((id) => known(names[id])));
    if (readers.length > 0) shared[name] = improve(relation, wanted);
  }
  return { ...query, root, shared };
}
