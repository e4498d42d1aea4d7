import type { Capacity } from "../../core/ports.ts";
import type { Bottleneck } from "../../core/protocol/facts.ts";
import { LARGE_CLUSTER } from "../../core/protocol/pace.ts";
import { launchedCount, removeExecutor } from "./executors.ts";
import { activeRuns, type SchedulerRound, type SchedulerState, warnOnce } from "./scheduler-state.ts";
import { tasksWanted } from "./task-set-state.ts";

// Executors that the table or the scheduler cannot keep up with are billed, end no more tasks, and slow the others. So
// while either is overloaded the newest are let go, and afterwards their number grows slowly.

/** So few overload nothing: the cause is elsewhere, and passes. */
const FEWEST = 32;
/** A round this long lets executors' queues run dry. Throttles that do not slow it so much do no harm. */
const LONG_ROUND_MS = 2500;
const MANY_THROTTLES = 4;
/** One sign may be a burst, as at a stage's end. Another within this long is not. */
const LASTING_MS = 15_000;
/** After a sign no executor is started, and no further cut is made, for this long. */
const SETTLE_MS = 4000;
/** With a watch this late, one sign is enough. */
const STALLED_MS = 10_000;
const CUT_TO = { slowed: 0.75, stalled: 0.5 };
/** A cut counts as done this close to its limit, as its last few executors may be slow to hear of it. */
const NEARLY_CUT = 1.1;
const GROWTH = { factor: 1.1, everyMs: 15_000 };
const FORGET_AFTER_MS = 10 * 60_000;
/** A short run is not told of a quota that cost it next to nothing. */
const HELD_BACK_MS = 30_000;

const WARNINGS: Readonly<Record<Bottleneck, string>> = {
  table:
    "DynamoDB is throttling the stack's table, so fewer executors are used. Raise the table's warm throughput and the " +
    "account's quota for one table's throughput, or use fewer and longer tasks.",
  scheduler:
    "The scheduler cannot keep up with this many tasks, so fewer executors are used. Use fewer and longer tasks.",
};

/** What the scheduler's function has met since the last watch. */
export interface Strain {
  /** Requests that the table refused. */
  readonly throttles: number;
  readonly longestRoundMs: number;
}

/** Comes before a watch, which is `lateMs` overdue. */
export function noteOverload(round: SchedulerRound, { throttles, longestRoundMs }: Strain, lateMs: number): void {
  const { state, at } = round;
  const [launched, sinceMs] = [launchedCount(state), at - (state.overload?.at ?? -Infinity)];
  // The long rounds may have been another function's, and this one has only just got through.
  const isTable = throttles >= (lateMs >= STALLED_MS ? 1 : MANY_THROTTLES);
  const isSlow = Math.max(longestRoundMs, isTable ? lateMs : 0) >= LONG_ROUND_MS;
  if (!isSlow || launched <= FEWEST || sinceMs < SETTLE_MS) return;
  const bottleneck = isTable ? "table" : "scheduler";
  // The limit earns no growth from a time in which no round got through.
  const limit = limitOf({ state, at: state.watchedAt });
  const isStalled = isTable && lateMs >= STALLED_MS;
  // Executors with long tasks are slow to go, and cuts would pile up meanwhile.
  if (!isStalled && (!isOverloaded(round) || launched > limit * NEARLY_CUT)) {
    round.record({ type: "Overloaded", bottleneck, maxExecutors: limit });
    return;
  }
  const cut = Math.floor(launched * (isStalled ? CUT_TO.stalled : CUT_TO.slowed));
  const maxExecutors = Math.min(limit, Math.max(FEWEST, cut));
  round.record({ type: "Overloaded", bottleneck, maxExecutors });
  for (const run of activeRuns(state))
    if (run.taskSets.size > 0) warnOnce(round, run, bottleneck, WARNINGS[bottleneck]);
}

/** As of the latest watch. */
export function isOverloaded({ state: { overload, watchedAt } }: SchedulerRound): boolean {
  return overload !== undefined && watchedAt - overload.at <= LASTING_MS;
}

/** The size of cluster whose pace executors keep. One that has had to shrink keeps to the slowest. */
export function paceOf(state: SchedulerState): number {
  return Math.max(state.executors.size, limitOf({ state, at: state.watchedAt }) < Infinity ? LARGE_CLUSTER : 0);
}

/** The capacity, less the executors that could not be fed. */
export function withinReach(round: SchedulerRound, capacity: Capacity): Capacity {
  const isSettling = round.state.watchedAt - (round.state.overload?.at ?? -Infinity) < SETTLE_MS;
  const most = Math.min(limitOf(round), isSettling ? Math.max(FEWEST, launchedCount(round.state)) : Infinity);
  return most < capacity.maxExecutors ? { ...capacity, maxExecutors: most } : capacity;
}

/** Removes the idle ones among the executors past the limit. Returns the others, which are to get no new tasks. */
export function shedExecutors(round: SchedulerRound): string[] {
  const limit = limitOf(round);
  if (round.state.executors.size <= limit) return [];
  const surplus = [...round.state.executors.values()].filter(({ info }) => !info?.standalone).slice(limit);
  for (const executor of surplus) if (executor.taskIds.size === 0) removeExecutor(round, executor, "idle");
  return surplus.flatMap(({ id, taskIds }) => (taskIds.size > 0 ? id : []));
}

/** Tells the runs whose tasks are waiting, if it is the account's concurrency that keeps more executors from starting. */
export function warnOfQuota(round: SchedulerRound, { maxExecutors, bindingQuota }: Capacity): void {
  if (bindingQuota === undefined || launchedCount(round.state) < maxExecutors) return;
  const message =
    `The account's Lambda concurrency quota of ${bindingQuota} leaves room for ${maxExecutors} executors, and tasks ` +
    "are waiting for more. Raise that quota for the run to go faster.";
  for (const run of activeRuns(round.state)) {
    const isCapped = run.executorIds.size >= (run.conf["dynamicAllocation.maxExecutors"] ?? Infinity);
    if (!isCapped && round.at - run.phaseSince >= HELD_BACK_MS && tasksWanted(run) > 0)
      warnOnce(round, run, "quota", message);
  }
}

function limitOf({ state: { overload }, at }: Pick<SchedulerRound, "state" | "at">): number {
  if (!overload || at - overload.at >= FORGET_AFTER_MS) return Infinity;
  return Math.floor(
    overload.maxExecutors * GROWTH.factor ** Math.floor(Math.max(0, at - overload.at) / GROWTH.everyMs),
  );
}
