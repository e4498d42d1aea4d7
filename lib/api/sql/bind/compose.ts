// Makes one syntax tree of a query and the queries that it reads, and refuses what may not run.
import { closest } from "fastest-levenshtein";
import { FlintworkError, messageOf } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { DuckDb } from "../../../data/sql/duckdb.ts";
import { datesIn } from "./dates.ts";
import { calls, isSubquery, REFUSED, TABLE_FUNCTIONS } from "./functions.ts";
import { asInList } from "./lists.ts";
import { markOpenPivots } from "./open-pivots.ts";
import {
  type Cte,
  contains,
  type Expression,
  everythingIn,
  mapValues,
  parse,
  printExpressions,
  type QueryNode,
  STAR,
  type Syntax,
  selectNode,
  tableRef,
} from "./syntax.ts";
import { expandTableMacros } from "./table-macros.ts";

/** One query as the user wrote it. */
export interface Statement {
  /** What the statements that read it know it as. */
  readonly name: string;
  readonly text: string;
  /** For each table's name in `text`, the name of a source or of an earlier statement. */
  readonly tables: ReadonlyMap<string, string>;
  /** Each parameter's value, as a constant in SQL. */
  readonly params: ReadonlyMap<string, string>;
  /** Its tables are named by their paths. Each is then also known by its last name, without the ending. */
  readonly namesPaths?: boolean;
  /** Absent, UTC. */
  readonly timeZone?: string;
  /** The values that have been found so far, for each pivot that does not list its own. */
  readonly pivotValues?: readonly (readonly string[])[];
}

/** By each name in lower case, what it stands for. */
type Tables = ReadonlyMap<string, string>;

const READERS = "Read files with db.parquet, db.csv or db.json, and pass the table to the query.";
const ONLY_SELECT = "Only a SELECT can run. To write a table, call saveAsParquet on it.";

/**
 * In the tree that it returns, parameters are constants, and no two tables or CTEs have the same name. `find` is asked
 * about each table that the statement was not given.
 */
export async function compose(
  db: DuckDb,
  statement: Statement,
  find?: (written: string) => string,
): Promise<QueryNode> {
  const node = await parseSelect(db, statement.text);
  await nameItems(db, node);
  await expandTableMacros(db, node);
  const constants = await parseConstants(db, statement.params);
  const unused = new Set(constants.keys());
  const placed = datesIn(node);
  let ctes = 0;

  function visit(value: unknown, tables: Tables): unknown {
    const part = (value ?? {}) as Syntax;
    refuseSideEffects(part);
    if (part.cte_map) return visitQuery(printable(part as QueryNode), tables);
    if (part.type === "BASE_TABLE") return renamed(part, tables, statement, find);
    if (part.class !== "PARAMETER") {
      return asInList(part, mapValues(value, (child) => visit(child, tables)) as Expression);
    }
    const name = known(part.identifier).toLowerCase();
    unused.delete(name);
    if (!constants.has(name)) throw new FlintworkError(`No value was given for the parameter $${part.identifier}.`);
    return { ...placed(part, known(constants.get(name))), alias: part.alias };
  }

  /** `self` is given for a recursive CTE, which only the part after its union can read. */
  function visitQuery(query: QueryNode, outer: Tables, self: Tables = new Map()): QueryNode {
    const own = new Map<string, string>();
    const seen = (): Tables => new Map([...outer, ...own]);
    const map = query.cte_map.map.map(({ key, value }): Cte => {
      const name = `${key} (${statement.name}.${++ctes})`;
      const node = value.query_node;
      const visited =
        node.type === "RECURSIVE_CTE_NODE"
          ? visitQuery({ ...node, cte_name: name }, seen(), new Map([[key.toLowerCase(), name]]))
          : (visit(node, seen()) as QueryNode);
      const rest = visit({ ...value, query_node: undefined }, seen()) as Cte["value"];
      own.set(key.toLowerCase(), name);
      return { key: name, value: { ...rest, query_node: visited } };
    });
    const [all, beforeUnion] = [new Map([...outer, ...self, ...own]), seen()];
    return mapValues(query, (child, key) =>
      key === "cte_map" ? { map } : visit(child, key === "left" ? beforeUnion : all),
    );
  }

  const composed = visitQuery(
    printable(node),
    new Map([...statement.tables].map(([name, to]) => [name.toLowerCase(), to])),
  );
  for (const name of unused) {
    throw new FlintworkError(`The parameter $${name} is not used. A value needs no quotes around it in the query.`);
  }
  return composed;
}

