import { known } from "../../core/known.ts";
import type { SchedulerFact } from "../../core/protocol/facts.ts";
import { parseTaskLocation, type TaskLocation } from "../../core/protocol/task-location.ts";
import type { Locality, TaskEndReason, TaskSet, TaskSetEnding, TaskSuccess } from "../../core/protocol/tasks.ts";
import { tallyFailure, tallySucceededSet } from "./exclusion.ts";
import { executorsOf, type ScheduledRun, type SchedulerState } from "./scheduler-state.ts";
import { SetIndex } from "./set-index.ts";

// What a TaskSetManager holds, and how each fact changes it. Its decisions are in task-set-manager.ts.

export interface TaskSetManager extends TaskSet {
  /** A set with an ending is a zombie: it launches nothing, and is dropped when its last attempt ends. */
  ending: TaskSetEnding | undefined;
  /** One for each of `partitions`, at the same index. */
  readonly tasks: TaskState[];
  readonly pending: PendingTasks;
  /** How many tasks are pending. The lists cannot say, as they hold stale entries. */
  pendingCount: number;
  /** How many of the run's `attempts` are this set's. A task with a speculative copy counts twice. */
  runningCount: number;
  /** How many tasks are done. */
  doneCount: number;
  /** Tasks waiting for a speculative copy, by index. Each is running, with one attempt. */
  readonly speculatable: Set<number>;
  /** One for each winning attempt, until the set ends and they go to the driver together. Empty in a zombie. */
  successes: TaskSuccess[];
  /** How long each winning attempt took. A task that a zombie finished for this set has no entry. */
  readonly durations: number[];
  /** The sum of `durations`. */
  totalDuration: number;
  /** The sum of the winning attempts' result sizes. */
  resultBytes: number;
  /** `level` is one of `levels`, and the set has waited at it from `since`. */
  locality: { readonly levels: readonly Locality[]; readonly level: Locality; readonly since: number };
  /** Counted failures by executor, and within that by task index. Kept only when exclusion is on. */
  readonly failuresOn: Map<string, { readonly host: string; readonly byTask: Map<number, number> }>;
  /** The latest counted failure, which explains a set that has nowhere left to run. */
  lastFailure?: { readonly reason: TaskEndReason; readonly attempt: TaskInfo };
  /** Since when a task has been excluded from every executor. */
  stuckSince: number | undefined;
}

/**
 * Stacks of task indexes. A pending task is in `all`, and in the list of each place that it prefers, or else in
 * `noPrefs`. An entry whose task has since launched is stale, and is dropped when it comes to the top.
 */
export interface PendingTasks {
  readonly forExecutor: Map<string, number[]>;
  readonly forHost: Map<string, number[]>;
  readonly forRack: Map<string, number[]>;
  readonly noPrefs: number[];
  readonly all: number[];
  /** Whether any task, pending or not, has no preference. */
  hasNoPrefs: boolean;
}

export interface TaskState {
  /** The task ids of its live attempts. */
  running: number[];
  /** The number that its next attempt gets. */
  attempts: number;
  /** How many of its attempts have counted toward `task.maxFailures`. */
  failures: number;
  /** How often an executor handed it back unstarted. */
  returns: number;
  done: boolean;
  /** It is waiting for a speculative copy, or has had its one. */
  speculated?: boolean;
  /** Hosts on which an attempt has failed or been killed. */
  hosts?: string[];
  /** An attempt vanished with its executor before it was known to have begun. */
  suspect?: boolean;
  /** When an executor's deadline first cut it off. */
  timedOutAt?: number;
}

/** One attempt at a task, from its launch to its end. */
export interface TaskInfo {
  readonly taskId: number;
  readonly taskSetId: string;
  readonly index: number;
  readonly partition: number;
  readonly attempt: number;
  readonly executorId: string;
  readonly host: string;
  readonly launchedAt: number;
  /** Its executor must report its start before it begins, because the task is `suspect`. */
  readonly announce: boolean;
  startedAt?: number;
  stop?: "kill" | "recall";
}

/** Drawn in task-set-manager.ts. */
export type TaskSetStatus = "schedulable" | "stuck" | "zombie";
export type TaskStatus = "pending" | "running" | "done";

export function statusOfSet(set: TaskSetManager): TaskSetStatus {
  if (set.ending) return "zombie";
  return set.stuckSince === undefined ? "schedulable" : "stuck";
}

export function statusOfTask(task: TaskState): TaskStatus {
  if (task.done) return "done";
  return task.running.length > 0 ? "running" : "pending";
}

export function isZombie(set: TaskSetManager): boolean {
  return statusOfSet(set) === "zombie";
}

