// What a run of `flintwork sql` does with its query.
import { FlintworkError } from "../../../core/errors.ts";
import type { Steps } from "../../../core/runtime.ts";
import { DuckDb } from "../../../data/sql/duckdb.ts";
import { Action } from "../../rdd/action.ts";
import type { ProgramState } from "../../rdd/program-state.ts";
import type { SqlContext } from "../sql-context.ts";
import { Table } from "../table.ts";
import { formatAt, type TableFormat } from "./format-at.ts";
import type { Printable } from "./printable.ts";

export interface Question {
  readonly sql: string;
  readonly asJson: boolean;
  /** The most rows to give. */
  readonly limit?: number | undefined;
}

export type Answer = { readonly plan: string } | (Printable & { readonly hasMore?: boolean });

const COMMAND = /^(?:\s|--.*\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*(desc(?:ribe)?|explain|summarize)\b\s*/i;
const BEGINS_QUERY = /^(\(|--|\/\*|(select|from|with|values|table|(un)?pivot|summarize)\b(?![./]))/i;

export async function answer(db: SqlContext, state: ProgramState, { sql, asJson, limit }: Question): Promise<Answer> {
  const [head = "", word = ""] = COMMAND.exec(sql) ?? [];
  const [command, rest] = [word.toLowerCase(), sql.slice(head.length)];
  if (command === "explain" && /^analy[sz]e\s/i.test(rest)) {
    throw new FlintworkError(
      "EXPLAIN ANALYZE is refused. Run the query, and flintwork status gives each stage's time and rows.",
    );
  }
  const inner = !command || BEGINS_QUERY.test(rest) ? rest : `from ${rest}`;
  const text = command === "summarize" ? `summarize ${inner}` : inner;

  const intent = { name: "find tables", purpose: "plan", subject: db, readsSoFar: () => [] } as const;
  const formats = await Action.start(state, intent, () =>
    state.runtime.inDriver("find tables", (steps) => formatsIn(steps, text)),
  );
  const tables = new Map(formats.map(([path, format]) => [path, db[format](path).definition]));
  const callSite = state.runtime.callSite();
  const query = new Table(state, { label: "query", callSite, text, tables, params: new Map(), namesPaths: true });

  if (command === "explain") return { plan: await query.explain() };
  if (command.startsWith("desc")) {
    const columns = ["column_name", "column_type"].map((name) => ({ name, type: "VARCHAR" }));
    return { columns, rows: (await query.schema()).map(({ name, type }) => [name, type]) };
  }
  const { columns, rows } = await query.printable(asJson, limit && limit + 1);
  return { columns, rows: rows.slice(0, limit), hasMore: rows.length > (limit ?? Infinity) };
}

async function formatsIn(steps: Steps, text: string): Promise<[path: string, format: TableFormat][]> {
  const formats: [string, TableFormat][] = [];
  for (const path of await steps.step("find paths", [text], () => pathsIn(text))) {
    const twin = formats.find(([other]) => other.toLowerCase() === path.toLowerCase());
    if (twin)
      throw new FlintworkError(
        `SQL cannot tell '${twin[0]}' from '${path}', because they differ only in letter case. ` +
          "Write one of them another way, for example starting with ./",
      );
    formats.push([path, await formatAt(steps, path)]);
  }
  return formats;
}

/** The names of all the tables that the query does not define itself. */
async function pathsIn(text: string): Promise<string[]> {
  const { compose } = await import("../bind/compose.ts");
  const paths = new Set<string>();
  const statement = { name: "query", text, tables: new Map(), params: new Map() };
  await DuckDb.use((db) => compose(db, statement, (path) => paths.add(path) && path));
  return [...paths];
}
