import { isDeepStrictEqual } from "node:util";
import type { ErrorInfo } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { CancelTarget } from "../../core/protocol/graph.ts";
import type { Notice } from "../../core/protocol/letters.ts";
import { type FetchFailed, type TaskSuccess, taskSetId } from "../../core/protocol/tasks.ts";
import type { ProgramRequest } from "../replay/sandbox.ts";
import { stageLineage } from "./lineage.ts";
import { planStages } from "./plan-stages.ts";
import { preferredLocations } from "./preferred-locations.ts";
import { salvageTasks } from "./retry/keep.ts";
import {
  type ActiveJob,
  confOf,
  finalStages,
  isAvailable,
  missingPartitions,
  oldestJob,
  outputName,
  progressOf,
  type RunRound,
  type RunState,
  type Stage,
  submit,
} from "./run-state.ts";
import { recordWarnings } from "./warnings.ts";

// Spark's DAGScheduler, for one run. It starts jobs, submits each stage whose input is there as a task set, takes one
// winner for each partition, and ends jobs. Single tasks are the scheduler's to place and retry.
//
// A stage (`StageStatus`):
//
//              its parents are available            submitted            every map output is there
//   waiting ────────────────────────────▶ runnable ──────────▶ running ──────────────────────────▶ available
//      ▲                                     ▲                    │                                    │
//      └─────────────────────────────────────┴────────────────────┴────────────────────────────────────┘
//                   its attempt ended with partitions missing, or a map output was lost
//
// A map stage whose shuffle an earlier job wrote begins as available. A result stage ends with its job. A stage is
// forgotten, from any state, with the last job that uses it.
//
// On each failure:
// - A fetch fails: the outputs that are gone are forgotten, so their stage runs again, and then this one. After
//   `stage.maxConsecutiveAttempts` failures at one output, or `stage.maxAttempts` in all, the stage is aborted.
// - A map's rerun writes other records, or the scheduler aborts the task set: the stage is aborted.
// - A stage is aborted: every job that uses it fails, and the program may catch that.
// - A job fails or is cancelled: the stages that no other job uses are stopped.

type StageStatus =
  | { readonly type: "waiting"; readonly parents: readonly Stage[] }
  | { readonly type: "runnable" | "running" | "available" };

export function statusOfStage(state: RunState, stage: Stage): StageStatus {
  if (stage.runningAttempt !== undefined) return { type: "running" };
  if (isWritten(state, stage)) return { type: "available" };
  const parents = missingParents(state, stage);
  return parents.length > 0 ? { type: "waiting", parents } : { type: "runnable" };
}

export function startJob(round: RunRound, { id, graph, fingerprint }: Extract<ProgramRequest, { type: "job" }>): void {
  const { state } = round;
  const { name, callSite, properties, partitions } = graph;
  const { created, ...stages } = planStages(state, graph);
  round.record({
    type: "JobStarted",
    job: { id, name, callSite, properties, partitions, ...stages, position: state.position, fingerprint },
    rdds: graph.rdds.filter((rdd) => !isDeepStrictEqual(rdd, state.rdds.get(rdd.id))),
    stages: created,
  });
  if (properties.group !== undefined && state.closedGroups.includes(properties.group)) {
    cancelJobs(round, (job) => job.id === id, ` with its group "${properties.group}"`);
  }
}

/**
 * Ends the jobs that have all their results, and submits every stage that can run now. Each round leaves nothing of
 * that undone, so the next checks only what its own facts touched. That matters with thousands of jobs and stages.
 */
export function advanceJobs(round: RunRound): void {
  const { state } = round;
  for (const [jobId, written] of [...touchedJobs(round)].sort(([a], [b]) => a - b)) {
    const job = state.jobs.get(jobId);
    if (!job) continue;
    if (isDone(state, job)) {
      endJob(round, job);
      continue;
    }
    const runnable = (written && freedBy(state, job, written)) ?? searchStages(round, job);
    for (const stage of runnable.sort((a, b) => a.id - b.id)) {
      if (state.jobs.has(job.id)) submitMissingTasks(round, stage);
    }
  }
}