/** How many sets are looked at in each line, beyond one for each free slot. Those ahead may be waiting for locality. */
const LOOK_AHEAD = 16;

/** The sets that are not zombies, without those too far back in line to launch on `freeSlots` slots. */
export function setsInPlay(run: ScheduledRun, freeSlots = 0): TaskSetManager[] {
  return SetIndex.of(run)
    .front(freeSlots + LOOK_AHEAD)
    .filter((set) => !isZombie(set));
}

export function activeSetOf(run: ScheduledRun, stageId: number): TaskSetManager | undefined {
  return SetIndex.of(run)
    .ofStage(stageId)
    .find((set) => !isZombie(set));
}

/** Tasks that want a slot: those pending, and speculative copies. */
export function tasksWanted(run: ScheduledRun): number {
  const index = SetIndex.of(run);
  const begun = [...index.begun].filter((set) => !isZombie(set));
  return begun.reduce((sum, set) => sum + set.pendingCount + set.speculatable.size, index.tasksInLine);
}

type TaskFact = Extract<SchedulerFact, { type: `Task${string}` | "LocalityChanged" | "PartitionCompleted" }>;

/** The part of `schedulerMachine` that changes a run's TaskSetManagers. */
export function applyTaskFact(state: SchedulerState, run: ScheduledRun, fact: TaskFact, at: number): void {
  const set = ({ taskSetId }: { taskSetId: string }): TaskSetManager => known(run.taskSets.get(taskSetId));
  const index = SetIndex.of(run);
  if ("taskSetId" in fact && fact.type !== "LocalityChanged") index.begin(set(fact));

  switch (fact.type) {
    case "TaskSetAdded":
      index.add(addTaskSet(state, run, fact.taskSet, at));
      break;
    case "TaskSetEnded":
      set(fact).ending = fact.ending;
      set(fact).successes = [];
      if (fact.ending.type === "Succeeded") tallySucceededSet(run, set(fact), at);
      break;
    case "TaskSetRemoved":
      index.remove(set(fact));
      run.taskSets.delete(fact.taskSetId);
      break;
    case "TaskSetStuck":
      set(fact).stuckSince = fact.since;
      break;
    case "LocalityChanged":
      set(fact).locality = { levels: fact.levels, level: fact.level, since: fact.since };
      break;
    case "PartitionCompleted":
      markDone(set(fact), fact.index);
      break;
    case "TaskSpeculatable":
      known(set(fact).tasks[fact.index]).speculated = true;
      set(fact).speculatable.add(fact.index);
      break;
    case "TaskLaunched":
      launch(state, run, set(fact), fact, at);
      break;
    case "TaskStarted":
      known(run.attempts.get(fact.taskId)).startedAt = fact.startedAt;
      break;
    case "TaskStopRequested":
      known(run.attempts.get(fact.taskId)).stop = fact.stop;
      break;
    case "TaskEnded":
      end(state, run, fact, at);
      break;
    default:
      fact satisfies never;
  }
}

function addTaskSet(state: SchedulerState, run: ScheduledRun, taskSet: TaskSet, at: number): TaskSetManager {
  const set: TaskSetManager = {
    ...taskSet,
    ending: undefined,
    tasks: taskSet.partitions.map(
      (): TaskState => ({ running: [], attempts: 0, failures: 0, returns: 0, done: false }),
    ),
    pending: {
      forExecutor: new Map(),
      forHost: new Map(),
      forRack: new Map(),
      noPrefs: [],
      all: [],
      hasNoPrefs: false,
    },
    pendingCount: taskSet.partitions.length,
    runningCount: 0,
    doneCount: 0,
    speculatable: new Set(),
    successes: [],
    durations: [],
    totalDuration: 0,
    resultBytes: 0,
    // The first offer works out the real levels.
    locality: { levels: ["ANY"], level: "ANY", since: at },
    failuresOn: new Map(),
    stuckSince: undefined,
  };
  for (let index = set.tasks.length - 1; index >= 0; index--) addPendingTask(state, run, set, index);
  run.taskSets.set(set.id, set);
  if (run.tasksLaunched === 0) run.starvingSince ??= at;
  return set;
}

function launch(
  state: SchedulerState,
  run: ScheduledRun,
  set: TaskSetManager,
  { taskId, taskSetId, index, partition, attempt, executorId }: Extract<TaskFact, { type: "TaskLaunched" }>,
  at: number,
): void {
  const task = known(set.tasks[index]);
  const executor = known(state.executors.get(executorId));
  if (isPending(task)) set.pendingCount--;
  task.running.push(taskId);
  task.attempts = attempt + 1;
  set.runningCount++;
  set.speculatable.delete(index);
  executor.taskIds.add(taskId);
  run.tasksLaunched = taskId + 1;
  run.starvingSince = undefined;
  const { host } = known(executor.info);
  const announce = task.suspect === true;
  run.attempts.set(taskId, {
    taskId,
    taskSetId,
    index,
    partition,
    attempt,
    executorId,
    host,
    launchedAt: at,
    announce,
  });
}

