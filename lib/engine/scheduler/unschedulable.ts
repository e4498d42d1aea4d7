import { known } from "../../core/known.ts";
import type { Capacity } from "../../core/ports.ts";
import { isExcludedForRun, isExcludedForSet } from "./exclusion.ts";
import { launchedCount, removeExecutor, requestExecutors } from "./executors.ts";
import { executorsOf, isLive, type ScheduledRun, type SchedulerRound, slotsOn } from "./scheduler-state.ts";
import { abortTaskSet, canRunOn, faultOf } from "./task-set-manager.ts";
import { findPending, setsInPlay, statusOfSet, type TaskSetManager } from "./task-set-state.ts";

/** Finds tasks that no executor of the run may take, and gets them a new executor or fails their job. */
export function checkUnschedulable(round: SchedulerRound, run: ScheduledRun, capacity: Capacity): void {
  const cpus = run.conf["task.cpus"];
  const fits =
    slotsOn(run, capacity.executorCores) > 0 ||
    [...round.state.executors.values()].some(({ info }) => info && info.cores >= cpus);
  for (const set of setsInPlay(run, fits ? 0 : Infinity)) {
    if (fits) checkNextTask(round, run, set, capacity);
    else
      abort(
        round,
        run,
        set,
        `task.cpus is ${cpus}, but an executor has only ${capacity.executorCores}. ` +
          "Lower task.cpus, or use larger executors.",
      );
  }
  if (run.starvingSince !== undefined && round.at - run.starvingSince >= run.conf["starvation.timeout"]) {
    const message =
      "No task has launched yet. Check that executors can start, and that other runs do not hold them all.";
    round.record({ type: "Warned", runId: run.id, topic: "starvation", message });
  }
}

function checkNextTask(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, capacity: Capacity): void {
  const markStuck = (since: number | undefined): void =>
    round.record({ type: "TaskSetStuck", runId: run.id, taskSetId: set.id, since });
  const index = findPending(set, set.pending.all);
  const executors = executorsOf(round.state, run);
  const live = executors.filter(isLive).filter((executor) => !executor.draining);
  const hasPlace =
    index === undefined ||
    live.some(
      (each) =>
        !isExcludedForRun(run, each, round.at) && !isExcludedForSet(run, set, each) && canRunOn(run, set, index, each),
    );

  if (hasPlace) {
    if (statusOfSet(set) === "stuck") markStuck(undefined);
  } else if (statusOfSet(set) === "stuck") {
    // As in Spark, only time without any launch counts: the run may be busy enough to keep a new executor from it.
    if (round.facts.some((fact) => fact.type === "TaskLaunched" && fact.runId === run.id)) markStuck(round.at);
    if (round.at - known(set.stuckSince) < run.conf["scheduler.excludeOnFailure.unschedulableTaskSetTimeout"]) return;
    const task = `Partition ${set.partitions[index]} in stage ${set.id}`;
    const cause = set.lastFailure && faultOf(set.lastFailure.reason, set.lastFailure.attempt, true);
    const latest = cause ? ` The latest was ${cause.name}: ${cause.message}` : "";
    const message = `${task} cannot run anywhere: failures have excluded every executor (see excludeOnFailure.*).${latest}`;
    abortTaskSet(round, run, set, { name: "JobFailedError", message, cause });
  } else if (live.length > 0 && executors.every(isLive)) {
    // A task that waits for a fresh executor is sure to get one. One that waits out exclusions may not.
    const { timedOutAt = 0 } = set.tasks[index] ?? {};
    if (live.some((executor) => executor.requestedAt >= timedOutAt)) markStuck(round.at);
    const idle = live.find((executor) => executor.taskIds.size === 0 && !executor.info.standalone);
    if (idle) removeExecutor(round, idle, "excluded");
    const allowed = run.executorIds.size < (run.conf["dynamicAllocation.maxExecutors"] ?? Infinity);
    if (allowed && launchedCount(round.state) < capacity.maxExecutors) requestExecutors(round, run, 1);
  }
}

function abort(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, message: string): void {
  abortTaskSet(round, run, set, { name: "JobFailedError", message });
}
