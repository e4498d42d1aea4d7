import { known } from "../../core/known.ts";
import type { RunFact, StageInfo } from "../../core/protocol/facts.ts";
import type { ShuffleSizes } from "../../core/protocol/graph.ts";
import type { BlockId, Payload, TaskSuccess } from "../../core/protocol/tasks.ts";
import { encodeValue } from "../../data/codec/values.ts";
import { makeReady } from "./retry/keep.ts";
import {
  type ActiveJob,
  type ExecutorPlace,
  isAvailable,
  oldestJob,
  parentShuffles,
  type RunState,
  type Shuffle,
} from "./run-state.ts";

type FactOf<Type> = Extract<RunFact, { type: Type }>;

export function jobStarted(state: RunState, { job: info, rdds, stages }: FactOf<"JobStarted">): void {
  for (const rdd of rdds) {
    const before = state.rdds.get(rdd.id)?.dependencies ?? [];
    if (before.length > 0 && rdd.dependencies.length === 0) state.formerDependencies.set(rdd.id, before);
    state.rdds.set(rdd.id, rdd);
  }
  const job: ActiveJob = { ...info, results: new Map() };
  state.jobs.set(job.id, job);
  for (const stage of stages) addStage(state, stage, job);
  for (const id of job.stageIds) known(state.stages.get(id)).jobIds.add(job.id);
}

function addStage(state: RunState, info: StageInfo, { id, position, fingerprint }: ActiveJob): void {
  let skipped = false;
  if (info.shuffleId !== undefined) {
    const job = { id, position, fingerprint };
    const shuffle: Shuffle = state.shuffles.get(info.shuffleId) ?? {
      stageId: undefined,
      job,
      hasBeenWhole: false,
      numMaps: info.numTasks,
      outputs: new Map(),
      checksums: new Map(),
    };
    state.shuffles.set(info.shuffleId, shuffle);
    shuffle.stageId = info.id;
    if (!shuffle.hasBeenWhole) {
      shuffle.job = job;
      if (state.formerDependencies.size > 0) shuffle.reads = parentShuffles(state, info);
    }
    skipped = isAvailable(shuffle);
  }
  state.stagesCreated++;
  state.stages.set(info.id, {
    ...info,
    jobIds: new Set(),
    // As in Spark, being skipped counts as the first attempt.
    nextAttempt: skipped ? 1 : 0,
    runningAttempt: undefined,
    fetchFailures: new Map(),
    needs: new Set(),
  });
}

export function jobEnded(state: RunState, { jobId, error, kept }: FactOf<"JobEnded">): void {
  const job = known(state.jobs.get(jobId));
  const request = { type: "job", id: jobId } as const;
  if (error) makeReady(state, { request, error });
  else makeReady(state, { request, results: kept ? [] : resultsOf(state, job) });
  state.jobs.delete(jobId);
  for (const stage of job.stageIds.map((id) => known(state.stages.get(id)))) {
    stage.jobIds.delete(jobId);
    if (stage.jobIds.size > 0) continue;
    state.stages.delete(stage.id);
    if (stage.shuffleId !== undefined) known(state.shuffles.get(stage.shuffleId)).stageId = undefined;
  }
}

function resultsOf(state: RunState, { measured, partitions, results }: ActiveJob): Payload[] {
  if (!measured) return partitions.map((each) => known(results.get(each)));
  const shuffleIds = measured.map((id) => known(state.stages.get(id)?.shuffleId));
  return [encodeValue(new Map(shuffleIds.map((id) => [id, sizesOf(known(state.shuffles.get(id)))])))];
}

function sizesOf({ numMaps, outputs }: Shuffle): ShuffleSizes {
  const [byBucket, byTask]: [number[], number[]] = [[], new Array(numMaps).fill(0)];
  for (const [map, { sizes }] of outputs) {
    for (const [bucket, size] of sizes.entries()) {
      byBucket[bucket] = (byBucket[bucket] ?? 0) + size;
      byTask[map] = (byTask[map] ?? 0) + size;
    }
  }
  return { byBucket, byTask };
}

export function tasksSucceeded(state: RunState, { stageId, successes }: FactOf<"TasksSucceeded">): void {
  const stage = known(state.stages.get(stageId));
  for (const success of successes) {
    const { value, partition, executorId, host } = success;
    noteCache(state, success);
    if (value.type === "result") {
      oldestJob(state, stage).results.set(partition, value.payload);
    } else {
      const shuffle = known(state.shuffles.get(known(stage.shuffleId)));
      const isRerun = shuffle.checksums.has(partition);
      shuffle.outputs.set(partition, { ...value, executorId, host });
      shuffle.checksums.set(partition, value.checksum);
      shuffle.hasBeenWhole ||= isAvailable(shuffle);
      // The accumulators already counted this task's first run.
      if (isRerun) continue;
    }
    for (const [id, amount] of success.accumulators ?? []) {
      state.accumulators.set(id, (state.accumulators.get(id) ?? 0) + amount);
    }
  }
}

export function dropCache(state: RunState, { rddId, executorId }: FactOf<"CacheDropped">): void {
  if (rddId !== undefined) state.cacheLocs.delete(rddId);
  if (executorId === undefined) return;
  for (const [id, partitions] of state.cacheLocs) {
    for (const partition of [...partitions.keys()]) setHolder(state, { rddId: id, partition }, executorId);
  }
}

function noteCache(state: RunState, { cached = [], evicted = [], executorId, host }: TaskSuccess): void {
  for (const block of evicted) setHolder(state, block, executorId);
  for (const block of cached) setHolder(state, block, executorId, { executorId, host });
}

/** Without a place, the executor no longer holds the block. */
function setHolder(state: RunState, { rddId, partition }: BlockId, executorId: string, place?: ExecutorPlace): void {
  const partitions = state.cacheLocs.get(rddId) ?? new Map<number, readonly ExecutorPlace[]>();
  const holders = (partitions.get(partition) ?? []).filter((holder) => holder.executorId !== executorId);
  if (place) holders.push(place);
  if (holders.length > 0) partitions.set(partition, holders);
  else partitions.delete(partition);
  if (partitions.size > 0) state.cacheLocs.set(rddId, partitions);
  else state.cacheLocs.delete(rddId);
}
