import { reviveError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { rowsIn } from "../../../core/protocol/tasks.ts";
import { loadPrices } from "../../client/prices.ts";
import { resumeCommand } from "../../client/resume-command.ts";
import { type RunReport, reportOn } from "../../client/run-report.ts";
import { Runs } from "../../client/runs.ts";
import { costOf, type Prices } from "../../history/cost.ts";
import { describeTransfer } from "../../history/describe-work.ts";
import type { RunView } from "../../history/run-view.ts";
import { textOf } from "../../history/sentence.ts";
import { totalsOf } from "../../history/stage-stats.ts";
import { formatBytes, formatCount, formatDollars, formatDuration, plural } from "../../history/units.ts";
import type { CommandInput } from "../command-line.ts";
import { toJson } from "../json.ts";
import { costPhrase, timeOf } from "../lines.ts";
import { detailsOf, print } from "../output.ts";
import { plainLine, plainText } from "../plain-text.ts";
import { previewResult } from "../print-result.ts";
import { keptLines, noRetryLine, retryHint } from "../retry-lines.ts";
import { table } from "../table.ts";
import { timeTaken } from "./ls.ts";

/** The longest-running tasks are the ones that a user may want to cancel. */
const MAX_TASKS_SHOWN = 10;
const MAX_FAILURES_SHOWN = 10;
const MAX_RESULT_LINES = 10;

export async function status({ operand: id, options, master, masterUrl }: CommandInput): Promise<void> {
  const prices = await loadPrices();
  await Runs.using({ master }, async (runs) => {
    const run = await runs.find(id);
    const report = await reportOn(runs, run, prices);
    if (options.json) return print(toJson(report));
    const result = report.status === "succeeded" && (await previewResult(run, MAX_RESULT_LINES));
    const sections = [
      overview(report, run.view),
      report.waits.map(plainLine).join("\n"),
      result && `Result:\n${result.replace(/^/gm, "  ")}`,
      report.status === "failed" && failure(report),
      [...keptLines(run.view), ...report.transfers.map(describeTransfer).map(textOf).map(plainLine)].join("\n"),
      jobs(report),
      stages(report, run.view),
      report.status === "running" && runningTasks(run.view),
      failedAttempts(report),
      advice(report),
      cost(report, prices),
      report.canRetry && plainText(retryHint(id, run.view, masterUrl)),
      report.noRetry && noRetryLine(report.noRetry, report.status === "interrupted"),
    ];
    return print(sections.filter(Boolean).join("\n\n"));
  });
}

function overview(report: RunReport, { spec }: RunView): string {
  const { retriedAs } = report;
  const args = Object.entries(report.args).map(([key, value]) => `${key}=${value}`);
  const facts = [
    ["Run", report.id],
    ["Program", [report.program, ...args].join(" ")],
    ["Status", report.status],
    ["To resume it", report.status === "interrupted" && spec && !report.noRetry ? resumeCommand(spec) : ""],
    ["Retry of", report.retry?.of],
    ["Retried as", retriedAs && `${retriedAs.id} (${retriedAs.status})`],
    ["Master", report.master],
    ["Submitted", timeOf(report.submittedAt)],
    ["Time", timeTaken(report)],
    ["Interrupted for", report.interruptedMs ? formatDuration(report.interruptedMs) : ""],
    ["Executors", formatCount(report.executors)],
  ];
  return table(facts.filter(([, value]) => value));
}

function failure({ error }: RunReport): string | undefined {
  return error && plainText([error.message, ...detailsOf(reviveError(error), error.message)].join("\n"));
}

function jobs(report: RunReport): string | false {
  const rows = report.jobs.map(({ id, status, stageIds, name, group, pool, purpose, isReused }) => {
    const labels = [name, group && `group ${group}`, pool && `pool ${pool}`];
    return [
      id,
      isReused ? "reused" : status,
      stageIds.length > 5 ? plural(stageIds.length, "stage") : stageIds.join(" "),
      labels.filter(Boolean).join(", ") + (purpose ? `. ${purpose}` : ""),
    ];
  });
  return rows.length > 0 && table(rows, ["JOB", "STATUS", "STAGES", "NAME"]);
}

function stages(report: RunReport, view: RunView): string | false {
  // An iterating program skips far more stages than it runs.
  const needed = report.stages.filter(({ status }) => status !== "skipped");
  const skipped = report.stages.length - needed.length;
  const rows = needed.map(({ id, status, tasks, reusedTasks, durationMs, name }) => {
    const metrics = totalsOf(known(view.stages.get(id)));
    return [
      id,
      status,
      `${formatCount(tasks.done)}/${formatCount(tasks.total)}${reusedTasks && status !== "reused" ? ` (${formatCount(reusedTasks)} reused)` : ""}`,
      tasks.failed || undefined,
      durationMs === undefined ? "" : formatDuration(durationMs),
      rowsIn(metrics) || undefined,
      metrics.shuffleBytesWritten > 0 ? formatBytes(metrics.shuffleBytesWritten) : "",
      name,
    ];
  });
  const headings = ["STAGE", "STATUS", "TASKS", "FAILED", "TIME", "ROWS IN", "SHUFFLED", "NAME"];
  const rest =
    skipped > 0 ? `\nSkipped ${plural(skipped, "stage")}, because earlier stages had already computed the output.` : "";
  return rows.length > 0 && table(rows, headings) + rest;
}

function runningTasks(view: RunView): string | false {
  const rows = [...view.tasks.values()]
    .filter((task) => task.status === "running")
    .sort((a, b) => (a.startedAt ?? 0) - (b.startedAt ?? 0))
    .slice(0, MAX_TASKS_SHOWN)
    .map(({ id, stageId, partition, attempt, executorId, startedAt = 0 }) => {
      return [id, stageId, partition, attempt, executorId, formatDuration(Date.now() - startedAt)];
    });
  return rows.length > 0 && table(rows, ["TASK ID", "STAGE", "PARTITION", "ATTEMPT", "EXECUTOR", "RUNNING FOR"]);
}

function failedAttempts({ failures }: RunReport): string | false {
  const rows = failures
    .toSorted((a, b) => Number(b.fatal) - Number(a.fatal))
    .slice(0, MAX_FAILURES_SHOWN)
    .map(({ stageId, count, partition, fatal, message }) => {
      const [firstLine = ""] = message.split("\n", 1);
      return [stageId, count, partition, firstLine.slice(0, 200) + (fatal ? " (this failed the stage)" : "")];
    });
  const leftOut = failures.length - rows.length;
  const rest = leftOut > 0 ? `\nAnd ${plural(leftOut, "more kind")} of failure, which --json lists.` : "";
  return rows.length > 0 && table(rows, ["STAGE", "ATTEMPTS", "PARTITION", "ERROR"]) + rest;
}

function advice(report: RunReport): string {
  const warnings = report.warnings.map((warning) => `Warning: ${warning}`);
  const findings = report.advice.flatMap(({ finding, remedy }) => [finding, `  ${remedy}`]);
  return [...warnings, ...findings].map(plainLine).join("\n");
}

function cost(report: RunReport, prices: Prices): string {
  const rows = costOf(report.cost.usage, prices).lines.map(({ service, item, quantity, dollars }) => {
    return [`  ${service} ${item}`, Number(quantity.toFixed(1)), formatDollars(dollars)];
  });
  return `Cost${report.endedAt ? "" : " so far"}: ${costPhrase(report.cost)}\n${table(rows)}`;
}
