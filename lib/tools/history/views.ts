import { UNKNOWN_SITE } from "../../api/rdd/call-site.ts";
import type { ErrorInfo } from "../../core/errors.ts";
import type { HistoryEvent, RemovalCause } from "../../core/protocol/facts.ts";
import type { JobProperties } from "../../core/protocol/graph.ts";
import type { ExecutorInfo } from "../../core/protocol/letters.ts";
import type { Contested, LogLine } from "../../core/protocol/runs.ts";
import type { Locality, TaskEndReason, TaskMetrics } from "../../core/protocol/tasks.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";

export type EventOf<Type> = Extract<HistoryEvent, { type: Type }>;

export interface JobView {
  readonly id: number;
  readonly name: string;
  readonly callSite: string;
  readonly properties: JobProperties;
  /** Skipped ones too, parents first. */
  readonly stageIds: readonly number[];
  readonly startedAt: number;
  status: "running" | "succeeded" | "failed" | "cancelled";
  endedAt?: number;
  error?: ErrorInfo;
  /** What it is for, if the action that it is named after would mislead. */
  readonly purpose?: string | undefined;
  /** A retry took its result from an earlier run. */
  isReused?: boolean;
}

/**
 * A `skipped` stage's output was already there, and a `reused` one's came from the run that this one retries.
 * A `cancelled` one's job ended before it could finish.
 */
export type StageStatus = "pending" | "running" | "succeeded" | "failed" | "skipped" | "reused" | "cancelled";

export interface StageAttemptView {
  readonly attempt: number;
  readonly jobId: number;
  readonly numTasks: number;
  readonly submittedAt: number;
  completedAt?: number;
  failure?: string;
}

export interface TaskCounts {
  /** Assigned to an executor, and not known to have begun. */
  queued: number;
  running: number;
  succeeded: number;
  failed: number;
  killed: number;
  /** Handed back, killed or lost before they began: neither failures nor retries. */
  returned: number;
}

export type ShownTaskStatus = keyof TaskCounts;

export function noTasks(): TaskCounts {
  return { queued: 0, running: 0, succeeded: 0, failed: 0, killed: 0, returned: 0 };
}

/** One attempt at one partition. */
export interface TaskView {
  readonly id: number;
  readonly stageId: number;
  readonly stageAttempt: number;
  readonly index: number;
  readonly partition: number;
  readonly attempt: number;
  readonly executorId: string;
  readonly locality: Locality;
  readonly speculative: boolean;
  /** An earlier attempt at this partition failed or was killed, or its output was lost. */
  readonly retry: boolean;
  readonly assignedAt: number;
  /** It got a new thread, so its time includes loading the program. */
  isCold: boolean;
  status: ShownTaskStatus;
  startedAt?: number;
  endedAt?: number;
  reason?: TaskEndReason;
  metrics?: Partial<TaskMetrics>;
  /** What it had read when its executor last said. It stands in for the `metrics` of a task that has given none. */
  rowsSoFar?: number;
  /** The run's `revision` when this last changed. */
  revision: number;
}

export interface ExecutorView {
  readonly id: string;
  readonly info: ExecutorInfo;
  readonly addedAt: number;
  readonly counts: TaskCounts;
  /** Time spent in tasks that have ended. */
  taskMs: number;
  /** `released` went on to other runs. `lost` stopped without a word. */
  status: "active" | "draining" | "released" | "removed" | "lost";
  removedAt?: number;
  cause?: RemovalCause;
  lastHeartbeatAt?: number;
  rssMb?: number;
}

export type TransferView = Transfer & {
  /** An earlier run made it, and this retry did not make it again. */
  readonly isReused?: boolean;
  /** The run that has since taken this batch over, or removed this save's rows. */
  readonly undoneBy?: string | undefined;
};

/** Something other than a job that the program is waiting for. */
export type Wait = Contested | { readonly type: "once"; readonly name: string; readonly callSite: string };

export interface Warning {
  readonly at: number;
  readonly topic: string;
  readonly message: string;
}

/** How long a task ran, or has run by `now`. */
export function durationOf(task: TaskView, now = task.endedAt): number | undefined {
  const end = task.endedAt ?? now;
  return task.startedAt === undefined || end === undefined ? undefined : Math.max(0, end - task.startedAt);
}

/** `stage 2 partition 5`, and `stage 2.1 partition 5 attempt 3` where the stage or the task is not at its first attempt. */
export function placeOf(task: Pick<TaskView, "stageId" | "stageAttempt" | "partition" | "attempt">): string {
  const { stageId, stageAttempt, partition, attempt } = task;
  const stage = stageAttempt > 0 ? `${stageId}.${stageAttempt}` : stageId;
  return `stage ${stage} partition ${partition}${attempt > 0 ? ` attempt ${attempt}` : ""}`;
}

/** Where a line of the logs came from. */
export function tagOf({ task }: Pick<LogLine, "task">): string {
  return task ? placeOf(task) : "program";
}

/** `reduceByKey at word-count.ts:8`, as Spark names jobs and stages. */
export function titleOf({ name, callSite }: { readonly name: string; readonly callSite: string }): string {
  return callSite && callSite !== UNKNOWN_SITE ? `${name} at ${callSite}` : name;
}
