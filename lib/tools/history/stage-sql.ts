import type { RunView } from "./run-view.ts";
import type { Sentence } from "./sentence.ts";
import { rddsOf, writersOf } from "./stage-stats.ts";
import type { StageView } from "./stage-view.ts";

/** Quoted text, a bracket, or the space before a clause. */
const TOKEN =
  /'[^']*'|"[^"]*"|[()]|(?<!DISTINCT) (?=(?:FROM|WHERE|GROUP BY|HAVING|ORDER BY|LIMIT|(?:[A-Z]+ )?JOIN|UNION) )(?<! (?:INNER|LEFT|RIGHT|FULL|CROSS|SEMI|ANTI) )/g;

/** Quoted text, or an earlier stage where a table belongs. A column may have such a name too. */
const TABLE = /('[^']*'|"[^"]*"|(?<=(?:(?<!DISTINCT )FROM|JOIN) )stage_\d+\b)/;

/** What a stage of a query runs. The planner numbers stages in its own way, so its numbers are replaced by the run's. */
export function sqlOf(run: RunView, stage: StageView): Sentence | undefined {
  const { sql, sqlInputs = {} } = rddsOf(run, stage).findLast((rdd) => rdd.sql !== undefined) ?? {};
  if (sql === undefined) return undefined;
  const writers = writersOf(run);
  return withClausesApart(sql)
    .split(TABLE)
    .flatMap((part): Sentence => {
      const writer = Object.hasOwn(sqlInputs, part) && writers.get(sqlInputs[part]);
      return writer ? ["stage_", { stageId: writer.id }] : [part];
    });
}

/** The planner writes a stage on one line. */
export function withClausesApart(sql: string): string {
  let depth = 0;
  return sql.replace(TOKEN, (token) => {
    depth += token === "(" ? 1 : token === ")" ? -1 : 0;
    return token === " " ? `\n${"  ".repeat(Math.max(0, depth))}` : token;
  });
}
