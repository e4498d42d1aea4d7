import { DEFAULT_CONF } from "../../core/conf/parse-conf.ts";
import type { Capacity } from "../../core/ports.ts";
import { forRun } from "./blame.ts";
import { isExcludedForRun } from "./exclusion.ts";
import { launchedCount, removeExecutor, requestExecutors, runOf, unbindExecutor } from "./executors.ts";
import {
  activeRuns,
  type ExecutorState,
  executorsOf,
  isLive,
  type LiveExecutor,
  type ScheduledRun,
  type SchedulerRound,
  slotsOn,
} from "./scheduler-state.ts";
import { setsInPlay, tasksWanted } from "./task-set-state.ts";

/**
 * A thousand executors that start in the same second would keep sending heartbeats and reports in step, and flood the
 * table.
 */
const MAX_STARTING = 250;
/**
 * Scarce executors go to the runs that have used least. Use is counted in slices this large, so that executors do not
 * change runs, and lose their caches, every round.
 */
const SLICE_GB_SECONDS = 120;

interface Claim {
  readonly run: ScheduledRun;
  readonly wanted: number;
  share: number;
}

/**
 * Divides the executors fairly between runs, and starts more for the backlog.
 * Returns the busy executors that are to get no new tasks, because another run is waiting for them.
 */
export function allocateExecutors(round: SchedulerRound, capacity: Capacity): Set<string> {
  const { state } = round;
  const workers = state.executors.size - launchedCount(state);
  let room = Math.max(0, capacity.maxExecutors - launchedCount(state));
  const claims = fairShares(round, capacity, capacity.maxExecutors + workers);
  const lacking = (claim: Claim): number => Math.max(0, claim.share - claim.run.executorIds.size);
  const unbound = (): ExecutorState[] =>
    [...state.executors.values()].filter((each) => each.runId === undefined && !each.draining);

  const withheld = new Set<string>();
  let shortage = claims.reduce((sum, claim) => sum + lacking(claim), 0) - room - unbound().length;
  for (const { run, share } of claims) {
    const count = Math.min(shortage, run.executorIds.size - share);
    if (count <= 0) continue;
    const leastBusy = executorsOf(state, run)
      .filter(isLive)
      .sort((a, b) => a.taskIds.size - b.taskIds.size);
    for (const executor of leastBusy.slice(0, count)) {
      if (executor.taskIds.size === 0) unbindExecutor(round, run, executor);
      else withheld.add(executor.id);
      shortage--;
    }
  }

  room = Math.min(room, MAX_STARTING - [...state.executors.values()].filter((each) => !isLive(each)).length);
  for (const claim of claims.filter(lacking)) {
    forRun(claim.run.id, () => {
      const { run } = claim;
      let tasks = backlog(round, run, capacity);
      const isPreferred = ({ info }: LiveExecutor): number =>
        Number(setsInPlay(run).some((set) => set.pending.forHost.has(info.host)));
      const spare = unbound().filter(isLive);
      for (const { id, info } of spare.sort((a, b) => isPreferred(b) - isPreferred(a))) {
        if (tasks <= 0 || lacking(claim) === 0 || slotsOn(run, info.cores) === 0) continue;
        round.record({ type: "ExecutorBound", runId: run.id, executorId: id, info });
        tasks -= slotsOn(run, info.cores);
      }
      const slots = slotsOn(run, capacity.executorCores);
      const count = slots === 0 ? 0 : Math.max(0, Math.min(lacking(claim), Math.ceil(tasks / slots), room));
      requestExecutors(round, run, count);
      room -= count;
    });
  }
  return withheld;
}

/** Max-min fairness: each run gets what it wants, up to an equal part of what the more modest runs leave. */
function fairShares(round: SchedulerRound, capacity: Capacity, total: number): Claim[] {
  const slicesUsed = (run: ScheduledRun): number => Math.floor(run.usage.executorGbSeconds / SLICE_GB_SECONDS);
  const claims = activeRuns(round.state)
    .sort((a, b) => slicesUsed(a) - slicesUsed(b))
    .map((run): Claim => {
      const more = Math.ceil(
        forRun(run.id, () => backlog(round, run, capacity)) / Math.max(1, slotsOn(run, capacity.executorCores)),
      );
      const needed = Math.max(run.executorIds.size + more, Math.min(1, run.taskSets.size));
      return { run, wanted: Math.min(needed, run.conf["dynamicAllocation.maxExecutors"] ?? Infinity), share: 0 };
    });
  for (let left = total, open = claims; left > 0 && open.length > 0; ) {
    open = open.filter((claim) => claim.share < claim.wanted).slice(0, left);
    for (const claim of open) claim.share++;
    left -= open.length;
  }
  return claims;
}

/** Tasks beyond the slots that the run has or is about to get. Negative when it has slots to spare. */
function backlog(round: SchedulerRound, run: ScheduledRun, capacity: Capacity): number {
  let tasks = tasksWanted(run);
  for (const executor of executorsOf(round.state, run)) {
    const unusable = executor.draining || (isLive(executor) && isExcludedForRun(run, executor, round.at));
    if (!unusable) tasks += executor.taskIds.size - slotsOn(run, executor.info?.cores ?? capacity.executorCores);
  }
  return tasks;
}

/**
 * Idle seconds cost money. With no run left they go at once, because nothing would wake the scheduler to check again.
 */
export function retireIdleExecutors(round: SchedulerRound): void {
  for (const executor of [...round.state.executors.values()]) {
    if (executor.taskIds.size > 0 || executor.info?.standalone) continue;
    const conf = runOf(round.state, executor)?.conf ?? DEFAULT_CONF;
    const timeout = conf[`dynamicAllocation.${executor.holdsCache ? "cachedExecutor" : "executor"}IdleTimeout`];
    const idleTooLong = executor.info && round.at - executor.idleSince >= timeout;
    if (idleTooLong || round.state.runs.size === 0) removeExecutor(round, executor, "idle");
  }
}
