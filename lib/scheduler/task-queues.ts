import { known } from "../journal/known.ts";
import { activeSets, type OfferRound, type ScheduledRun, slotsOn, type TaskSetManager } from "./cluster-state.ts";
import { canRunOn, launchTask } from "./dequeue-task.ts";
import { isExcludedForSet } from "./exclusion.ts";
import { findPending } from "./pending-tasks.ts";
import { nextTaskSet } from "./pools.ts";
import { freeSlots, type WorkerOffer } from "./resource-offers.ts";
import { stopAttempt } from "./task-sets.ts";

/** Keeps an assignment small. */
const MAX_TASKS_PER_EXECUTOR = 512;
/** A task that keeps being taken back waits for a free core instead. */
const MAX_RETURNS = 3;

/** Queues short tasks behind running ones, so that a core does not stand idle for a trip to the matcher after each. */
export function fillQueues(round: OfferRound, run: ScheduledRun, offers: readonly WorkerOffer[]): void {
  const sets = activeSets(run);
  for (let open = offers; open.length > 0; ) {
    open = open.filter((offer) => {
      // Only the set whose turn it is may queue, or its successors would never leave it a free core.
      const set = nextTaskSet(
        run,
        sets.filter((each) => each.pendingCount > 0),
      );
      if (!set || offer.taskIds.size >= queueLimit(run, set, offer) || isExcludedForSet(run, set, offer)) return false;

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

/** `task.queueTime` of work at the set's measured pace, but no more than an even share of what is left. */
function queueLimit(run: ScheduledRun, set: TaskSetManager, offer: WorkerOffer): number {
  if (set.durations.length === 0) return 0;
  const meanDuration = Math.max(1, set.totalDuration / set.durations.length);
  const byTime = slotsOn(run, offer.info.cores) * (1 + Math.round(run.conf["task.queueTime"] / meanDuration));
  const evenShare = Math.ceil((set.pendingCount + set.runningCount) / run.executorIds.size);
  return Math.min(byTime, evenShare, MAX_TASKS_PER_EXECUTOR);
}

/** When cores stand idle while tasks are queued elsewhere, asks for the longest queues' tails back. */
export function recallQueued(round: OfferRound, run: ScheduledRun, offers: readonly WorkerOffer[]): void {
  if (!offers.some((offer) => freeSlots(run, offer) > 0)) return;
  const totalSlots = offers.reduce((sum, offer) => sum + slotsOn(run, offer.info.cores), 0);
  const tasksPerSlot = Math.max(1, Math.floor(run.attempts.size / totalSlots));

  for (const offer of offers) {
    for (const taskId of [...offer.taskIds].slice(tasksPerSlot * slotsOn(run, offer.info.cores))) {
      const attempt = known(run.attempts.get(taskId));
      const isPreferred = known(run.taskSets.get(attempt.taskSetId)).locations?.[attempt.index]?.length;
      if (isPreferred && round.at - attempt.launchedAt < run.conf["locality.wait"]) continue;
      stopAttempt(round, run, attempt, "recall", "another executor is idle");
    }
  }
}
