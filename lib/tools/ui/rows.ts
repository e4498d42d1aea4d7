import { stripVTControlCharacters as withoutColours } from "node:util";
import type { ErrorInfo } from "../../core/errors.ts";
import { bytesIn } from "../../core/protocol/tasks.ts";
import { describeReason } from "../history/describe-reason.ts";
import { failuresOf } from "../history/failures.ts";
import type { RunView } from "../history/run-view.ts";
import { sqlOf } from "../history/stage-sql.ts";
import { durationsOf, elapsed, localityOf, rddsOf, rowsOf, spreadOf, totalsOf } from "../history/stage-stats.ts";
import type { StageView } from "../history/stage-view.ts";
import type { TaskView } from "../history/views.ts";
import type { FailureRow, StageDetail, StageRow, TaskRow } from "./api.ts";

const MAX_FAILURE_KINDS = 20;
const MAX_REASON_LENGTH = 300;

const MEASURES = [
  ["recordsRead", "Rows read", "count"],
  ["bytesRead", "Bytes read", "bytes"],
  ["cacheRecordsRead", "Cached rows read", "count"],
  ["cacheBytesRead", "Cached bytes read", "bytes"],
  ["shuffleRecordsRead", "Shuffle rows read", "count"],
  ["shuffleBytesRead", "Shuffle bytes read", "bytes"],
  ["shuffleRecordsWritten", "Shuffle rows written", "count"],
  ["shuffleBytesWritten", "Shuffle bytes written", "bytes"],
  ["recordsWritten", "Rows written", "count"],
  ["bytesWritten", "Bytes written", "bytes"],
  ["bytesSpilled", "Spilled", "bytes"],
  ["resultBytes", "Result size", "bytes"],
] as const;

export function taskRow(task: TaskView): TaskRow {
  const { id, stageId, partition, attempt, executorId, status, startedAt, endedAt, metrics } = task;
  return {
    id,
    stageId,
    partition,
    attempt,
    executorId,
    status,
    startedAt,
    endedAt,
    copy: task.speculative ? "speculative" : task.retry ? "retry" : undefined,
    rows: rowsOf(task),
    bytes: bytesIn(metrics),
    why: whyOf(task),
  };
}

function whyOf({ status, reason }: TaskView): string | undefined {
  if (!reason || status === "succeeded") return undefined;
  if (status !== "returned") return withoutColours(describeReason(reason)).slice(0, MAX_REASON_LENGTH);
  return reason.type === "ExecutorLostFailure" ? `${describeReason(reason)} while it was queued there` : undefined;
}

/** Without its details, and without the colours that were meant for a terminal. */
export function plainError({ name, message, stack, cause }: ErrorInfo): ErrorInfo {
  return { name, message: withoutColours(message), stack, cause: cause && plainError(cause) };
}

export function stageRow(run: RunView, stage: StageView, now: number): StageRow {
  const failures = failuresOf(stage);
  const { id, name, callSite, numTasks, done, parentIds, pool, status, attempts, counts } = stage;
  return {
    ...{ id, name, callSite, numTasks, done, parentIds, pool, status, attempts, counts },
    metrics: totalsOf(stage),
    reused: stage.reused.tasks,
    steps: stepsOf(run, stage),
    durations: durationsOf(stage, now),
    durationMs: elapsed(run, stage, now),
    failuresLeftOut: Math.max(0, failures.length - MAX_FAILURE_KINDS),
    failures: failures.slice(0, MAX_FAILURE_KINDS).map(({ example, reason, ...group }): FailureRow => {
      const described = { name: reason.type, message: describeReason(reason) };
      const error = plainError(reason.type === "ExceptionFailure" ? reason.error : described);
      return { ...group, example: taskRow(example), error };
    }),
  };
}

export function stageDetail(run: RunView, stage: StageView, now: number): StageDetail {
  const spreads = MEASURES.map(([measure, label, unit]) => ({ label, unit, quartiles: spreadOf(stage, measure) }));
  return {
    spreads: [
      { label: "Duration", unit: "time", quartiles: durationsOf(stage, now) },
      ...spreads.filter(({ quartiles }) => quartiles[4] > 0),
    ],
    sql: sqlOf(run, stage),
    locality: localityOf(stage),
  };
}

function stepsOf(run: RunView, stage: StageView): string[] {
  return rddsOf(run, stage)
    .map(({ name }) => name)
    .filter((name, index, names) => name !== names[index - 1]);
}
