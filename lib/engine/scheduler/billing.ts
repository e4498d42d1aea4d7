import { addUsage, gbSeconds, noUsage, type Usage } from "../../core/protocol/usage.ts";
import { holdsPlace } from "./admission.ts";
import type { ExecutorState, ScheduledRun, SchedulerRound } from "./scheduler-state.ts";

const LAMBDA_MB_PER_CORE = 1769;

/** Charges a run for executors' time since the last watch. The scheduler counts it, since a lost executor cannot. */
export function billExecutors(
  round: SchedulerRound,
  run: ScheduledRun,
  executors: readonly ExecutorState[],
  until = round.at,
): void {
  const usage = noUsage();
  for (const { info, boundAt } of executors) {
    if (!info || info.standalone) continue;
    // A local executor may use all of its machine's spare memory, which says nothing about the price on Lambda.
    const memoryMb = info.deadline === Infinity ? info.cores * LAMBDA_MB_PER_CORE : info.memoryMb;
    usage.executorGbSeconds += gbSeconds(memoryMb, until - Math.max(boundAt, round.state.watchedAt));
  }
  if (usage.executorGbSeconds > 0) round.record({ type: "UsageRecorded", runId: run.id, usage });
}

/** Splits what the scheduler itself has used evenly between the runs that it serves. */
export function billOverhead(round: SchedulerRound, overhead: Usage): void {
  const runs = [...round.state.runs.values()].filter(holdsPlace);
  for (const run of runs) {
    round.record({ type: "UsageRecorded", runId: run.id, usage: addUsage(noUsage(), overhead, 1 / runs.length) });
  }
}
