import type { ErrorInfo } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { TaskEnd } from "../../core/protocol/letters.ts";
import type { FetchFailed, Locality, TaskEndReason, TaskSet, TaskSetEnding } from "../../core/protocol/tasks.ts";
import { isAllowed } from "./delay-scheduling.ts";
import { isExcludedForTask } from "./exclusion.ts";
import { newPool } from "./pools.ts";
import {
  executorsOf,
  type LiveExecutor,
  notifyDriver,
  type ScheduledRun,
  type SchedulerRound,
  type SchedulerState,
  slotsOn,
} from "./scheduler-state.ts";
import {
  activeSetOf,
  findPending,
  isZombie,
  locationsOf,
  setsInPlay,
  statusOfTask,
  type TaskInfo,
  type TaskSetManager,
} from "./task-set-state.ts";

// A TaskSetManager's decisions, in the order of a set's life: it is submitted, picks a task for each offer, copies
// its stragglers, counts or retries each attempt that ends, and ends. What it holds is in task-set-state.ts, and how
// long it waits for a better place in delay-scheduling.ts.
//
// A set (`TaskSetStatus`):
//
//                      no executor may take its next task
//   submitted ─▶ schedulable ◀─────────────────────▶ stuck
//                     │ succeeded, aborted,            │ the same, or stuck for too long
//                     ▼ fetch failed, withdrawn        │
//                  zombie ◀────────────────────────────┘
//                     └─▶ dropped, when its last attempt has ended
//
// Each of its tasks (`TaskStatus`):
//
//   pending ── launched ──▶ running ── an attempt succeeds ──▶ done
//      ▲                       │
//      └───────────────────────┘ its last attempt failed, was killed or was handed back
//
// A task is also done, from either state, when a zombie of the same stage finishes its partition.

export function submitTaskSet(round: SchedulerRound, run: ScheduledRun, taskSet: TaskSet): void {
  const older = activeSetOf(run, taskSet.stageId);
  if (older) endTaskSet(round, run, older, { type: "Withdrawn" });
  const { pool } = taskSet;
  if (run.conf["scheduler.mode"] === "FAIR" && pool !== undefined && !run.pools.has(pool)) {
    const message = `The pool file has no pool "${pool}". It was created as FIFO, with weight 1 and minShare 0.`;
    round.record({ type: "PoolCreated", runId: run.id, pool: newPool(pool) });
    round.record({ type: "Warned", runId: run.id, topic: "pool", message });
  }
  round.record({ type: "TaskSetAdded", runId: run.id, taskSet });
}

export interface Dequeued {
  readonly index: number;
  readonly locality: Locality;
  readonly speculative: boolean;
}

/** The most local task for an executor, no further away than `limit`. Speculative copies come last. */
export function dequeueTask(
  state: SchedulerState,
  run: ScheduledRun,
  set: TaskSetManager,
  executor: LiveExecutor,
  limit: Locality,
): Dequeued | undefined {
  const { forExecutor, forHost, forRack, noPrefs, all } = set.pending;
  const { host, rack } = executor.info;
  const lists: [Locality, number[] | undefined][] = [
    ["PROCESS_LOCAL", forExecutor.get(executor.id)],
    ["NODE_LOCAL", forHost.get(host)],
    ["NO_PREF", noPrefs],
    ["RACK_LOCAL", rack === undefined ? undefined : forRack.get(rack)],
    ["ANY", all],
  ];
  const fits = (index: number): boolean => canRunOn(run, set, index, executor);

  for (const [level, list] of lists) {
    const index = isAllowed(level, limit) ? findPending(set, list, fits) : undefined;
    if (index !== undefined) return { index, locality: reported(level), speculative: false };
  }
  for (const index of set.speculatable) {
    const level = levelOn(run, set, index, executor);
    if (isAllowed(level, limit) && fits(index) && suitsCopy(state, run, set, index, host)) {
      return { index, locality: reported(level), speculative: true };
    }
  }
  return undefined;
}

