import { known } from "../../core/known.ts";
import { stretchFor } from "../../core/protocol/pace.ts";
import { isExcludedForSet } from "./exclusion.ts";
import { paceOf } from "./overload.ts";
import { nextTaskSet } from "./pools.ts";
import { freeSlots, type WorkerOffer } from "./resource-offers.ts";
import { executorsOf, isLive, type ScheduledRun, type SchedulerRound, slotsOn } from "./scheduler-state.ts";
import { canRunOn, launchTask, stopAttempt } from "./task-set-manager.ts";
import { findPending, setsInPlay, type TaskSetManager } from "./task-set-state.ts";

/** Keeps an assignment small. */
const MAX_TASKS_PER_EXECUTOR = 512;
/** A task that keeps being taken back waits for a free core instead. */
const MAX_RETURNS = 3;
/** A task that has waited this many times `task.queueTime` is in a queue whose pace was estimated wrongly. */
const OVERDUE_FACTOR = 3;

/** Queues short tasks behind running ones, so that a core does not stand idle for a trip to the scheduler after each. */
export function fillQueues(round: SchedulerRound, run: ScheduledRun, offers: readonly WorkerOffer[]): void {
  const sets = setsInPlay(run);
  for (let open = offers; open.length > 0; ) {
    open = open.filter((offer) => {
      // Only the set that is next in line may queue tasks. Otherwise later sets would never leave it a free core.
      const set = nextToQueue(run, sets);
      if (!set || offer.taskIds.size >= queueLimit(round, run, set, offer) || isExcludedForSet(run, set, offer))
        return false;

      const fits = (index: number): boolean =>
        known(set.tasks[index]).returns < MAX_RETURNS && canRunOn(run, set, index, offer);
      const index =
        findPending(set, set.pending.forExecutor.get(offer.id), fits) ?? findPending(set, set.pending.noPrefs, fits);
      if (index === undefined) return false;
      launchTask(round, run, set, offer, { index, locality: "PROCESS_LOCAL", speculative: false });
      return true;
    });
  }
}

function nextToQueue(run: ScheduledRun, sets: readonly TaskSetManager[]): TaskSetManager | undefined {
  const waiting = sets.filter((set) => set.pendingCount > 0);
  return nextTaskSet(run, waiting);
}

function queueTime({ state }: SchedulerRound, run: ScheduledRun): number {
  return run.conf["task.queueTime"] * stretchFor(paceOf(state));
}

/** `task.queueTime` of work at the set's measured pace, but no more than an even share of what is left. */
function queueLimit(round: SchedulerRound, run: ScheduledRun, set: TaskSetManager, offer: WorkerOffer): number {
  if (set.durations.length === 0) return 0;
  const meanDuration = Math.max(1, set.totalDuration / set.durations.length);
  const byTime = slotsOn(run, offer.info.cores) * (1 + Math.round(queueTime(round, run) / meanDuration));
  const evenShare = Math.ceil((set.pendingCount + set.runningCount) / run.executorIds.size);
  return Math.min(byTime, evenShare, MAX_TASKS_PER_EXECUTOR);
}

/**
 * A queue is sized by an estimate of its tasks' pace, and may turn out to hold hours of work. So it is emptied when its
 * executor may no longer run these tasks, or when they are overdue and another set is ahead of theirs.
 */
export function recallMisplaced(round: SchedulerRound, run: ScheduledRun, offers: readonly WorkerOffer[]): void {
  const offered = new Set(offers);
  const next = nextToQueue(run, setsInPlay(run));
  const displaced = new Map<TaskSetManager, boolean>();
  const isDisplaced = (set: TaskSetManager): boolean => {
    if (!displaced.has(set)) displaced.set(set, next !== undefined && nextTaskSet(run, [set, next]) !== set);
    return known(displaced.get(set));
  };
  for (const executor of executorsOf(round.state, run).filter(isLive)) {
    // A draining executor hands its queue back unasked.
    if (executor.draining || freeSlots(run, executor) >= 0) continue;
    for (const taskId of [...executor.taskIds].slice(slotsOn(run, executor.info.cores))) {
      const attempt = known(run.attempts.get(taskId));
      const set = known(run.taskSets.get(attempt.taskSetId));
      const isOverdue = round.at - attempt.launchedAt > OVERDUE_FACTOR * queueTime(round, run);
      if (!offered.has(executor) || isExcludedForSet(run, set, executor)) {
        stopAttempt(round, run, attempt, "recall", "its executor is excluded, or needed by another run");
      } else if (isOverdue && isDisplaced(set)) {
        stopAttempt(round, run, attempt, "recall", "another stage is ahead of it");
      }
    }
  }
}

/** When cores stand idle while tasks are queued elsewhere, asks for their share back from the longest queues' tails. */
export function recallForIdleCores(round: SchedulerRound, run: ScheduledRun, offers: readonly WorkerOffer[]): void {
  const idleSlots = offers.reduce((sum, offer) => sum + Math.max(0, freeSlots(run, offer)), 0);
  if (idleSlots === 0) return;
  const totalSlots = offers.reduce((sum, offer) => sum + slotsOn(run, offer.info.cores), 0);
  const tasksPerSlot = Math.max(1, Math.floor(run.attempts.size / totalSlots));

  const spare = offers.flatMap((offer) =>
    [...offer.taskIds]
      .slice(tasksPerSlot * slotsOn(run, offer.info.cores))
      .map((taskId, depth) => ({ attempt: known(run.attempts.get(taskId)), depth })),
  );
  const onTheirWay = spare.filter(({ attempt }) => attempt.stop === "recall").length;
  const movable = spare.filter(({ attempt }) => {
    const isPreferred = known(run.taskSets.get(attempt.taskSetId)).locations?.[attempt.index]?.length;
    const isHeld = isPreferred && round.at - attempt.launchedAt < run.conf["locality.wait"];
    return !isHeld && !attempt.stop && attempt.startedAt === undefined;
  });
  const wanted = Math.max(0, idleSlots * tasksPerSlot - onTheirWay);
  for (const { attempt } of movable.sort((a, b) => b.depth - a.depth).slice(0, wanted)) {
    stopAttempt(round, run, attempt, "recall", "another executor is idle");
  }
}
