import { known } from "../journal/known.ts";
import type { AssignedTask, Assignment } from "../protocol/letters.ts";
import type { ClusterState, OfferRound } from "./cluster-state.ts";
import { runOf } from "./executors.ts";

/** An executor that has missed more than this many simply lets eviction do the work. */
const UNPERSISTED_LISTED = 32;

/** Sends a new assignment to each executor that this round's facts have given something new to do. */
export function sendAssignments(round: OfferRound): void {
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
  for (const executorId of new Set(touched)) {
    if (executorId !== undefined && executors.has(executorId)) round.send({ type: "Assign", executorId });
  }
}

export function assignmentOf(state: ClusterState, executorId: string): Assignment {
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
    unpersisted: { latest: unpersisted.slice(-UNPERSISTED_LISTED), count: unpersisted.length },
  };
}