export function canRunOn(run: ScheduledRun, set: TaskSetManager, index: number, executor: LiveExecutor): boolean {
  const { timedOutAt } = known(set.tasks[index]);
  const isFresh = timedOutAt === undefined || executor.requestedAt >= timedOutAt || executor.info.deadline === Infinity;
  return isFresh && !isExcludedForTask(run, set, index, executor);
}

export function launchTask(
  round: SchedulerRound,
  run: ScheduledRun,
  set: TaskSetManager,
  executor: LiveExecutor,
  task: Dequeued,
): void {
  round.record({
    type: "TaskLaunched",
    runId: run.id,
    taskSetId: set.id,
    taskId: run.tasksLaunched,
    partition: known(set.partitions[task.index]),
    attempt: known(set.tasks[task.index]).attempts,
    executorId: executor.id,
    ...task,
  });
}

/** A task without preferences is reported as perfectly placed. */
function reported(level: Locality): Locality {
  return level === "NO_PREF" ? "PROCESS_LOCAL" : level;
}

function levelOn(run: ScheduledRun, set: TaskSetManager, index: number, { id, info }: LiveExecutor): Locality {
  const locations = locationsOf(set, index);
  if (locations.length === 0) return "NO_PREF";
  if (locations.some((each) => each.type === "executorCache" && each.executorId === id)) return "PROCESS_LOCAL";
  if (locations.some((each) => each.host === info.host)) return "NODE_LOCAL";
  const onRack = info.rack !== undefined && locations.some((each) => run.rackOfHost.get(each.host) === info.rack);
  return onRack ? "RACK_LOCAL" : "ANY";
}

/** A copy avoids the hosts that the task has used, unless the run has no other, as on `local[N]`. */
function suitsCopy(
  state: SchedulerState,
  run: ScheduledRun,
  set: TaskSetManager,
  index: number,
  host: string,
): boolean {
  const task = known(set.tasks[index]);
  const used = [...(task.hosts ?? []), ...task.running.map((taskId) => known(run.attempts.get(taskId)).host)];
  return !used.includes(host) || executorsOf(state, run).every(({ info }) => info && used.includes(info.host));
}

/** Marks tasks that have run far longer than their peers, once each, for a second copy. */
export function checkSpeculatableTasks(round: SchedulerRound, run: ScheduledRun, executorCores: number): void {
  if (!run.conf.speculation) return;
  const thresholds = new Map(setsInPlay(run).map((set) => [set.id, speculationThreshold(run, set, executorCores)]));
  for (const { taskSetId, index, startedAt } of run.attempts.values()) {
    if (startedAt === undefined || round.at - startedAt <= (thresholds.get(taskSetId) ?? Infinity)) continue;
    const task = known(run.taskSets.get(taskSetId)?.tasks[index]);
    if (statusOfTask(task) === "running" && !task.speculated && task.running.length === 1) {
      round.record({ type: "TaskSpeculatable", runId: run.id, taskSetId, index });
    }
  }
}

function speculationThreshold(
  run: ScheduledRun,
  { tasks, durations }: TaskSetManager,
  executorCores: number,
): number | undefined {
  const { conf } = run;
  const needed = Math.max(1, Math.floor(conf["speculation.quantile"] * tasks.length));
  if (tasks.length > 1 && durations.length >= needed) {
    const median = known(Float64Array.from(durations).sort()[durations.length >> 1]);
    return Math.max(conf["speculation.multiplier"] * median, conf["speculation.minTaskRuntime"]);
  }
  return tasks.length <= slotsOn(run, executorCores) ? conf["speculation.task.duration.threshold"] : undefined;
}

