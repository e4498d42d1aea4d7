import type { PoolSpec, SchedulingMode } from "../../core/conf/settings.ts";
import { known } from "../../core/known.ts";
import type { ScheduledRun } from "./scheduler-state.ts";
import { DEFAULT_POOL, fifoOrder, poolOf, SetIndex } from "./set-index.ts";
import type { TaskSetManager } from "./task-set-state.ts";

/** A pool, as FAIR sees it. */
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
  if (run.conf["scheduler.mode"] === "FIFO") return first(candidates, fifoOrder);

  const running = new Map<string, number>();
  for (const set of SetIndex.of(run).begun)
    running.set(poolOf(set), (running.get(poolOf(set)) ?? 0) + set.runningCount);
  const pools = [...new Set(candidates.map(poolOf))].map((name) => ({
    ...known(run.pools.get(name)),
    running: running.get(name) ?? 0,
  }));
  const pool = first(pools, fairOrder);
  const members = candidates.filter((set) => poolOf(set) === pool?.name);
  return first(members, pool?.mode === "FAIR" ? fairSetOrder : fifoOrder);
}

function first<T>(candidates: readonly T[], order: (a: T, b: T) => number): T | undefined {
  return candidates.length === 0 ? undefined : candidates.reduce((best, each) => (order(each, best) < 0 ? each : best));
}

/** The result of `fairOrder` when each has weight 1 and no minShare. */
function fairSetOrder(a: TaskSetManager, b: TaskSetManager): number {
  return a.runningCount - b.runningCount || (a.id < b.id ? -1 : 1);
}

function fairOrder(a: Schedulable, b: Schedulable): number {
  const needy = ({ running, minShare }: Schedulable): boolean => running < minShare;
  if (needy(a) !== needy(b)) return needy(a) ? -1 : 1;
  const ratio = (each: Schedulable): number => each.running / (needy(each) ? each.minShare : each.weight);
  return ratio(a) - ratio(b) || (a.name < b.name ? -1 : 1);
}
