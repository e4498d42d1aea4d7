import { known } from "../../core/known.ts";
import type { Capacity } from "../../core/ports.ts";
import type { AssignedTask, Assignment } from "../../core/protocol/letters.ts";
import { forRun } from "./blame.ts";
import { runOf } from "./executors.ts";
import { paceOf } from "./overload.ts";
import { type ScheduledRun, type SchedulerRound, type SchedulerState, slotsOn } from "./scheduler-state.ts";

/** An executor that has missed more than this many simply lets eviction do the work. */
const UNPERSISTED_LISTED = 32;

/** Sends a new assignment to each executor that this round's facts have given something new to do. */
export function sendAssignments(round: SchedulerRound, capacity: Capacity): void {
  const { runs, executors } = round.state;
  const touched = round.facts.flatMap((fact): (string | undefined)[] => {
    switch (fact.type) {
      case "ExecutorAdded":
      case "ExecutorBound":
      case "ExecutorUnbound":
      case "TaskLaunched":
        return [fact.executorId];
      case "TaskStopRequested":
        return [runs.get(fact.runId)?.attempts.get(fact.taskId)?.executorId];
      case "RddUnpersisted":
        return [...(runs.get(fact.runId)?.executorIds ?? [])];
      default:
        return [];
    }
  });
  const workers = [...executors.values()].flatMap(({ info }) => (info?.standalone ? [info.cores] : []));
  for (const executorId of new Set(touched)) {
    const executor = executorId === undefined ? undefined : executors.get(executorId);
    if (!executor) continue;
    const run = runOf(round.state, executor);
    forRun(run?.id, () => {
      const slots = run ? mostSlots(run, capacity, workers) : 0;
      // Build it now only to see whether that throws. It is built again after the commit, where a throw would leave the
      // command unfinished and block every run.
      assignmentOf(round.state, executor.id, slots);
      round.send({ type: "Assign", executorId: executor.id, slots });
    });
  }
}

/** A stage's rate limit is split between this many tasks, so it counts executors that have yet to start. */
function mostSlots(run: ScheduledRun, capacity: Capacity, workerCores: readonly number[]): number {
  const launched = Math.min(capacity.maxExecutors, run.conf["dynamicAllocation.maxExecutors"] ?? Infinity);
  return workerCores.reduce((sum, cores) => sum + slotsOn(run, cores), launched * slotsOn(run, capacity.executorCores));
}

export function assignmentOf(state: SchedulerState, executorId: string, slots: number): Assignment {
  const executor = known(state.executors.get(executorId));
  const run = runOf(state, executor);
  const tasks = [...executor.taskIds].map((taskId): AssignedTask => {
    const { taskSetId, partition, attempt, announce, stop } = known(run?.attempts.get(taskId));
    return { taskId, taskSetId, partition, attempt, announce, stop };
  });
  const unpersisted = run?.unpersisted ?? [];
  return {
    type: "Work",
    runId: run?.id,
    tasks,
    slots,
    executors: paceOf(state),
    unpersisted: { latest: unpersisted.slice(-UNPERSISTED_LISTED), count: unpersisted.length },
  };
}