export function handleTaskEnd(round: SchedulerRound, run: ScheduledRun, attempt: TaskInfo, end: TaskEnd): void {
  const set = known(run.taskSets.get(attempt.taskSetId));
  if (end.reason.type !== "Success") {
    handleFailedTask(round, run, set, attempt, end);
  } else if (known(set.tasks[attempt.index]).done) {
    const reason: TaskEndReason = { type: "TaskKilled", why: "another attempt finished first" };
    handleFailedTask(round, run, set, attempt, { ...end, reason, output: undefined });
  } else {
    handleSuccessfulTask(round, run, set, attempt, end);
  }
  dropIfFinished(round, run, set);
}

function handleSuccessfulTask(
  round: SchedulerRound,
  run: ScheduledRun,
  set: TaskSetManager,
  attempt: TaskInfo,
  end: TaskEnd,
): void {
  round.record({ ...end, type: "TaskEnded", runId: run.id, counted: false });
  if (!isZombie(set)) {
    afterPartitionDone(round, run, set, attempt.index);
    return;
  }
  if (run.phase !== "active") return;

  // A zombie's success counts, and spares the stage's active set that partition.
  const { partition, executorId, host } = attempt;
  const successes = [{ ...known(end.output), partition, executorId, host }];
  notifyDriver(round, run, { type: "TaskSetNews", stageId: set.stageId, attempt: set.attempt, successes });
  const active = activeSetOf(run, set.stageId);
  const index = active?.partitions.indexOf(partition) ?? -1;
  if (active?.tasks[index]?.done === false) {
    round.record({ type: "PartitionCompleted", runId: run.id, taskSetId: active.id, index });
    afterPartitionDone(round, run, active, index);
  }
}

function afterPartitionDone(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, index: number): void {
  for (const taskId of known(set.tasks[index]).running) {
    stopAttempt(round, run, known(run.attempts.get(taskId)), "kill", "another attempt finished first");
  }
  const limit = run.conf["driver.maxResultSize"];
  if (limit > 0 && set.resultBytes > limit) {
    const message =
      `The results of stage ${set.stageId} take more than driver.maxResultSize: ${set.resultBytes} bytes after ` +
      `${set.doneCount} of ${set.tasks.length} tasks. The limit is ${limit} bytes. ` +
      "Save the RDD instead, or raise the limit.";
    abortTaskSet(round, run, set, { name: "JobFailedError", message });
  } else if (set.doneCount === set.tasks.length) {
    endTaskSet(round, run, set, { type: "Succeeded" });
  }
}

function handleFailedTask(
  round: SchedulerRound,
  run: ScheduledRun,
  set: TaskSetManager,
  attempt: TaskInfo,
  end: TaskEnd,
): void {
  const { reason } = end;
  const task = known(set.tasks[attempt.index]);
  const matters = !isZombie(set) && !task.done;
  const cause =
    matters && attempt.stop !== "kill" ? faultOf(reason, attempt, task.timedOutAt !== undefined) : undefined;
  round.record({ ...end, type: "TaskEnded", runId: run.id, counted: cause !== undefined });

  if (reason.type === "FetchFailed") {
    if (matters) endTaskSet(round, run, set, reason);
    else passOnFetchFailure(round, run, set, reason);
  }
  const permanent = reason.type === "ExceptionFailure" && reason.permanent;
  if (cause && (permanent || task.failures >= run.conf["task.maxFailures"])) {
    const times = task.failures === 1 ? "" : ` ${task.failures} times, most recently`;
    // "PermanentError" is left out, because it says only that the task is not retried.
    const kind = cause.name === "PermanentError" ? "" : ` with ${cause.name}`;
    const message = `Partition ${attempt.partition} in stage ${set.id} failed${times}${kind}: ${cause.message}${inputOf(reason)}`;
    abortTaskSet(round, run, set, { name: "JobFailedError", message, cause });
  }
}

function inputOf(reason: TaskEndReason): string {
  if (reason.type !== "ExceptionFailure" || !reason.inputFile) return "";
  return ` (while reading ${reason.inputFile}${reason.moreFiles ? ` and ${reason.moreFiles} more` : ""})`;
}

