import type { Conf, PoolSpec } from "../conf/settings.ts";
import type { ErrorInfo } from "../errors.ts";
import type { CancelTarget } from "./graph.ts";
import type { Interruption, RunRequest } from "./runs.ts";
import type { TaskEndReason, TaskMetrics, TaskOutput, TaskSet, TaskSetEnding, TaskSuccess } from "./tasks.ts";
import type { Usage } from "./usage.ts";

/** News left in the table. Each sender numbers its letters from 1, so the reader takes each once and in order. */
export interface Letter<News> {
  readonly sender: string;
  readonly number: number;
  /** Absent when the letter could not be read. */
  readonly news: readonly News[] | undefined;
}

/** From a driver to the scheduler. */
export type DriverRequest =
  /** Runs of one `group` are admitted one at a time. */
  | { readonly type: "QueueRun"; readonly conf: Conf; readonly pools?: readonly PoolSpec[]; readonly group?: string }
  /**
   * The run gives up its place among the active runs until it is woken and finds this bookmark free. If `bookmark` is
   * absent, the run has resumed.
   */
  | { readonly type: "Park"; readonly bookmark?: string | undefined }
  | { readonly type: "SubmitTaskSet"; readonly taskSet: TaskSet }
  | { readonly type: "KillStage"; readonly stageId: number; readonly why: string }
  | { readonly type: "KillTask"; readonly taskId: number }
  | { readonly type: "Unpersist"; readonly rddId: number }
  /** The driver's total so far, which counts against the run's budget. */
  | { readonly type: "DriverUsage"; readonly usage: Usage }
  | { readonly type: "RemoveRun" };

/** To a driver. All but `Start` and `Cancel` come from the scheduler. */
export type Notice =
  /** A copy of `StartRun`, for when the driver that got the message has died. */
  | { readonly type: "Start"; readonly run: RunRequest }
  | { readonly type: "Admitted" }
  | { readonly type: "LimitReached"; readonly error: ErrorInfo }
  | { readonly type: "Resumed"; readonly interruption: Interruption }
  /** Without an ending, these are late successes of an attempt that has already ended. */
  | {
      readonly type: "TaskSetNews";
      readonly stageId: number;
      readonly attempt: number;
      readonly successes: readonly TaskSuccess[];
      readonly ending?: TaskSetEnding;
    }
  /** Written by the driver that got the message, for the driver that holds the run's lease. */
  | { readonly type: "Cancel"; readonly target: CancelTarget }
  | { readonly type: "CacheLost"; readonly executorId: string }
  /** The last notice: the run's tasks have stopped, and the scheduler has forgotten it. */
  | { readonly type: "Removed" };

export interface ExecutorInfo {
  readonly host: string;
  readonly rack?: string;
  readonly cores: number;
  readonly memoryMb: number;
  readonly deadline: number;
  /** Joined by itself, and is never asked to leave for being idle. */
  readonly standalone: boolean;
}

export interface TaskEnd {
  readonly taskId: number;
  readonly reason: TaskEndReason;
  /** Absent for a task that never began. */
  readonly ran?: { readonly startedAt: number; readonly finishedAt: number };
  readonly metrics?: Partial<TaskMetrics>;
  /** For a task whose thread stopped before it could give its metrics. */
  readonly rowsSoFar?: number | undefined;
  readonly output?: TaskOutput;
}

/** From an executor to the scheduler. */
export type Report =
  | { readonly type: "Register"; readonly info: ExecutorInfo }
  | { readonly type: "TaskStart"; readonly runId: string; readonly taskId: number; readonly startedAt: number }
  | ({ readonly type: "TaskEnd"; readonly runId: string } & TaskEnd)
  | { readonly type: "Usage"; readonly runId: string; readonly usage: Usage }
  /** It nears its deadline and starts no more tasks. */
  | { readonly type: "Draining" }
  /** `toMakeRoom`: it was idle, and the scheduler had stopped running. */
  | { readonly type: "Leave"; readonly toMakeRoom?: boolean };

/** How the scheduler signs its letters and its writes. It is stored, so it keeps this spelling. */
export const SCHEDULER_ID = "matcher";

/** Who writes to the scheduler's inboxes. A run's sender is unique even if its id is used again after it expires. */
export const senders = {
  run: (runId: string, submittedAt: number): string => `run/${runId}/${submittedAt}`,
  executor: (executorId: string): string => `executor/${executorId}`,
  /** A local backend that has started again, and so knows that its executors are gone. */
  restart: (token: string): string => `restart/${token}`,
};

export function parseSender(sender: string): { readonly kind: keyof typeof senders; readonly id: string } {
  const [kind, id = ""] = sender.split("/");
  return { kind: kind as keyof typeof senders, id };
}

/** Overwritten at every beat, and kept under 1 KB so that it costs one write unit. */
export interface Heartbeat {
  readonly executorId: string;
  readonly beat: number;
  readonly rssMb: number;
  readonly running: readonly { readonly taskId: number; readonly recordsRead: number }[];
}

export interface AssignedTask {
  readonly taskId: number;
  readonly taskSetId: string;
  readonly partition: number;
  readonly attempt: number;
  /**
   * An earlier attempt was lost with its executor. So the executor reports this one's start before running it, in case
   * it is the cause.
   */
  readonly announce?: boolean;
  /** `recall` takes the task back only if it has not begun. */
  readonly stop?: "kill" | "recall";
}

/** The whole of what the scheduler wants from an executor. It is also the reply to its heartbeats. */
export type Assignment =
  | {
      readonly type: "Work";
      readonly runId?: string;
      readonly tasks: readonly AssignedTask[];
      /** How many of the run's tasks can be running at once in the whole cluster, at most. */
      readonly slots: number;
      /** The size of cluster whose pace it is to keep. */
      readonly executors?: number;
      /** The latest RDDs to be unpersisted, and how many have been in all. */
      readonly unpersisted: { readonly latest: readonly number[]; readonly count: number };
    }
  | { readonly type: "Retire" }
  /** The scheduler no longer knows this id. */
  | { readonly type: "Reregister" };
