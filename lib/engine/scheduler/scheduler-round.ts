import type { Capacity } from "../../core/ports.ts";
import type { Heartbeat } from "../../core/protocol/letters.ts";
import type { Usage } from "../../core/protocol/usage.ts";
import { allocateExecutors, retireIdleExecutors } from "./allocation.ts";
import { sendAssignments } from "./assignments.ts";
import { billOverhead } from "./billing.ts";
import { forRun } from "./blame.ts";
import { noteCrowding, roomFor } from "./crowding.ts";
import { isExcludedForRun } from "./exclusion.ts";
import { TICK_MS, watchHeartbeats, watchLateMs } from "./liveness.ts";
import { noteOverload, type Strain, shedExecutors, warnOfQuota, withinReach } from "./overload.ts";
import { forgetSenders, readLetters, type SchedulerLetter } from "./read-letters.ts";
import { resourceOffers } from "./resource-offers.ts";
import { advanceRuns } from "./run-lifecycle.ts";
import { activeRuns, executorsOf, isLive, type ScheduledRun, type SchedulerRound } from "./scheduler-state.ts";
import { fillQueues, recallForIdleCores, recallMisplaced } from "./task-queues.ts";
import { checkSpeculatableTasks } from "./task-set-manager.ts";
import { checkUnschedulable } from "./unschedulable.ts";

// The scheduler: Spark's TaskSchedulerImpl, one for all the runs of a deployment. It admits runs, starts executors and
// shares them between runs, gives their cores to tasks, and tells each driver how its task sets ended. It knows nothing
// of RDDs, or of how stages depend on each other.
//
// On each failure:
// - A task fails: it is retried, and at `task.maxFailures` its set is aborted (task-set-manager.ts).
// - A task cannot fetch its input: its set becomes a zombie, and the driver decides what to run again.
// - An executor goes silent, or never starts: it is removed, and its tasks are pending again (liveness.ts).
// - No executor may take a task: a new one is started, or after a wait the set is aborted (unschedulable.ts).
// - Other functions leave the account no room: idle executors leave, and fewer are started (crowding.ts).
// - The table throttles, or rounds grow long: the newest executors are let go (overload.ts).
// - A driver dies, or its run passes a limit: it is woken again, or the run is failed (run-lifecycle.ts).
// - The scheduler dies, or its I/O fails: a spare timer wakes the next, and the journal has all that was decided.
// - A decision throws: nothing is committed, the run concerned fails, and the others go on (containment.ts).

/**
 * The timer message is lost if the scheduler dies. So a spare is sent regularly, delayed long enough to outlast the
 * next spare and a lease.
 */
const SPARE_TIMER = { everyMs: 5000, delaySeconds: 10 };

export interface SchedulerInputs {
  readonly letters: readonly SchedulerLetter[];
  /** Present when a watch was due. */
  readonly heartbeats?: readonly Heartbeat[];
  readonly capacity: Capacity;
  /** Present with them. */
  readonly strain?: Strain;
  /** The due time on the timer message that woke the scheduler, if one did. */
  readonly timerDueAt?: number;
  /** What the scheduler has used that no run has been charged for. */
  readonly overhead?: Usage;
}

/** Everything that the scheduler decides, in order. */
export function schedulerRound(
  round: SchedulerRound,
  { letters, heartbeats, strain, capacity, timerDueAt, overhead }: SchedulerInputs,
): void {
  readLetters(round, letters);
  if (strain) noteOverload(round, strain, watchLateMs(round.state, round.at));
  noteCrowding(round, letters, capacity);
  if (overhead) billOverhead(round, overhead);
  if (heartbeats) {
    watchHeartbeats(round, heartbeats);
    forgetSenders(round);
    warnOfQuota(round, capacity);
  }
  advanceRuns(round, capacity.maxActiveRuns);

  const runs = activeRuns(round.state);
  for (const run of runs) forRun(run.id, () => checkSpeculatableTasks(round, run, capacity.executorCores));
  const room = withinReach(round, roomFor(round, capacity));
  const withheld = new Set([...shedExecutors(round), ...allocateExecutors(round, room)]);
  for (const run of runs) forRun(run.id, () => scheduleTasks(round, run, withheld, room));
  retireIdleExecutors(round);

  sendAssignments(round, capacity);
  keepTimerArmed(round, timerDueAt);
}

function scheduleTasks(
  round: SchedulerRound,
  run: ScheduledRun,
  withheld: ReadonlySet<string>,
  capacity: Capacity,
): void {
  const offers = executorsOf(round.state, run)
    .filter(isLive)
    .filter(
      (executor) => !executor.draining && !withheld.has(executor.id) && !isExcludedForRun(run, executor, round.at),
    );
  resourceOffers(round, run, offers);
  recallMisplaced(round, run, offers);
  recallForIdleCores(round, run, offers);
  fillQueues(round, run, offers);
  checkUnschedulable(round, run, capacity);
}

/** One timer is armed while there are runs. Any round that finds it overdue arms the next, so a late one does no harm. */
function keepTimerArmed(round: SchedulerRound, firedDueAt: number | undefined): void {
  const { runs, timerDueAt } = round.state;
  if (runs.size === 0) {
    if (timerDueAt !== undefined) round.record({ type: "TimerSet", dueAt: undefined });
  } else if (timerDueAt === undefined || timerDueAt <= Math.max(round.at, firedDueAt ?? 0)) {
    const dueAt = round.at + TICK_MS;
    round.record({ type: "TimerSet", dueAt });
    round.send({ type: "ArmTimer", dueAt });
    const { everyMs, delaySeconds } = SPARE_TIMER;
    const isSpareDue = Math.floor(dueAt / everyMs) !== Math.floor((timerDueAt ?? -Infinity) / everyMs);
    if (isSpareDue) round.send({ type: "ArmSpareTimer", delaySeconds });
  }
}