/** A set ends at its first failed fetch, but its other tasks may find other outputs that are lost. */
function passOnFetchFailure(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, ending: FetchFailed): void {
  const { stageId, attempt, ending: first } = set;
  if (run.phase !== "active" || first?.type !== "FetchFailed") return;
  if (first.shuffleId === ending.shuffleId && first.mapIndex === ending.mapIndex) return;
  notifyDriver(round, run, { type: "TaskSetNews", stageId, attempt, successes: [], ending });
}

/** What the task is charged with, if the ending counts against it. */
export function faultOf(reason: TaskEndReason, attempt: TaskInfo, timedOutBefore: boolean): ErrorInfo | undefined {
  switch (reason.type) {
    case "ExceptionFailure":
      return reason.error;
    case "TaskTimedOut": {
      const message = "it ran for longer than an executor lives. Use more partitions, or a standalone worker.";
      return timedOutBefore ? { name: "TaskTimeoutError", message } : undefined;
    }
    case "ExecutorLostFailure": {
      const fate =
        reason.cause === "memory"
          ? "ran out of memory. Use more partitions or more memory"
          : "stopped sending heartbeats. It crashed, or ran out of memory too fast to report it";
      const error = { name: "ExecutorLostError", message: `executor ${attempt.executorId} ${fate}.` };
      return attempt.startedAt === undefined ? undefined : error;
    }
    default:
      return undefined;
  }
}

/** Makes the set a zombie, and tells the driver. Attempts that have begun go on, since their output may still count. */
function endTaskSet(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, ending: TaskSetEnding): void {
  const { stageId, attempt } = set;
  // The driver has already heard that these executors' caches are gone.
  const successes = set.successes.map((success) =>
    success.cached && !run.executorIds.has(success.executorId) ? { ...success, cached: undefined } : success,
  );
  round.record({ type: "TaskSetEnded", runId: run.id, taskSetId: set.id, ending });
  if (run.phase === "active") notifyDriver(round, run, { type: "TaskSetNews", stageId, attempt, successes, ending });
  // The driver stops its stages itself when a run ends, but keeps their finished tasks for a retry.
  else if (successes.length > 0) notifyDriver(round, run, { type: "TaskSetNews", stageId, attempt, successes });
  for (const each of attemptsOf(run, set)) stopAttempt(round, run, each, "recall", "its task set has ended");
  dropIfFinished(round, run, set);
}

export function abortTaskSet(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, error: ErrorInfo): void {
  for (const attempt of attemptsOf(run, set)) stopAttempt(round, run, attempt, "kill", "its stage failed");
  endTaskSet(round, run, set, { type: "Aborted", error });
}

export function killTaskSet(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, why: string): void {
  for (const attempt of attemptsOf(run, set)) stopAttempt(round, run, attempt, "kill", why);
  if (!isZombie(set)) endTaskSet(round, run, set, { type: "Withdrawn" });
}

function dropIfFinished(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager): void {
  if (isZombie(set) && set.runningCount === 0 && run.taskSets.has(set.id)) {
    round.record({ type: "TaskSetRemoved", runId: run.id, taskSetId: set.id });
  }
}

/** Only asks. The attempt keeps its core until its executor says that it has stopped, or is lost. */
export function stopAttempt(
  round: SchedulerRound,
  run: ScheduledRun,
  attempt: TaskInfo,
  stop: "kill" | "recall",
  why: string,
): void {
  const tooLate = stop === "recall" && attempt.startedAt !== undefined;
  if (tooLate || attempt.stop === stop || attempt.stop === "kill") return;
  round.record({ type: "TaskStopRequested", runId: run.id, taskId: attempt.taskId, stop, why });
}

function attemptsOf(run: ScheduledRun, set: TaskSetManager): TaskInfo[] {
  return [...run.attempts.values()].filter((attempt) => attempt.taskSetId === set.id);
}
