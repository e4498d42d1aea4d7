import { known } from "../journal/known.ts";
import type { PoolSpec, SchedulingMode } from "../protocol/runs.ts";
import type { ScheduledRun, TaskSetManager } from "./cluster-state.ts";

export const DEFAULT_POOL = "default";

/** A pool or a task set, as FAIR sees it. */
interface Schedulable {
  readonly name: string;
  readonly weight: number;
  readonly minShare: number;
  readonly running: number;
}

export function newPool(name: string, mode: SchedulingMode = "FIFO"): PoolSpec {
  return { name, mode, weight: 1, minShare: 0 };
}

/** Without a pool file the default pool is FAIR inside, or FAIR mode would change nothing. */
export function initialPools(fromFile: readonly PoolSpec[] | undefined): Map<string, PoolSpec> {
  const pools = [newPool(DEFAULT_POOL, fromFile ? "FIFO" : "FAIR"), ...(fromFile ?? [])];
  return new Map(pools.map((pool) => [pool.name, pool]));
}

/** Which of `candidates` gets the next free core. */
export function nextTaskSet(run: ScheduledRun, candidates: readonly TaskSetManager[]): TaskSetManager | undefined {
  if (run.conf["scheduler.mode"] === "FIFO") return candidates.toSorted(fifoOrder)[0];

  const pools = [...new Set(candidates.map(poolOf))].map((name) => ({
    ...known(run.pools.get(name)),
    running: [...run.taskSets.values()].reduce((sum, set) => sum + (poolOf(set) === name ? set.runningCount : 0), 0),
  }));
  const [pool] = pools.sort(fairOrder);
  const members = candidates.filter((set) => poolOf(set) === pool?.name);
  return members.sort(pool?.mode === "FAIR" ? (a, b) => fairOrder(schedulable(a), schedulable(b)) : fifoOrder)[0];
}

function poolOf(set: TaskSetManager): string {
  return set.pool ?? DEFAULT_POOL;
}

function schedulable(set: TaskSetManager): Schedulable {
  return { name: `TaskSet_${set.id}`, weight: 1, minShare: 0, running: set.runningCount };
}

function fifoOrder(a: TaskSetManager, b: TaskSetManager): number {
  return a.jobId - b.jobId || a.stageId - b.stageId;
}

function fairOrder(a: Schedulable, b: Schedulable): number {
  const needy = ({ running, minShare }: Schedulable): boolean => running < minShare;
  if (needy(a) !== needy(b)) return needy(a) ? -1 : 1;
  const ratio = (each: Schedulable): number => each.running / (needy(each) ? each.minShare : each.weight);
  return ratio(a) - ratio(b) || (a.name < b.name ? -1 : 1);
}
