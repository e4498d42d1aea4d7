import { DEFAULT_CONF } from "../../core/conf/parse-conf.ts";
import type { Heartbeat } from "../../core/protocol/letters.ts";
import type { LossCause } from "../../core/protocol/tasks.ts";
import { billExecutors } from "./billing.ts";
import { removeExecutor, runOf } from "./executors.ts";
import { isOverloaded } from "./overload.ts";
import {
  activeRuns,
  type ExecutorState,
  executorsOf,
  type SchedulerRound,
  type SchedulerState,
} from "./scheduler-state.ts";

/** The timer's period, which is as short as an SQS delay can be. */
export const TICK_MS = 1000;
/** Time for a last report to arrive, and for clocks to differ. */
const PAST_DEADLINE_MS = 5000;
/** Beats and first letters are late too when the table is overloaded, and to replace their executors would add to its load. */
const OVERLOAD_PATIENCE = 4;
const NEARLY_FULL = 0.8;

function patienceOf(round: SchedulerRound): number {
  return isOverloaded(round) ? OVERLOAD_PATIENCE : 1;
}

function watchInterval(state: SchedulerState): number {
  const intervals = activeRuns(state).map((run) => run.conf["executor.heartbeatInterval"]);
  return intervals.length > 0 ? Math.min(...intervals) : DEFAULT_CONF["executor.heartbeatInterval"];
}

export function watchLateMs(state: SchedulerState, now: number): number {
  return now - state.watchedAt - watchInterval(state);
}

export function isWatchDue(state: SchedulerState, now: number): boolean {
  return state.runs.size > 0 && watchLateMs(state, now) >= 0;
}

/** Silence counts only while the scheduler is watching: after an outage of its own, every executor would look lost. */
export function watchHeartbeats(round: SchedulerRound, heartbeats: readonly Heartbeat[]): void {
  const { state } = round;
  for (const run of state.runs.values()) billExecutors(round, run, executorsOf(state, run));
  const watchedMs = Math.min(round.at - state.watchedAt, watchInterval(state) + TICK_MS);
  round.record({ type: "WatchEnded", creditMs: watchedMs / patienceOf(round) });

  const byRun = new Map<string | undefined, Heartbeat[]>();
  for (const heartbeat of heartbeats) {
    const executor = state.executors.get(heartbeat.executorId);
    if (!executor?.info || executor.beat === heartbeat.beat) continue;
    const seen = byRun.get(executor.runId) ?? [];
    seen.push(heartbeat);
    byRun.set(executor.runId, seen);
  }
  for (const [runId, seen] of byRun) round.record({ type: "HeartbeatsSeen", runId, heartbeats: seen });

  for (const executor of [...state.executors.values()]) {
    const cause = lossCause(round, executor);
    if (cause) removeExecutor(round, executor, cause);
  }
}

/** Lambda does not say why a function died, so the cause is read from its deadline and its last heartbeat. */
function lossCause(round: SchedulerRound, executor: ExecutorState): LossCause | undefined {
  const { state, at: now } = round;
  const conf = runOf(state, executor)?.conf ?? DEFAULT_CONF;
  const { info, silentMs } = executor;
  const launchMs = conf["executor.launchTimeout"] * patienceOf(round);
  if (!info) return now - executor.requestedAt > launchMs ? "neverStarted" : undefined;
  if (silentMs <= conf["network.timeout"] && now <= info.deadline + PAST_DEADLINE_MS) return undefined;
  if (executor.rssMb >= NEARLY_FULL * info.memoryMb) return "memory";
  return now >= info.deadline ? "timeout" : "crash";
}
