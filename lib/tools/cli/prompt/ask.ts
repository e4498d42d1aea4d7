import { createRequire } from "node:module";
import type { Answer, Question } from "../../../api/sql/prompt/answer.ts";
import { FlintworkError } from "../../../core/errors.ts";
import { newRunId, planRun } from "../../client/run-plan.ts";
import { withRun } from "../../client/start-run.ts";
import { pairs } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { type Interrupts, unlessLeft } from "../interrupts.ts";
import { toJson } from "../json.ts";
import { note, print, warn } from "../output.ts";
import { plainText } from "../plain-text.ts";
import { Progress } from "../progress.ts";
import { openPassingScreen } from "../screen.ts";
import { type Cell, table } from "../table.ts";

/** Runs a query, and prints its answer. */
export type Ask = (sql: string, interrupts: Pick<Interrupts, "first" | "again">, limit?: number) => Promise<void>;

/** The program is bundled once, for all the queries. */
export function asker({ master, options }: CommandInput): Ask {
  const file = createRequire(import.meta.url).resolve("#query-program");
  const plan = planRun({ master }, file, { conf: pairs("conf", options.conf) }, warn);
  return async (sql, { first, again }, limit) => {
    const args = { sql, ...(options.json && { json: "true" }), ...(limit && { limit: String(limit) }) };
    const answer = await withRun({ ...plan, id: newRunId("sql"), program: "flintwork-sql", args }, async (run) => {
      const { onEvents } = new Progress(run.view, openPassingScreen(process.stderr));
      await unlessLeft(run.id, run.follow({ onEvents, cancelOn: first }), again);
      // Its frames are those of a program that the user did not write.
      const { status, error } = run.view;
      if (error)
        throw new FlintworkError(status === "cancelled" ? "The query was cancelled." : explained(error.message));
      return (await run.result()) as Answer;
    });
    await printAnswer(answer, { asJson: options.json === true, limit });
  };
}

/** The readers' errors are worded for a program, which can set their options. */
function explained(message: string): string {
  const advises =
    /\b(set|with|in) (header|delimiter|skipRows|encoding|escape|quote|shortRows|nullValues|schema|on[A-Z]\w+)\b/i;
  return advises.test(message)
    ? `${message}\nOnly a program can set a reader's options, as in db.csv(path, { … }).`
    : message;
}

async function printAnswer(answer: Answer, { asJson, limit }: Omit<Question, "sql">): Promise<void> {
  if ("plan" in answer) return print(asJson ? toJson(answer.plan) : plainText(answer.plan));
  const { columns, rows, hasMore } = answer;
  const names = columns.map(({ name }) => name);
  if (asJson) await print(toJson(rows.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])))));
  else {
    const cells = rows.map((row) => row.map((value) => (value ?? "NULL") as Cell));
    const isNumeric = columns.map(({ type }) => /^(\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\))$/.test(type));
    await print(table(cells, names, isNumeric));
  }
  if (hasMore) note(`These are the first ${limit} rows. For all of them, give the query as an argument.`);
}
