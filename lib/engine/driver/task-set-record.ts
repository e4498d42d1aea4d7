import { known } from "../../core/known.ts";
import type { MapOutput, TaskSet, TaskSetRecord } from "../../core/protocol/tasks.ts";
import { stageLineage } from "./lineage.ts";
import { oldestJob, parentShuffles, type RunState, type Shuffle, type Stage } from "./run-state.ts";

/**
 * Results that are sent inside reports end up in journal entries. So the more tasks there are, the smaller each one's
 * limit.
 */
const INLINE_BYTES = { perSet: 4 * 1024 * 1024, least: 256, most: 16 * 1024 };

export function taskSetRecord(state: RunState, { stageId, attempt, partitions }: TaskSet): TaskSetRecord {
  const stage = known(state.stages.get(stageId));
  const { shuffleId } = stage;
  const job = shuffleId === undefined ? oldestJob(state, stage) : known(state.shuffles.get(shuffleId)).job;
  const share = Math.floor(INLINE_BYTES.perSet / partitions.length);
  return {
    engine: known(state.spec).engine,
    stageId,
    attempt,
    numTasks: partitions.length,
    jobId: job.id,
    position: job.position,
    fingerprint: job.fingerprint,
    shuffleId,
    inlineLimit: Math.max(INLINE_BYTES.least, Math.min(INLINE_BYTES.most, share)),
    mapOutputs: new Map(shufflesRead(state, stage).map((id) => [id, outputsOf(state.shuffles.get(id))])),
  };
}

function shufflesRead(state: RunState, stage: Stage): readonly number[] {
  if (stage.shuffleId === undefined) return parentShuffles(state, stage);
  const { reads } = known(state.shuffles.get(stage.shuffleId));
  if (reads) return reads;
  const { shuffles } = stageLineage(
    stage.rddId,
    (id) => state.formerDependencies.get(id) ?? known(state.rdds.get(id)).dependencies,
  );
  return shuffles.map(({ shuffleId }) => shuffleId);
}

function outputsOf(shuffle: Shuffle | undefined): (MapOutput | undefined)[] {
  return Array.from({ length: shuffle?.numMaps ?? 1 }, (_, mapIndex) => {
    const output = shuffle?.outputs.get(mapIndex);
    if (!output) return undefined;
    const { executorId: _executorId, host: _host, ...forReducers } = output;
    return forReducers;
  });
}