function isDone(state: RunState, { measured = [], partitions, results }: ActiveJob): boolean {
  const isMeasured = (id: number): boolean => statusOfStage(state, known(state.stages.get(id))).type === "available";
  return partitions.every((partition) => results.has(partition)) && measured.every(isMeasured);
}

/** By job id, the map stages that have become available, or `undefined` if something else has happened to the job. */
function touchedJobs({ state, facts }: RunRound): Map<number, Stage[] | undefined> {
  if (facts.some(({ type }) => type === "MapOutputLost"))
    return new Map([...state.jobs.keys()].map((jobId) => [jobId, undefined]));
  const touched = new Map<number, Stage[] | undefined>();
  for (const fact of facts) {
    if (fact.type === "JobStarted") touched.set(fact.job.id, undefined);
    const stage = (fact.type === "TasksSucceeded" || fact.type === "StageCompleted") && state.stages.get(fact.stageId);
    if (!stage) continue;
    for (const jobId of stage.jobIds) {
      if (!isWritten(state, stage)) touched.set(jobId, undefined);
      else if (touched.has(jobId)) touched.get(jobId)?.push(stage);
      else touched.set(jobId, [stage]);
    }
  }
  return touched;
}

/** The stages that had only these left to wait for. `undefined` if only a search can tell. */
function freedBy(state: RunState, { waiters }: ActiveJob, written: readonly Stage[]): Stage[] | undefined {
  if (!waiters) return undefined;
  const stageOf = (id: number): Stage => known(state.stages.get(id));
  const freed: Stage[] = [];
  for (const id of new Set(written.flatMap((parent) => [...(waiters.get(parent.id) ?? [])]))) {
    const isAwaited = (parentId: number): boolean =>
      waiters.get(parentId)?.has(id) === true && !isWritten(state, stageOf(parentId));
    // Parents tend to finish in order, so searching from the last finds an unfinished one soonest.
    if (stageOf(id).parentIds.findLast(isAwaited) !== undefined) continue;
    const { type } = statusOfStage(state, stageOf(id));
    // It is waiting again: a cache that made another parent unnecessary has been lost.
    if (type === "waiting") return undefined;
    if (type === "runnable") freed.push(stageOf(id));
  }
  return freed;
}

/** Goes back from a job's result through the stages that wait, notes what for, and gives those that can run. */
function searchStages(round: RunRound, job: ActiveJob): Stage[] {
  const { state } = round;
  const runnable: Stage[] = [];
  const waiters = new Map<number, Set<number>>();
  const wanted = new Set(finalStages(job));
  for (const id of wanted) {
    const stage = known(state.stages.get(id));
    const status = statusOfStage(state, stage);
    if (status.type === "runnable") runnable.push(stage);
    for (const parent of status.type === "waiting" ? status.parents : []) {
      wanted.add(parent.id);
      waiters.set(parent.id, (waiters.get(parent.id) ?? new Set<number>()).add(id));
    }
  }
  // With only one stage to wait for, searching again is cheaper than recording the waiters.
  const isNews = job.waiters ? !isDeepStrictEqual(waiters, job.waiters) : waiters.size > 1;
  if (isNews) round.record({ type: "StagesAwaited", jobId: job.id, waiters });
  return runnable;
}

function isWritten(state: RunState, { shuffleId }: Stage): boolean {
  return shuffleId !== undefined && isAvailable(known(state.shuffles.get(shuffleId)));
}

/** The search stops at an RDD that is cached whole. */
function missingParents(state: RunState, stage: Stage): Stage[] {
  const { shuffles } = stageLineage(stage.rddId, (id) => {
    const rdd = known(state.rdds.get(id));
    return state.cacheLocs.get(id)?.size === rdd.numPartitions ? [] : rdd.dependencies;
  });
  const read = new Set([...shuffles.map((shuffle) => shuffle.shuffleId), ...stage.needs]);
  return stage.parentIds
    .map((id) => known(state.stages.get(id)))
    .filter(({ shuffleId = -1 }) => read.has(shuffleId) && !isAvailable(known(state.shuffles.get(shuffleId))));
}

