import { shownArgs } from "../../core/credentials.ts";
import type { Usage } from "../../core/protocol/usage.ts";
import { adviceFor } from "../history/advice.ts";
import { aftermathOf } from "../history/aftermath.ts";
import { costOf, type Prices } from "../history/cost.ts";
import { describeReason } from "../history/describe-reason.ts";
import { failuresOf } from "../history/failures.ts";
import { shownAs } from "../history/run-clock.ts";
import type { RetryView, RunView } from "../history/run-view.ts";
import { textOf } from "../history/sentence.ts";
import { sqlOf } from "../history/stage-sql.ts";
import { elapsed, warningsOf } from "../history/stage-stats.ts";
import type { StageView } from "../history/stage-view.ts";
import { type JobView, type StageStatus, type TransferView, titleOf } from "../history/views.ts";
import { waitsOf } from "../history/waits.ts";
import type { RunInfo, Runs } from "./runs.ts";
import type { StoredRun } from "./stored-run.ts";

export interface JobReport {
  readonly id: number;
  /** As in `count at word-count.ts:8`. */
  readonly name: string;
  readonly status: JobView["status"] | "interrupted";
  readonly group?: string;
  readonly pool?: string;
  readonly stageIds: readonly number[];
  /** What it is for, if its name would mislead. */
  readonly purpose?: string;
  /** A retry took its result from an earlier run. */
  readonly isReused?: boolean;
}

export interface StageReport {
  readonly id: number;
  readonly name: string;
  readonly status: StageStatus | "interrupted";
  readonly attempts: number;
  readonly durationMs?: number;
  /** `total` and `done` count partitions, and `failed` counts attempts. */
  readonly tasks: { readonly total: number; readonly done: number; readonly running: number; readonly failed: number };
  /** How many of those that are done a retry took from an earlier run. */
  readonly reusedTasks?: number;
}

/** Failed attempts that were thrown from the same line, and say the same. */
export interface FailureReport {
  readonly stageId: number;
  readonly count: number;
  /** Whether one of them failed the stage. The fields below are of that one, or else of the first. */
  readonly fatal: boolean;
  readonly partition: number;
  readonly message: string;
}

export interface RunReport extends RunInfo {
  readonly args: Readonly<Record<string, string>>;
  /** Present if the run is a retry. */
  readonly retry?: RetryView;
  /** For a local run. */
  readonly master?: string;
  /** Whether `flintwork retry` is the next step. */
  readonly canRetry: boolean;
  /** Why it can no longer be retried or resumed, if a later run is the reason. */
  readonly noRetry?: string;
  /** What it is waiting for besides its jobs, or was when it stopped. */
  readonly waits: readonly string[];
  /** The batches that it took from bookmarks, what its saves wrote, and its commits. */
  readonly transfers: readonly TransferView[];
  readonly jobs: readonly JobReport[];
  readonly stages: readonly (StageReport & { readonly sql?: string })[];
  readonly failures: readonly FailureReport[];
  /** How many executors have served the run. */
  readonly executors: number;
  readonly warnings: readonly string[];
  /** Skew, spill and repeated failures, and what to try. */
  readonly advice: readonly { readonly stageId: number; readonly finding: string; readonly remedy: string }[];
  /** A local run's cost is an `estimate` of what the same work would cost on AWS. */
  readonly cost: { readonly dollars: number; readonly estimate: boolean; readonly usage: Readonly<Usage> };
}

/** It brings the run's view up to date. */
export async function reportOn(runs: Runs, run: StoredRun, prices?: Prices): Promise<RunReport> {
  const info = await runs.info(run);
  await run.refresh();
  const { view } = run;
  const now = info.status === "running" ? Date.now() : view.updatedAt;
  const isInterrupted = info.status === "interrupted";
  const stages = [...view.stages.values()].sort((a, b) => a.id - b.id);
  const { noRetry, ...aftermath } = await aftermathOf(runs, view, isInterrupted);
  return {
    ...info,
    ...aftermath,
    noRetry: noRetry && textOf(noRetry),
    master: view.spec?.master,
    waits: (await waitsOf(runs, view, isInterrupted)).map(textOf),
    args: shownArgs(view.spec?.args ?? {}),
    ...(view.retry && { retry: view.retry }),
    jobs: [...view.jobs.values()].map((job) => {
      const { group, pool } = job.properties;
      const { id, status, stageIds, purpose, isReused } = shownAs(job, isInterrupted);
      return { id, name: titleOf(job), status, group, pool, stageIds, purpose, isReused };
    }),
    stages: stages.map((stage) => {
      const sql = sqlOf(view, stage);
      return { ...reportOnStage(view, stage, now, isInterrupted), sql: sql && textOf(sql) };
    }),
    failures: stages.flatMap(reportOnFailures),
    executors: view.executors.size,
    warnings: warningsOf(view),
    advice: adviceFor(view, now, isInterrupted).map(({ stageId, finding, remedy }) => ({ stageId, finding, remedy })),
    cost: { dollars: costOf(view.usage, prices).dollars, estimate: !run.access.remote, usage: view.usage },
  };
}

export function reportOnStage(run: RunView, stage: StageView, now: number, isInterrupted = false): StageReport {
  const { id, status, attempts, counts } = shownAs(stage, isInterrupted);
  const running = isInterrupted ? 0 : counts.running;
  return {
    id,
    name: titleOf(stage),
    status,
    attempts: attempts.length,
    durationMs: attempts[0] && elapsed(run, stage, now),
    tasks: { total: stage.numTasks, done: stage.done, running, failed: counts.failed },
    reusedTasks: stage.reused.tasks || undefined,
  };
}

export function reportOnFailures(stage: StageView): FailureReport[] {
  return failuresOf(stage).map(({ count, isFatal, example, reason }) => ({
    stageId: stage.id,
    count,
    fatal: isFatal,
    partition: example.partition,
    message: describeReason(reason),
  }));
}
