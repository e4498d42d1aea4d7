import { known } from "../../../core/known.ts";
import type { RequestId } from "../../../core/protocol/runs.ts";
import type { AccumulatorValues, TaskSuccess } from "../../../core/protocol/tasks.ts";
import type { FinishedTask, KeptStage, Remarks, WorkOutcome } from "../../../core/protocol/work.ts";
import type { Settlement } from "../../replay/sandbox.ts";
import { isAvailable, missingPartitions, type RunRound, type RunState, type Stage } from "../run-state.ts";
import { recordWarnings } from "../warnings.ts";
import { workOf } from "./ledger.ts";
import { remarksOf } from "./remarks.ts";

// What a retry reuses from its ledger instead of doing the work. An error is never reused, even one that the program
// caught: the work is tried again. If it fails the same way, the program's history is unchanged, so later work can
// still be reused.

/** How an earlier run settled a request. Unless it is kept, the request is settled again and the two are compared. */
export interface EarlierOutcome extends WorkOutcome {
  readonly keep: boolean;
}

export function earlierOutcome({ ledger }: RunState, request: RequestId): EarlierOutcome | undefined {
  const { outcome, again } = workOf(ledger, request) ?? {};
  return outcome && { ...outcome, keep: !outcome.failed && !again };
}

/**
 * Outcomes are given oldest first. A retry gives the reused ones first, in their original order, so that its history
 * and keys match the earlier run's.
 */
export function makeReady(state: RunState, settlement: Settlement): void {
  const placeOf = ({ request }: Settlement): number => earlierOutcome(state, request)?.position ?? Infinity;
  const place = placeOf(settlement);
  state.ready.splice(state.ready.findLastIndex((other) => placeOf(other) <= place) + 1, 0, settlement);
}

/** Gives a job that has just started what earlier runs finished of it, and ends it if they finished it all. */
export function keepJob(round: RunRound, jobId: number): void {
  const { state } = round;
  const job = state.jobs.get(jobId);
  if (!job || !state.spec?.origin) return;
  const isWhole = earlierOutcome(state, { type: "job", id: jobId })?.keep ?? false;
  const counted = new Map<number, Map<number, AccumulatorValues>>();
  const work = workOf(state.ledger, { type: "job", id: jobId });
  const stages: KeptStage[] = [];
  for (const stage of job.stageIds.map((id) => known(state.stages.get(id)))) {
    if (stage.runningAttempt !== undefined) continue;
    const tasks = state.ledger.tasks.get(state.ledger.stages.get(stage.id) ?? "") ?? new Map<number, FinishedTask>();
    if (isWhole && missingPartitions(state, stage).length > 0) {
      const remarks = stage.shuffleId === undefined ? (work?.remarks ?? {}) : remarksOf(tasks.values());
      stages.push(keepStage(round, stage, stage.numTasks, remarks));
    }
    keepTasks(round, stage, tasks, isWhole);
    if (!isWhole || stage.shuffleId === undefined || state.ledger.counted.has(stage.shuffleId)) continue;
    // The job's result counts these maps' updates, though their output has gone.
    const { checksums } = known(state.shuffles.get(stage.shuffleId));
    const gone = [...tasks].flatMap(([partition, { accumulators }]) =>
      accumulators && !checksums.has(partition) ? [[partition, accumulators] as const] : [],
    );
    if (gone.length > 0) counted.set(stage.shuffleId, new Map(gone));
  }
  if (!isWhole) return;
  const kept = { type: "job", name: job.name, callSite: job.callSite } as const;
  round.record({ type: "WorkKept", kept, stages, added: known(work).added, counted });
  round.record({ type: "JobEnded", jobId, kept: true });
}

function keepTasks(round: RunRound, stage: Stage, tasks: ReadonlyMap<number, FinishedTask>, quietly: boolean): void {
  const { state } = round;
  const missing = missingPartitions(state, stage);
  const successes = missing.flatMap((partition): TaskSuccess[] => {
    const task = tasks.get(partition);
    return task?.value ? [{ ...task, value: task.value, partition }] : [];
  });
  // Reuse tasks only if the stage's input still exists. Recomputed input may be divided differently, and would not
  // match them.
  const hasItsInput = stage.parentIds.every((id) =>
    isAvailable(known(state.shuffles.get(known(state.stages.get(id)?.shuffleId)))),
  );
  if (successes.length === 0 || (successes.length < missing.length && !hasItsInput)) return;
  round.record({ type: "TasksSucceeded", stageId: stage.id, successes });
  if (quietly) return;
  const { name, callSite, numTasks: total } = stage;
  const kept = { type: "tasks", name, callSite, tasks: { kept: successes.length, total } } as const;
  round.record({ type: "WorkKept", kept, stages: [keepStage(round, stage, successes.length, remarksOf(successes))] });
}

function keepStage(round: RunRound, stage: Stage, tasks: number, { warnings = [], skipped }: Remarks): KeptStage {
  recordWarnings(round, warnings);
  return { stageId: stage.id, tasks, skipped };
}

/** Tasks that finished in a stage that has since been stopped are of use only to a retry. */
export function salvageTasks(round: RunRound, stageId: number, successes: readonly TaskSuccess[]): void {
  if (successes.length > 0 && round.state.ledger.stages.has(stageId))
    round.record({ type: "TasksSalvaged", stageId, successes });
}
