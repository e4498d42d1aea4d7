import type { RddInfo } from "../../core/protocol/graph.ts";
import { type Locality, rowsIn, type TaskMetrics } from "../../core/protocol/tasks.ts";
import { timeBetween } from "./run-clock.ts";
import type { RunView } from "./run-view.ts";
import type { StageView } from "./stage-view.ts";
import { plural } from "./units.ts";
import { durationOf, type TaskView } from "./views.ts";

/** The least, the three quartiles and the most. */
export type Quartiles = readonly [number, number, number, number, number];

export function quartiles(values: readonly number[]): Quartiles {
  const sorted = Float64Array.from(values).sort();
  const at = (share: number): number => sorted[Math.floor(share * (sorted.length - 1))] ?? 0;
  return [at(0), at(0.25), at(0.5), at(0.75), at(1)];
}

/** Where a stage's rows come from, by the measure that counts them. */
export type Input = "recordsRead" | "shuffleRecordsRead" | "cacheRecordsRead";

/** The input that gave the most rows: to one task if its `metrics` are given, or else to the stage's winners. */
export function mainInputOf(stage: StageView, metrics: Partial<TaskMetrics> = stage.metrics): Input {
  const inputs: Input[] = ["recordsRead", "shuffleRecordsRead", "cacheRecordsRead"];
  return inputs.reduce(
    (most, each) => ((metrics[each] ?? 0) > (metrics[most] ?? 0) ? each : most),
    stage.parentIds.length > 0 ? "shuffleRecordsRead" : "recordsRead",
  );
}

export function rowsOf({ metrics, rowsSoFar = 0 }: TaskView): number {
  return metrics ? rowsIn(metrics) : rowsSoFar;
}

/** An attempt that has not succeeded did read and spill, but what it wrote is no output. */
const MEASURES_OF_EFFORT = [
  "recordsRead",
  "bytesRead",
  "cacheRecordsRead",
  "cacheBytesRead",
  "shuffleRecordsRead",
  "shuffleBytesRead",
  "bytesSpilled",
] as const;

/** For each partition that has no winner, what is known of the attempt that got furthest. */
function unfinishedOf(stage: StageView): Partial<TaskMetrics>[] {
  const furthest = new Map<number, TaskView>();
  for (const task of stage.tasks) {
    if (task.status === "succeeded" || stage.winners.has(task.partition)) continue;
    const other = furthest.get(task.partition);
    if (!other || rowsOf(task) >= rowsOf(other)) furthest.set(task.partition, task);
  }
  return Array.from(furthest.values(), ({ metrics, rowsSoFar }) =>
    metrics
      ? Object.fromEntries(MEASURES_OF_EFFORT.map((key) => [key, metrics[key]]))
      : { [mainInputOf(stage)]: rowsSoFar },
  );
}

/** Each partition counts once, whether it has finished or not. */
export function totalsOf(stage: StageView): TaskMetrics {
  const totals = { ...stage.metrics };
  for (const metrics of unfinishedOf(stage)) for (const key of MEASURES_OF_EFFORT) totals[key] += metrics[key] ?? 0;
  totals.recordsSkipped += stage.reused.skipped?.recordsSkipped ?? 0;
  totals.filesSkipped += stage.reused.skipped?.filesSkipped ?? 0;
  return totals;
}

/** How a measure is spread over a stage's partitions. */
export function spreadOf(stage: StageView, measure: keyof TaskMetrics): Quartiles {
  const won = Array.from(stage.winners.values(), ({ metrics }) => metrics?.[measure] ?? 0);
  return quartiles([...won, ...unfinishedOf(stage).flatMap((metrics) => metrics[measure] || [])]);
}

/** How long a stage's attempts ran, however they ended. Those that are still running are measured up to `now`. */
export function durationsOf(stage: StageView, now: number): Quartiles {
  return quartiles(stage.tasks.flatMap((task) => durationOf(task, now) ?? []));
}

export function localityOf(stage: StageView): Partial<Record<Locality, number>> {
  const counts: Partial<Record<Locality, number>> = {};
  for (const { locality } of stage.winners.values()) counts[locality] = (counts[locality] ?? 0) + 1;
  return counts;
}

/** The time that a stage's attempts have taken, by `now` if one is still going. */
export function elapsed({ interruptions }: RunView, { attempts }: StageView, now: number): number {
  return attempts.reduce((sum, each) => sum + timeBetween(each.submittedAt, each.completedAt ?? now, interruptions), 0);
}

/** The RDDs that a stage's tasks compute, in order. Where a stage has several inputs, it follows the first. */
export function rddsOf({ rdds }: RunView, stage: StageView): RddInfo[] {
  const chain: RddInfo[] = [];
  for (let rdd = rdds.get(stage.rddId ?? -1); rdd; ) {
    chain.unshift(rdd);
    const [parent] = rdd.dependencies;
    rdd = parent?.type === "narrow" ? rdds.get(parent.rddId) : undefined;
  }
  return chain;
}

/** By shuffle, the first stage that wrote it or else is to. Each job that needs a shuffle has its own stage for it. */
export function writersOf({ stages }: RunView): Map<number | undefined, StageView> {
  const writers = new Map<number | undefined, StageView>();
  for (const stage of stages.values()) {
    const isWriter = stage.shuffleId !== undefined && stage.status !== "skipped";
    if (isWriter && !writers.has(stage.shuffleId)) writers.set(stage.shuffleId, stage);
  }
  return writers;
}

/** Totals of the input that a stage left out. Warnings name only the first of the files. */
export function skippedBy(stage: StageView): string[] {
  const [{ id }, metrics] = [stage, totalsOf(stage)];
  const counts = { "invalid record": metrics.recordsSkipped, "corrupt file": metrics.filesSkipped };
  return Object.entries(counts).flatMap(([what, n]) => (n > 0 ? [`Stage ${id} skipped ${plural(n, what)}`] : []));
}

/** All that a run warns of, each once. */
export function warningsOf({ stages, warnings }: RunView): string[] {
  return [...new Set([...[...stages.values()].flatMap(skippedBy), ...warnings.map(({ message }) => message)])];
}
