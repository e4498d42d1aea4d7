// What the server tells the page.

import type { PoolSpec, SchedulingMode } from "../../core/conf/settings.ts";
import type { ErrorInfo } from "../../core/errors.ts";
import type { Interruption, LogLine, RunSummary } from "../../core/protocol/runs.ts";
import type { Locality } from "../../core/protocol/tasks.ts";
import type { Advice } from "../history/advice.ts";
import type { RetryOutcome } from "../history/aftermath.ts";
import type { Cost } from "../history/cost.ts";
import type { Interruptible } from "../history/run-clock.ts";
import type { Sentence } from "../history/sentence.ts";
import type { Quartiles } from "../history/stage-stats.ts";
import type { StageView } from "../history/stage-view.ts";
import type { ExecutorView, JobView, TaskCounts, TaskView } from "../history/views.ts";

export type ListedRun = Interruptible<RunSummary> & { readonly retriedAs?: RetryOutcome | undefined };

export type JobRow = Interruptible<JobView> & { readonly durationMs: number };

export type ExecutorRow = Interruptible<ExecutorView>;

export interface RunList {
  readonly master: string;
  /** Where local runs are kept. */
  readonly folder?: string;
  readonly now: number;
  readonly runs: readonly ListedRun[];
}

export type TaskRow = Pick<
  Interruptible<TaskView>,
  "id" | "stageId" | "partition" | "attempt" | "executorId" | "status" | "startedAt" | "endedAt"
> & {
  readonly copy?: "retry" | "speculative";
  readonly rows: number;
  readonly bytes: number;
  /** Why it did not succeed. An attempt that was merely moved to another executor has no reason. */
  readonly why?: string;
};

export interface FailureRow {
  readonly count: number;
  /** The attempt that failed the stage, or else the first. */
  readonly example: TaskRow;
  readonly isFatal: boolean;
  /** More than one where the messages differ in their numbers. */
  readonly messages: number;
  readonly error: ErrorInfo;
}

export type StageRow = Pick<
  Interruptible<StageView>,
  "id" | "name" | "callSite" | "numTasks" | "done" | "parentIds" | "pool" | "status" | "attempts" | "counts" | "metrics"
> & {
  /** The methods that its tasks run, in order. */
  readonly steps: readonly string[];
  /** For a skipped stage, the one whose output stands in for its own. */
  readonly doneBy?: number | undefined;
  /** How many of its tasks a retry took from an earlier run. */
  readonly reused: number;
  readonly durationMs: number;
  readonly durations: Quartiles;
  readonly failures: readonly FailureRow[];
  /** How many more kinds of failure there were. */
  readonly failuresLeftOut: number;
};

export interface StageDetail {
  readonly sql?: Sentence;
  readonly spreads: readonly { label: string; unit: "time" | "count" | "bytes"; quartiles: Quartiles }[];
  readonly locality: Partial<Record<Locality, number>>;
}

export interface RunUpdate extends ListedRun {
  readonly master: string;
  /** A local run's own master. */
  readonly ranOn?: string | undefined;
  readonly now: number;
  /** When it ended or was interrupted, or else the present. */
  readonly until: number;
  readonly durationMs: number;
  readonly interruptions: readonly Interruption[];
  /** For an interrupted run. */
  readonly resumeCommand?: string;
  /** The attempt whose failure the run ended with. */
  readonly fatalTask?: TaskRow;
  readonly args: Readonly<Record<string, string>>;
  /** For a retry: the run that it retries, and what it reused. */
  readonly retry?: { readonly of: string; readonly kept: readonly string[] };
  /** What it is waiting for besides its jobs, or was when it stopped. */
  readonly waits: readonly Sentence[];
  /** How many transfers it has made. Its outcome describes them. */
  readonly transfers: number;
  readonly counts: TaskCounts;
  readonly jobs: readonly JobRow[];
  readonly stages: readonly StageRow[];
  readonly executors: readonly ExecutorRow[];
  readonly mode?: SchedulingMode;
  readonly pools: readonly PoolSpec[];
  readonly warnings: readonly string[];
  readonly advice: readonly Advice[];
  readonly cost: Cost;
  readonly estimate: boolean;
  /** Sent back as `since`, it asks for only the tasks that have changed. */
  readonly cursor: string;
  readonly tasks: readonly TaskRow[];
  /** `tasks` holds every task, not just those that changed. */
  readonly whole: boolean;
}

/** What has come of a run. Later runs can change it, so it may take reading their histories. */
export interface RunOutcome {
  /** The start of what it returned, as the command prints it. */
  readonly result?: string | undefined;
  /** What it took from bookmarks, and what its saves to folders wrote. */
  readonly files: readonly Sentence[];
  /** What it did to Iceberg tables. */
  readonly commits: readonly Sentence[];
  readonly retriedAs?: RetryOutcome | undefined;
  /** Why it can no longer be retried or resumed. */
  readonly noRetry?: Sentence | undefined;
  readonly canRetry: boolean;
  /** No other run can change it any more. */
  readonly isFinal: boolean;
}

export const LOG_PAGE_LINES = 2000;

export interface LogPage {
  readonly lines: readonly LogLine[];
  /** How many of the lines that match come before these. */
  readonly before: number;
  readonly matching: number;
}