function submitMissingTasks(round: RunRound, stage: Stage): void {
  const { state } = round;
  const { id: stageId, nextAttempt: attempt } = stage;
  const conf = confOf(state);
  const limit = Math.max(conf["stage.maxAttempts"], conf["stage.maxConsecutiveAttempts"]);
  if (attempt >= limit) {
    const message = `Stage ${stageId} (${stage.name} at ${stage.callSite}) has used its ${limit} attempts (stage.maxAttempts).`;
    abortStage(round, stage, { name: "JobFailedError", message });
    return;
  }
  const job = oldestJob(state, stage);
  const partitions = missingPartitions(state, stage);
  const locations = preferredLocations(state, stage.rddId, partitions);
  round.record({ type: "StageSubmitted", stageId, attempt, jobId: job.id, numTasks: partitions.length });
  const id = taskSetId(stageId, attempt);
  const taskSet = { id, stageId, attempt, jobId: job.id, pool: job.properties.pool, partitions, locations };
  submit(round, { type: "SubmitTaskSet", taskSet });
}

type TaskSetNews = Extract<Notice, { type: "TaskSetNews" }>;

/** `stored` is the run's scratch objects, listed after a fetch failed. */
export function handleTaskSetNews(round: RunRound, news: TaskSetNews, stored?: ReadonlySet<string>): void {
  const stage = round.state.stages.get(news.stageId);
  if (!stage) {
    salvageTasks(round, news.stageId, news.successes);
    return;
  }
  const winners = firstOfEach(round, stage, news.successes);
  const changed = winners.find((success) => hasChanged(round, stage, success));
  if (changed) {
    abortStage(round, stage, { name: "JobFailedError", message: notDeterministic(stage, changed.partition) });
    return;
  }
  if (winners.length > 0) round.record({ type: "TasksSucceeded", stageId: stage.id, successes: winners });
  for (const { warnings = [] } of winners) recordWarnings(round, warnings);

  const { attempt, ending } = news;
  if (attempt !== stage.runningAttempt || !ending) {
    // The attempt has already failed, but forget the lost outputs anyway, or the next attempt would fail on them too.
    if (ending?.type === "FetchFailed") forgetLostOutputs(round, ending, stored);
    // A late success of an earlier attempt can leave the running one nothing to do.
    const isOvertaken = stage.runningAttempt !== undefined && missingPartitions(round.state, stage).length === 0;
    if (isOvertaken) stopStage(round, stage, "another attempt finished first");
  } else if (ending.type === "Aborted") {
    abortStage(round, stage, ending.error);
  } else if (ending.type === "FetchFailed") {
    round.record({ type: "StageCompleted", stageId: stage.id, attempt, failure: ending.message });
    handleFetchFailure(round, stage, ending, stored);
  } else {
    round.record({ type: "StageCompleted", stageId: stage.id, attempt });
  }
}

/** A partition has one winner: the first success that the driver hears of. */
function firstOfEach(round: RunRound, stage: Stage, successes: readonly TaskSuccess[]): TaskSuccess[] {
  const { done } = progressOf(round.state, stage);
  const seen = new Set<number>();
  return successes.filter(({ partition }) => !done.has(partition) && !seen.has(partition) && seen.add(partition));
}

function hasChanged(round: RunRound, { shuffleId }: Stage, { value, partition }: TaskSuccess): boolean {
  if (value.type !== "map") return false;
  const before = known(round.state.shuffles.get(known(shuffleId))).checksums.get(partition);
  return before !== undefined && before !== value.checksum;
}

function notDeterministic({ id, name, callSite }: Stage, partition: number): string {
  return (
    `Stage ${id} (${name} at ${callSite}) is not deterministic. The output of its task ${partition} was lost, and ` +
    "a rerun wrote different records. Later stages could have lost or repeated rows. " +
    "Keep Math.random, the time and outside services out of the steps before this shuffle, or checkpoint them."
  );
}