function end(
  state: SchedulerState,
  run: ScheduledRun,
  fact: Extract<TaskFact, { type: "TaskEnded" }>,
  at: number,
): void {
  const attempt = known(run.attempts.get(fact.taskId));
  const { index, partition, executorId, host } = attempt;
  const set = known(run.taskSets.get(attempt.taskSetId));
  const task = known(set.tasks[index]);
  const executor = known(state.executors.get(executorId));
  run.attempts.delete(fact.taskId);
  executor.taskIds.delete(fact.taskId);
  executor.idleSince = at;
  set.runningCount--;
  // The mark was for this attempt. The next may straggle too, and has had no copy.
  if (set.speculatable.delete(index)) task.speculated = false;

  if (fact.reason.type === "Success") {
    markDone(set, index);
    const { startedAt, finishedAt } = known(fact.ran);
    set.durations.push(finishedAt - startedAt);
    set.totalDuration += finishedAt - startedAt;
    set.resultBytes += fact.metrics?.resultBytes ?? 0;
    if (!isZombie(set)) set.successes.push({ ...known(fact.output), partition, executorId, host });
    if (fact.output?.cached?.length) executor.holdsCache = true;
  } else if (fact.reason.type === "TaskReturned") {
    task.returns++;
    // The speculative copy never started, so the slow task may have another.
    if (task.speculated) task.speculated = false;
    // It never ran, so its number is free again.
    if (task.attempts === attempt.attempt + 1) task.attempts--;
  } else {
    task.hosts = [...(task.hosts ?? []), host];
    if (fact.reason.type === "TaskTimedOut") task.timedOutAt ??= at;
    if (fact.reason.type === "ExecutorLostFailure") task.suspect = true;
  }
  if (fact.counted) {
    task.failures++;
    set.lastFailure = { reason: fact.reason, attempt };
    tallyFailure(run, set, attempt);
  }

  task.running = task.running.filter((taskId) => taskId !== fact.taskId);
  if (isPending(task)) {
    set.pendingCount++;
    addPendingTask(state, run, set, index);
  }
}

function markDone(set: TaskSetManager, index: number): void {
  const task = known(set.tasks[index]);
  if (isPending(task)) set.pendingCount--;
  task.done = true;
  set.doneCount++;
  set.speculatable.delete(index);
}

function isPending(task: TaskState): boolean {
  return statusOfTask(task) === "pending";
}

export function locationsOf(set: TaskSetManager, index: number): TaskLocation[] {
  return set.locations?.[index]?.map(parseTaskLocation) ?? [];
}

/** Puts a task on top of every list that it belongs in. */
function addPendingTask(state: SchedulerState, run: ScheduledRun, set: TaskSetManager, index: number): void {
  const { pending } = set;
  const locations = locationsOf(set, index);
  for (const location of locations) {
    if (location.type === "executorCache") listFor(pending.forExecutor, location.executorId).push(index);
    if (location.type === "hdfsCache") {
      for (const executor of executorsOf(state, run)) {
        if (executor.info?.host === location.host) listFor(pending.forExecutor, executor.id).push(index);
      }
    }
    listFor(pending.forHost, location.host).push(index);
    const rack = run.rackOfHost.get(location.host);
    if (rack !== undefined) listFor(pending.forRack, rack).push(index);
  }
  if (locations.length === 0) {
    pending.noPrefs.push(index);
    pending.hasNoPrefs = true;
  }
  pending.all.push(index);
}

/** A host's rack is known only once an executor there has registered, which may be after its tasks arrived. */
export function addHostToRack(set: TaskSetManager, host: string, rack: string): void {
  const onHost = set.pending.forHost.get(host);
  if (!onHost) return;
  const onRack = [...listFor(set.pending.forRack, rack), ...onHost];
  set.pending.forRack.set(
    rack,
    onRack.sort((a, b) => b - a),
  );
}

/** The topmost pending task that `accepts` takes. Dropping stale entries changes nothing that a decision can see. */
export function findPending(
  set: TaskSetManager,
  list: number[] | undefined,
  accepts: (index: number) => boolean = () => true,
): number | undefined {
  const waits = (index: number): boolean => isPending(known(set.tasks[index]));
  while (list?.length && !waits(known(list.at(-1)))) list.pop();
  return list?.findLast((index) => waits(index) && accepts(index));
}

function listFor(lists: Map<string, number[]>, key: string): number[] {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  return list;
}
