// What to try, in the terms of the stage: a query has no `reduceByKey`, and a join has a way of its own.
import { DEFAULT_CONF } from "../../core/conf/parse-conf.ts";
import { RAISE_MEMORY } from "../../core/errors.ts";
import type { FailureGroup } from "./failures.ts";
import type { RunView } from "./run-view.ts";
import { mainInputOf, rddsOf } from "./stage-stats.ts";
import type { StageView } from "./stage-view.ts";
import { formatDuration, plural } from "./units.ts";
import { durationOf, type TaskView } from "./views.ts";

const HOT_KEYS = "A few keys hold most rows.";
const FILTER_OR_SALT = "filter those keys out, or add a random suffix to spread them";

/** By the method that made the shuffle. */
const FOR_HOT_KEYS: readonly (readonly [RegExp, string])[] = [
  [
    /^(join|leftOuterJoin)$/,
    `If one side fits in memory, use broadcastJoin, which needs no shuffle. If not, ${FILTER_OR_SALT}.`,
  ],
  [
    /^rightOuterJoin$/,
    `If the left side fits in memory, swap the sides and use broadcastJoin(left, "left"). If not, ${FILTER_OR_SALT}.`,
  ],
  [/^groupBy(Key)?$/, `If you only need a total for each key, use reduceByKey. If not, ${FILTER_OR_SALT}.`],
  [/^sortBy(Key)?$/, "Equal keys go to one task, so add a second field to the sort key."],
];

/** The SQL that reads the stage's input, if a query decides how that is divided. */
function queryOf(run: RunView, stage: StageView): string | undefined {
  return rddsOf(run, stage)[0]?.sql;
}

export function forSkew(run: RunView, stage: StageView, task: TaskView): string {
  const [input, sql] = [mainInputOf(stage, task.metrics), queryOf(run, stage)];
  if (input === "cacheRecordsRead") return "The cached partitions are uneven. Call repartition before caching.";
  if (input === "recordsRead") {
    const more = sql ? "lower files.maxPartitionBytes" : "call repartition before the slow step";
    return `This partition's input is larger than the rest. Split large .gz files, or ${more}.`;
  }
  if (sql) {
    const copy = / JOIN /.test(sql) ? " If one side of the join is small, raise sql.autoBroadcastJoinThreshold." : "";
    return `${HOT_KEYS} Filter out placeholder keys such as null, or query those keys separately.${copy}`;
  }
  const methods = stage.parentIds.map((id) => run.stages.get(id)?.name ?? "");
  const [, remedy] = FOR_HOT_KEYS.find(([pattern]) => methods.some((name) => pattern.test(name))) ?? [];
  return `${HOT_KEYS} ${remedy ?? `Shuffle by a more varied key, ${FILTER_OR_SALT}.`}`;
}

export function forSlowTask(run: RunView, stage: StageView, task: TaskView): string {
  const winner = stage.winners.get(task.partition);
  const [own, other] = [durationOf(task) ?? 0, winner && durationOf(winner)];
  if (other !== undefined && other < own / 2) {
    return `Another attempt at that partition took ${formatDuration(other)}, so its data is probably not the cause.`;
  }
  const look = queryOf(run, stage)
    ? "Look for a join or an unnest that multiplies that partition's rows."
    : "Look for a record in that partition that takes long to process.";
  return run.spec?.conf.speculation
    ? look
    : `${look} If a different partition is slow in each run, set speculation=true.`;
}

/** Begins a sentence. */
function smallerTasks(run: RunView, stage: StageView): string {
  if (!queryOf(run, stage)) return `Use more than its ${plural(stage.numTasks, "partition")}`;
  if (mainInputOf(stage) !== "shuffleRecordsRead") return "Lower files.maxPartitionBytes";
  return stage.numTasks > 1
    ? `Raise sql.shuffle.partitions above ${stage.numTasks}`
    : "Send fewer rows to this one task";
}

export function forMemory(run: RunView, stage: StageView): string {
  return `${smallerTasks(run, stage)}, or ${RAISE_MEMORY}.`;
}

export function forFailures(run: RunView, stage: StageView, { reason, isFatal }: FailureGroup): string {
  const conf = run.spec?.conf ?? DEFAULT_CONF;
  if (reason.type === "TaskTimedOut") return `${smallerTasks(run, stage)}, so that each task ends sooner.`;
  if (reason.type === "FetchFailed") return "Check that nothing else deletes or expires objects in Flintwork's bucket.";
  if (reason.type === "ExecutorLostFailure") {
    if (reason.cause === "memory") return forMemory(run, stage);
    if (reason.cause === "timeout") return `${smallerTasks(run, stage)}, so that each task ends sooner.`;
    const log = run.spec?.cwd
      ? `the file runs/${run.spec.id}/functions.log, in .flintwork or FLINTWORK_HOME`
      : "the executor function's log in CloudWatch";
    const timeout = formatDuration(conf["network.timeout"]);
    return `To find why it died, read ${log}. If it was only slow, raise network.timeout, which is ${timeout}.`;
  }
  const thrown = reason.type === "ExceptionFailure" ? reason : undefined;
  if (thrown?.error.name === "OutOfMemoryError") return forMemory(run, stage);
  const callsOut = rddsOf(run, stage).some(({ name }) => name === "mapAsync");
  if (!isFatal) {
    return callsOut
      ? "If a service is refusing calls, give mapAsync retries and a ratePerSecond. Then only the call is repeated, not the whole task."
      : "Each failure runs the whole task again. The error's stack shows which line threw it.";
  }
  if (thrown?.permanent) return "The task was not retried, because this error would happen again.";
  // A retry keeps the run's settings, so naming another master would not help.
  return conf["task.maxFailures"] === 1
    ? "Tasks are not retried in this run: task.maxFailures is 1, as it is on local[N]. If the error is temporary, add --conf task.maxFailures=4."
    : "Retries did not help, so look for a bad record or a bug.";
}