function forgetLostOutputs(round: RunRound, failure: FetchFailed, stored?: ReadonlySet<string>): void {
  // Check every output. Objects tend to vanish together, and finding them one at a time would use up the stage's
  // attempts.
  for (const [shuffleId, { outputs }] of round.state.shuffles) {
    for (const [mapIndex, { key, sizes }] of [...outputs]) {
      const isNamed = shuffleId === failure.shuffleId && mapIndex === failure.mapIndex && key === failure.key;
      const isGone = stored?.has(key) === false && sizes.some((size) => size > 0);
      if (isNamed || isGone) round.record({ type: "MapOutputLost", shuffleId, mapIndex });
    }
  }
}

function handleFetchFailure(round: RunRound, stage: Stage, failure: FetchFailed, stored?: ReadonlySet<string>): void {
  const { state } = round;
  forgetLostOutputs(round, failure, stored);
  round.record({
    type: "FetchFailureTallied",
    stageId: stage.id,
    shuffleId: failure.shuffleId,
    mapIndex: failure.mapIndex,
  });
  // Failures are counted for each output. Corrupt outputs are found one at a time, so a failure on a different one is
  // progress.
  const failures = known(stage.fetchFailures.get(outputName(failure)));
  if (failures < confOf(state)["stage.maxConsecutiveAttempts"]) return;
  const message =
    `Stage ${stage.id} (${stage.name} at ${stage.callSite}) failed to fetch its input ${failures} times ` +
    `in a row, most recently with: ${failure.message}`;
  abortStage(round, stage, { name: "JobFailedError", message });
}

/** Also stops the stages that no other job uses, with any tasks that their earlier attempts left running. */
function endJob(round: RunRound, job: ActiveJob, failure?: { error: ErrorInfo; cancelled?: boolean }): void {
  for (const stage of job.stageIds.map((id) => known(round.state.stages.get(id)))) {
    if (stage.jobIds.size > 1) continue;
    const why = failure ? `job ${job.id} ${failure.cancelled ? "was cancelled" : "failed"}` : `job ${job.id} has ended`;
    const mayHaveZombies = stage.nextAttempt > 1 || stage.needs.size > 0;
    if (stage.runningAttempt !== undefined || mayHaveZombies) stopStage(round, stage, why, `Stopped: ${why}`);
  }
  round.record({ type: "JobEnded", jobId: job.id, ...failure });
}

function stopStage(round: RunRound, stage: Stage, why: string, failure?: string): void {
  submit(round, { type: "KillStage", stageId: stage.id, why });
  const attempt = stage.runningAttempt;
  if (attempt !== undefined) round.record({ type: "StageCompleted", stageId: stage.id, attempt, failure });
}

/** Fails every job that uses the stage. */
function abortStage(round: RunRound, stage: Stage, error: ErrorInfo): void {
  if (stage.nextAttempt > 0) stopStage(round, stage, "its stage failed", error.message);
  for (const jobId of [...stage.jobIds]) endJob(round, known(round.state.jobs.get(jobId)), { error });
}

export function cancelJobs(round: RunRound, chosen: (job: ActiveJob) => boolean, why: string): void {
  for (const job of [...round.state.jobs.values()].filter(chosen)) {
    const error = { name: "JobFailedError", message: `Job ${job.id} was cancelled${why}.` };
    endJob(round, job, { error, cancelled: true });
  }
}

/** What is unknown, or has ended, is left alone. */
export function cancel(round: RunRound, target: CancelTarget): void {
  if (round.state.ending) return;
  switch (target.type) {
    case "run": {
      const error = { name: "RunCancelledError", message: "The run was cancelled." };
      round.record({ type: "EndingChosen", ending: { status: "cancelled", error } });
      break;
    }
    case "job":
      cancelJobs(round, (job) => job.id === target.jobId, "");
      break;
    case "stage":
      cancelJobs(round, (job) => job.stageIds.includes(target.stageId), ` with stage ${target.stageId}`);
      break;
    case "group":
      if (target.futureJobs) round.record({ type: "GroupClosed", group: target.group });
      cancelJobs(round, (job) => job.properties.group === target.group, ` with its group "${target.group}"`);
      break;
    case "tag":
      cancelJobs(round, (job) => job.properties.tags?.includes(target.tag) ?? false, ` by its tag "${target.tag}"`);
      break;
    case "task":
      submit(round, { type: "KillTask", taskId: target.taskId });
      break;
  }
}
