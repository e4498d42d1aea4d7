import type { Capacity } from "../../core/ports.ts";
import { launchedCount, removeExecutor } from "./executors.ts";
import { isOverloaded } from "./overload.ts";
import type { SchedulerLetter } from "./read-letters.ts";
import { activeRuns, isLive, type SchedulerRound } from "./scheduler-state.ts";

// The account's concurrency is shared with functions that Flintwork cannot see. When they and the executors fill it,
// the scheduler cannot run, and idle executors leave to make room. Starting as many again would block it again, so the
// limit is lowered for a while.

/** One place for the scheduler and one for a driver. */
const KEPT_FREE = 2;
/** The limit doubles this often, since only trying shows that there is room again. */
const DOUBLE_EVERY_MS = 60_000;
const FORGET_AFTER_MS = 5 * 60_000;
/**
 * An executor waits longer than this before it leaves. So a second report within this time is about the same shortage.
 */
const SAME_CROWD_MS = 7000;

const WARNING =
  "The scheduler could not run for some seconds. Most likely, other functions or busy drivers used up the " +
  "account's Lambda concurrency. Fewer executors are used for a few minutes. " +
  "Raise the quota, or lower maxExecutors.";

/** Comes after the letters have been read. Lowers the limit if any is from an executor that left to make room. */
export function noteCrowding(round: SchedulerRound, letters: readonly SchedulerLetter[], capacity: Capacity): void {
  const { state } = round;
  const left = letters.filter(({ news }) => news?.some((each) => each.type === "Leave" && each.toMakeRoom)).length;
  // A scheduler that the table holds up looks just as silent.
  if (left === 0 || isOverloaded(round) || round.at - (state.crowding?.at ?? -Infinity) < SAME_CROWD_MS) return;
  const launched = [...state.executors.values()].filter(({ info }) => !info?.standalone);
  const fitted = Math.min(left + launched.filter(isLive).length, roomFor(round, capacity).maxExecutors);
  const maxExecutors = Math.max(1, fitted - KEPT_FREE);
  if (!state.crowding || round.at - state.crowding.at >= FORGET_AFTER_MS) {
    for (const { id } of activeRuns(state))
      round.record({ type: "Warned", runId: id, topic: "concurrency", message: WARNING });
  }
  round.record({ type: "AccountCrowded", maxExecutors });
  // Dismiss surplus launches. Lambda keeps retrying a throttled launch, and each would take the concurrency that was
  // just freed.
  const surplus = Math.max(0, launchedCount(state) - maxExecutors);
  const starting = launched.filter((executor) => !isLive(executor)).reverse();
  for (const executor of starting.slice(0, surplus)) removeExecutor(round, executor, "idle");
}

/** The capacity, less what the account has lately had no room for. */
export function roomFor({ state: { crowding }, at }: SchedulerRound, capacity: Capacity): Capacity {
  if (!crowding || at - crowding.at >= FORGET_AFTER_MS) return capacity;
  const limit = crowding.maxExecutors * 2 ** Math.floor(Math.max(0, at - crowding.at) / DOUBLE_EVERY_MS);
  return { ...capacity, maxExecutors: Math.min(capacity.maxExecutors, limit) };
}