/** DuckDB parses `(… limit 9) order by k` as one query, which it prints without the brackets. This makes it two. */
function printable(query: QueryNode): QueryNode {
  const ranks = query.modifiers.map(({ type }) => ["DISTINCT", "ORDER", "LIMIT"].indexOf(known(type.split("_")[0])));
  const cut = ranks.findLastIndex((rank, index) => rank <= (ranks[index - 1] ?? -2));
  if (cut === -1) return query;
  const node = { ...query, cte_map: { map: [] }, modifiers: query.modifiers.slice(0, cut) };
  const from = { type: "SUBQUERY", alias: query.from_table?.alias || query.from_table?.table_name, subquery: { node } };
  return { ...selectNode([STAR], from, query.cte_map.map), modifiers: query.modifiers.slice(cut) };
}

async function parseSelect(db: DuckDb, text: string): Promise<QueryNode> {
  const nodes = await parse(db, text).catch(async (error) => {
    const marked = markOpenPivots(text);
    const listed = marked === text ? undefined : await parse(db, marked).catch(() => undefined);
    if (listed) return listed;
    // Called for its syntax error, which includes the line. It runs nothing.
    await db.guard(db.connection.extractStatements(text));
    if (!/^Only SELECT/.test(messageOf(error))) throw error;
    const keyword = /[a-z]+/i.exec(text.replace(/--.*|\/\*[\s\S]*?\*\//g, ""))?.[0].toUpperCase() ?? "";
    if (/^(PIVOT|SELECT|FROM|WITH)/.test(keyword) && /\bpivot/i.test(text) && !/;\s*\S/.test(text)) {
      throw new FlintworkError("This PIVOT must list its values, as in ON year IN (2025, 2026).");
    }
    throw new FlintworkError(`${text.includes(";") ? `${keyword} …;` : keyword} is refused. ${ONLY_SELECT}`);
  });
  if (nodes.length !== 1) throw new FlintworkError(`A query is one SELECT, and this has ${nodes.length} statements.`);
  return known(nodes[0]);
}

/**
 * DuckDB names a select item after its text. That must be the user's text, before tables are renamed and parameters
 * replaced.
 */
async function nameItems(db: DuckDb, node: QueryNode): Promise<void> {
  const willChange = (part: Expression): boolean => isSubquery(part) || part.class === "PARAMETER";
  const items = everythingIn(node)
    // A pivot's only aggregate gives its name to no column, unless it has an alias.
    .flatMap(({ select_list = [], aggregates = [] }) => (aggregates.length > 1 ? aggregates : select_list))
    .filter((item) => !item.alias && contains(item, willChange) && !contains(item, (part) => part.class === "STAR"));
  for (const [index, alias] of (await printExpressions(db, items)).entries())
    Object.assign(known(items[index]), { alias });
}

async function parseConstants(db: DuckDb, params: Statement["params"]): Promise<Map<string, Expression | undefined>> {
  const [node] = params.size > 0 ? await parse(db, `SELECT ${[...params.values()].join(", ")}`) : [];
  return new Map([...params.keys()].map((name, index) => [name.toLowerCase(), node?.select_list?.[index]]));
}

function refuseSideEffects(part: Syntax): void {
  if (part.cte_map && !/^(SELECT|SET_OPERATION|RECURSIVE_CTE)_NODE$/.test(part.type ?? "")) {
    throw new FlintworkError(`${part.type?.split("_")[0]} is refused. ${ONLY_SELECT}`);
  }
  if (part.type === "SHOW_REF" && !part.query) {
    throw new FlintworkError("SHOW is refused. A table's schema() gives its columns.");
  }
  if (part.type === "TABLE_FUNCTION" && !calls(part.function as Syntax, TABLE_FUNCTIONS)) {
    throw new FlintworkError(`The table function ${part.function?.function_name} is refused. ${READERS}`);
  }
  if (calls(part, REFUSED)) {
    throw new FlintworkError(
      `The function ${part.function_name} is refused: it depends on the state of one DuckDB connection, and a query ` +
        "runs on many.",
    );
  }
}

/** An unknown name is refused here, because DuckDB would treat it as a file to read. */
function renamed(ref: Syntax, tables: Tables, { namesPaths }: Statement, find?: (written: string) => string): unknown {
  const path = ref.qualified_name?.path ?? [];
  const isRecurring = path.length === 2 && path[0]?.toLowerCase() === "recurring";
  const written = isRecurring ? known(path[1]) : path.join(".");
  const name = tables.get(written.toLowerCase()) ?? find?.(written);
  if (name === undefined) {
    const named = [...tables.keys()].filter((each) => !each.startsWith("$"));
    const help = named.length > 0 && !/[./]/.test(written) ? `Did you mean "${closest(written, named)}"?` : READERS;
    throw new FlintworkError(`Catalog Error: Table with name ${written} does not exist! ${help}`);
  }
  const stem = namesPaths && /([^/.]+)[^/]*\/*$/.exec(written)?.[1];
  const table = tableRef(name, { ...ref, type: "BASE_TABLE", alias: ref.alias || stem || written });
  return isRecurring ? { ...table, schema_name: "recurring", qualified_name: { path: ["recurring", name] } } : table;
}
