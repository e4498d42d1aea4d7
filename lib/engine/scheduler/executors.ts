import { known } from "../../core/known.ts";
import type { RemovalCause } from "../../core/protocol/facts.ts";
import type { ExecutorInfo } from "../../core/protocol/letters.ts";
import type { LossCause, TaskEndReason } from "../../core/protocol/tasks.ts";
import { noUsage } from "../../core/protocol/usage.ts";
import { billExecutors } from "./billing.ts";
import { forRun } from "./blame.ts";
import {
  type ExecutorState,
  notifyDriver,
  type ScheduledRun,
  type SchedulerRound,
  type SchedulerState,
} from "./scheduler-state.ts";
import { handleTaskEnd } from "./task-set-manager.ts";
import type { TaskInfo } from "./task-set-state.ts";

/** Keeps each inbox and heartbeat partition well under DynamoDB's 1,000 writes a second. */
const EXECUTORS_PER_SHARD = 64;

export function runOf(state: SchedulerState, { runId }: ExecutorState): ScheduledRun | undefined {
  return runId === undefined ? undefined : state.runs.get(runId);
}

/** Executors that count against `maxExecutors`: all but standalone workers. */
export function launchedCount(state: SchedulerState): number {
  return [...state.executors.values()].filter(({ info }) => !info?.standalone).length;
}

export function requestExecutors(round: SchedulerRound, run: ScheduledRun, count: number): void {
  if (count <= 0) return;
  const members: number[] = [];
  for (const { shard } of round.state.executors.values()) members[shard] = (members[shard] ?? 0) + 1;
  for (let shard = 0, left = count; left > 0; shard++) {
    for (let room = EXECUTORS_PER_SHARD - (members[shard] ?? 0); room > 0 && left > 0; room--, left--) {
      const executorId = String(round.state.executorsRequested + 1);
      round.record({ type: "ExecutorRequested", runId: run.id, executorId, shard });
      round.send({ type: "StartExecutor", executorId, shard });
    }
  }
  round.record({ type: "UsageRecorded", runId: run.id, usage: { ...noUsage(), invocations: count } });
}

/** A launched executor that was declared lost is not registered again. Its assignment already tells it to leave. */
export function registerExecutor(round: SchedulerRound, executorId: string, info: ExecutorInfo): void {
  const requested = round.state.executors.get(executorId);
  if (requested || info.standalone) round.record({ type: "ExecutorAdded", runId: requested?.runId, executorId, info });
}

/** Frees an executor for other runs. */
export function unbindExecutor(round: SchedulerRound, run: ScheduledRun, executor: ExecutorState): void {
  forRun(run.id, () => {
    release(round, run, executor, () => ({ type: "TaskKilled", why: "its run has ended" }));
    round.record({ type: "ExecutorUnbound", runId: run.id, executorId: executor.id });
  });
}

/** Its tasks and its bill end at `goneAt`. */
export function removeExecutor(
  round: SchedulerRound,
  executor: ExecutorState,
  cause: RemovalCause,
  goneAt = round.at,
): void {
  const run = runOf(round.state, executor);
  if (run) forRun(run.id, () => release(round, run, executor, (attempt) => endReason(cause, attempt), goneAt));
  round.record({ type: "ExecutorRemoved", runId: run?.id, executorId: executor.id, cause });
  round.send({
    type: "Dismiss",
    executorId: executor.id,
    shard: executor.shard,
    runId: run?.id,
    lost: isLoss(cause) ? cause : undefined,
  });
}

/** Shuffle output is in the bucket and survives. Only running tasks and cached blocks go with an executor. */
function release(
  round: SchedulerRound,
  run: ScheduledRun,
  executor: ExecutorState,
  reason: (attempt: TaskInfo) => TaskEndReason,
  until = round.at,
): void {
  // Last first, so that the queue's head ends up on top of the pending lists.
  for (const taskId of [...executor.taskIds].reverse()) {
    const attempt = known(run.attempts.get(taskId));
    const ran = attempt.startedAt === undefined ? undefined : { startedAt: attempt.startedAt, finishedAt: until };
    handleTaskEnd(round, run, attempt, { taskId, reason: reason(attempt), ran });
  }
  if (executor.holdsCache && run.phase === "active")
    notifyDriver(round, run, { type: "CacheLost", executorId: executor.id });
  billExecutors(round, run, [executor], until);
}

function endReason(cause: RemovalCause, { startedAt }: TaskInfo): TaskEndReason {
  if (cause === "timeout" && startedAt !== undefined) return { type: "TaskTimedOut" };
  if (isLoss(cause)) return { type: "ExecutorLostFailure", cause };
  if (startedAt === undefined) return { type: "TaskReturned" };
  return { type: "TaskKilled", why: cause === "restart" ? "the run was interrupted" : "its executor left" };
}

function isLoss(cause: RemovalCause): cause is LossCause {
  return cause === "timeout" || cause === "memory" || cause === "crash" || cause === "neverStarted";
}
