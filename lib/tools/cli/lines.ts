import type { LogLine } from "../../core/protocol/runs.ts";
import type { RunReport, StageReport } from "../client/run-report.ts";
import { timeBetween } from "../history/run-clock.ts";
import type { RunView } from "../history/run-view.ts";
import { formatCount, formatDollars, formatDuration, plural } from "../history/units.ts";
import { placeOf } from "../history/views.ts";
import { plainLine, plainText } from "./plain-text.ts";

const BAR_WIDTH = 20;

export function logLine({ task, text }: LogLine): string {
  if (!task) return plainText(text);
  return plainText(text).replace(/^/gm, `[${placeOf(task)}] `);
}

export function stageLine(stage: StageReport): string {
  const { done, total } = stage.tasks;
  const state = stage.status === "succeeded" ? "done" : stage.status;
  const counts = `${formatCount(done)}/${plural(total, "task")}${notes(stage)}`;
  return `Stage ${stage.id} ${state}: ${plainLine(stage.name)}, ${counts}, ${formatDuration(stage.durationMs ?? 0)}`;
}

export function stageBar(stage: StageReport): string {
  const { done, running, total } = stage.tasks;
  const cells = (tasks: number): number => (total === 0 ? BAR_WIDTH : Math.min(tasks / total, 1) * BAR_WIDTH);
  const bar = "█".repeat(cells(done)).padEnd(Math.ceil(cells(done + running)), running > 0 ? "▒" : "░");
  const state = stage.status === "failed" || stage.status === "cancelled" ? `, ${stage.status}` : "";
  return [
    `Stage ${stage.id}`.padEnd(8),
    bar.padEnd(BAR_WIDTH, "░"),
    `${formatCount(done)}/${formatCount(total)}`.padStart(7),
    formatDuration(stage.durationMs ?? 0).padStart(7),
    ` ${plainLine(stage.name)}${notes(stage)}${state}`,
  ].join(" ");
}

function notes({ attempts, tasks, reusedTasks }: StageReport): string {
  return (
    (reusedTasks ? `, ${formatCount(reusedTasks)} reused` : "") +
    (tasks.failed > 0 ? `, ${plural(tasks.failed, "failure")}` : "") +
    (attempts > 1 ? `, attempt ${attempts}` : "")
  );
}

/** The last line of a run. */
export function summaryLine(id: string, view: RunView, cost: Pick<RunReport["cost"], "dollars" | "estimate">): string {
  const stages = [...view.stages.values()].filter((stage) => stage.attempts.length > 0).length;
  const { succeeded, failed } = view.counts;
  const parts = [
    plural(stages, "stage"),
    plural(succeeded, "task") + (failed > 0 ? ` (and ${plural(failed, "failed attempt")})` : ""),
    plural(view.executors.size, "executor"),
    formatDuration(timeBetween(view.spec?.submittedAt ?? view.updatedAt, view.updatedAt, view.interruptions)),
    costPhrase(cost),
  ];
  return `Run ${id} ${view.status}: ${parts.join(", ")}`;
}

export function costPhrase({ dollars, estimate }: Pick<RunReport["cost"], "dollars" | "estimate">): string {
  return estimate ? `an estimated ${formatDollars(dollars)} on AWS` : formatDollars(dollars);
}

/** Local time, to the second. */
export function timeOf(at: number): string {
  return new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}
