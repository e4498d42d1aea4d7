import { describeReason } from "./describe-reason.ts";
import { failuresOf } from "./failures.ts";
import { forFailures, forMemory, forSkew, forSlowTask } from "./remedies.ts";
import type { RunView } from "./run-view.ts";
import { elapsed, quartiles, rowsOf, totalsOf } from "./stage-stats.ts";
import type { StageView } from "./stage-view.ts";
import { formatBytes, formatCount, formatDuration, plural } from "./units.ts";
import { durationOf, type TaskView, titleOf } from "./views.ts";

export interface Advice {
  readonly topic: "skew" | "straggler" | "spill" | "failures";
  readonly stageId: number;
  /** The attempt that it is about, if it is about one. */
  readonly taskId?: number;
  /** What was seen, as a sentence. */
  readonly finding: string;
  /** What to try, as a sentence. */
  readonly remedy: string;
}

/** A task stands out when it takes this many times the median, and at least `NOTICEABLE_MS` more. */
const UNEVEN = 3;
const NOTICEABLE_MS = 1000;
/** One that took less than this share of its stage's time did not hold the stage up. */
const TELLING_SHARE = 0.1;
/** From here on, a partition stands out even if all the others are empty. */
const MANY_ROWS = 1000;
/** What loading the program is taken to cost, where no other task of the stage shows it. */
const USUAL_LOAD_MS = 1000;

const VERBS: Partial<Record<TaskView["status"], string>> = {
  succeeded: "took",
  failed: "failed after",
  killed: "was stopped after",
};

/** What slowed or broke a run, stage by stage. Tasks that are still running are measured up to `now`. */
export function adviceFor(run: RunView, now = run.updatedAt, isInterrupted = false): Advice[] {
  const until = run.endedAt ?? now;
  return [...run.stages.values()]
    .flatMap((stage) => [onFailures(run, stage), onSlowTask(run, stage, until, isInterrupted), onSpill(run, stage)])
    .filter((advice) => advice !== undefined);
}

function nameOf(stage: StageView): string {
  return `stage ${stage.id} (${titleOf(stage)})`;
}

function onSlowTask(run: RunView, stage: StageView, now: number, isInterrupted: boolean): Advice | undefined {
  if (stage.winners.size < Math.max(1, (stage.numTasks - stage.reused.tasks) / 2)) return undefined;
  const time = (task: TaskView): number => durationOf(task, now) ?? 0;
  // An attempt that was lost lasts until the loss was noticed, so only its rows can make it stand out.
  const manyRows = Math.max(MANY_ROWS, UNEVEN * quartiles(Array.from(stage.winners.values(), rowsOf))[2]);
  const timed = stage.tasks.filter((task) => task.reason?.type !== "ExecutorLostFailure" || rowsOf(task) > manyRows);
  const slowest = timed.reduce((a, b) => (time(b) > time(a) ? b : a));
  const peers = peersOf(slowest, stage);
  const median = quartiles(peers.map(time))[2];
  const least = Math.max(UNEVEN * median, median + NOTICEABLE_MS, TELLING_SHARE * elapsed(run, stage, now));
  if (peers.length === 0 || time(slowest) < least) return undefined;

  const verb = VERBS[slowest.status] ?? (isInterrupted ? "was interrupted after" : "has run for");
  const seen =
    `In ${nameOf(stage)}, partition ${slowest.partition} ${verb} ` +
    `${formatDuration(time(slowest))}, against a median of ${formatDuration(median)}.`;
  const usualRows = quartiles(peers.map(rowsOf))[2];
  if (rowsOf(slowest) > UNEVEN * usualRows) {
    return {
      topic: "skew",
      stageId: stage.id,
      taskId: slowest.id,
      finding: `${seen} It read ${slowest.metrics ? "" : "at least "}${plural(rowsOf(slowest), "row")}, against a median of ${formatCount(usualRows)}.`,
      remedy: forSkew(run, stage, slowest),
    };
  }
  // The first task of every thread is slow, for it loads the program.
  const otherCold = peers.filter((task) => task.isCold && task !== slowest);
  const usualCold = otherCold.length > 0 ? quartiles(otherCold.map(time))[2] : USUAL_LOAD_MS;
  if (slowest.isCold && time(slowest) < UNEVEN * usualCold) return undefined;
  return {
    topic: "straggler",
    stageId: stage.id,
    taskId: slowest.id,
    finding: seen,
    remedy: forSlowTask(run, stage, slowest),
  };
}

/** With fewer keys than partitions most are empty, and beside those any few rows would stand out. */
function peersOf(task: TaskView, stage: StageView): TaskView[] {
  const winners = [...stage.winners.values()];
  const hasFewRows = rowsOf(task) < MANY_ROWS && (rowsOf(task) > 0 || task.status !== "succeeded");
  return hasFewRows ? winners.filter((each) => rowsOf(each) > 0) : winners;
}

function onSpill(run: RunView, stage: StageView): Advice | undefined {
  const { bytesSpilled } = totalsOf(stage);
  if (bytesSpilled === 0) return undefined;
  return {
    topic: "spill",
    stageId: stage.id,
    finding: `Tasks of ${nameOf(stage)} spilled ${formatBytes(bytesSpilled)} to disk.`,
    remedy: forMemory(run, stage),
  };
}

function onFailures(run: RunView, stage: StageView): Advice | undefined {
  const [group, next] = failuresOf(stage);
  if (!group) return undefined;
  const { failed } = stage.counts;
  const { reason, example, isFatal } = group;
  // One failure that a retry fixes is routine, unless the stage had to wait for the loss to be noticed.
  if (failed < 2 && !isFatal && reason.type !== "ExecutorLostFailure") return undefined;
  const [firstLine = ""] = describeReason(reason).split("\n", 1);
  const partitions = new Set(stage.tasks.filter((task) => task.status === "failed").map((task) => task.partition));
  const where = partitions.size === 1 ? `partition ${example.partition}` : plural(partitions.size, "partition");
  const rank = next?.count === group.count ? "Among them" : "Most often";
  const which = failed === 1 ? ":" : isFatal ? `. Partition ${example.partition} failed the stage:` : `. ${rank}:`;
  return {
    topic: "failures",
    stageId: stage.id,
    taskId: example.id,
    finding: `In ${nameOf(stage)}, ${plural(failed, "attempt")} failed on ${where}${which} ${firstLine.slice(0, 200)}`,
    remedy: forFailures(run, stage, group),
  };
}
