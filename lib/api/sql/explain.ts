import { known } from "../../core/known.ts";
import { DuckDb } from "../../data/sql/duckdb.ts";
import { quoteText } from "../../data/sql/sql-text.ts";
import type { Builder } from "../rdd/plan.ts";
import type { Definition } from "./definition.ts";
import { openScans, plan, prepare } from "./execute.ts";
import type { QueryStage } from "./plan/stage.ts";
import type { Prepared } from "./prepare.ts";

/** The stages as they would be before any has been measured. */
export async function explain(b: Builder, table: Definition): Promise<string> {
  const { action } = b;
  const prepared = await prepare(b, table);
  const scans = await openScans(action, prepared);
  return action.state.runtime.step("explain query", [prepared.query], async () => {
    const { stages, result } = await plan(action, prepared, scans, [], false);
    const all = [...stages, known(result)];
    const list = all.map(({ sql }) => quoteText(sql)).join(", ");
    const formatted = await DuckDb.use((db) => db.rows<[string]>(`SELECT duckdb_format_sql(unnest([${list}]))`));
    return all.map((stage, index) => describeStage(stage, formatted[index]?.[0] ?? stage.sql, prepared)).join("\n\n");
  });
}

function describeStage({ id, tasks, inputs, exchange }: QueryStage, sql: string, { scans, sources }: Prepared): string {
  const reads = inputs.map(({ name, stage }) => {
    const how = tasks.some((share) => share[name]) ? "a share" : "all";
    if (stage !== undefined) return `  reads ${how} of stage ${stage} as ${name}`;
    const { source, request } = known(scans[name]);
    const columns = request.columns.map((column) => column.name).join(", ") || "no column";
    const total = sources.get(source)?.description.folders?.values.length;
    const folders = request.folders ? `; ${request.folders.length} of ${total} folders` : "";
    return `  reads ${how} of ${source.replace(/ \d+$/, "")} as ${name} (${columns}${folders})`;
  });
  const buckets = exchange && exchange.buckets > 1 ? `, in ${exchange.buckets} buckets` : "";
  return [
    `Stage ${id}: ${tasks.length} task${tasks.length === 1 ? "" : "s"}`,
    ...reads,
    ...sql.split("\n").map((line) => `    ${line}`),
    exchange ? `  its rows are ${exchange.description}${buckets}` : "  its rows are the result",
  ].join("\n");
}
