import type { RunSummary } from "../../../lib/core/protocol/runs.ts";
import type { Plan } from "./plan.ts";

/** Keeps a model of a scenario's tables, and holds the bucket and each run to it. */
export interface TableAudit {
  /** Whether the scenario's last run has anything to do. */
  readonly isUnfinished: boolean;
  /** A run that is no retry is being submitted. */
  begin(runId: string, plan: Plan): void;
  /** What a run's error may say, given what has happened since the first run of its line began. */
  refusalsOf(runId: string): RegExp[];
  checkEnding(summary: RunSummary, result: unknown): void;
  checkAtRest(): void;
  checkAtEnd(): void;
}

/** A file that a task was to read is no longer as it was listed. */
export const INPUT_CHANGED = /was changed or removed during the run/;
