import { known } from "../../core/known.ts";
import type { StageInfo } from "../../core/protocol/facts.ts";
import type { Dependency, JobGraph, RddInfo } from "../../core/protocol/graph.ts";
import { type StageLineage, stageLineage } from "./lineage.ts";
import type { RunState } from "./run-state.ts";

export interface StagePlan {
  /** The stages that no active job has yet. */
  readonly created: readonly StageInfo[];
  /** All of the job's stages, parents first. */
  readonly stageIds: readonly number[];
  readonly measured?: readonly number[];
}

type ShuffleRead = StageLineage["shuffles"][number];

/** Cuts a job into stages at its shuffles. Active jobs share the stage of a shuffle. */
export function planStages(state: RunState, graph: JobGraph): StagePlan {
  if (graph.partitions.length === 0 && !graph.measures) return { created: [], stageIds: [] };
  const rdds = new Map(graph.rdds.map((rdd) => [rdd.id, rdd]));
  const rdd = (id: number): RddInfo => known(rdds.get(id) ?? state.rdds.get(id));
  const now = (id: number): readonly Dependency[] => rdd(id).dependencies;
  const beforeCheckpoints = (id: number): readonly Dependency[] =>
    state.formerDependencies.get(id) ?? state.rdds.get(id)?.dependencies ?? now(id);
  const shufflesOf = ({ rddId, shuffleId = -1 }: Pick<StageInfo, "rddId" | "shuffleId">): readonly ShuffleRead[] => {
    const shuffle = state.shuffles.get(shuffleId);
    if (!shuffle?.hasBeenWhole) return stageLineage(rddId, now).shuffles;
    // A stage that runs again must read what it first read. So it stops at the checkpoints that existed then, and
    // ignores later ones.
    const read = shuffle.reads && new Set(shuffle.reads);
    return stageLineage(rddId, beforeCheckpoints).shuffles.filter((each) => read?.has(each.shuffleId) ?? true);
  };

  const created = new Map<number, StageInfo>();
  const planned = new Map<number, number>();
  const stageOf = ({ shuffleId }: ShuffleRead): number | undefined =>
    planned.get(shuffleId) ?? state.shuffles.get(shuffleId)?.stageId;
  const create = (stage: Omit<StageInfo, "id" | "parentIds">): number => {
    const id = state.stagesCreated + created.size;
    created.set(id, { ...stage, id, parentIds: shufflesOf(stage).map((parent) => known(stageOf(parent))) });
    return id;
  };

  // Depth first, so that a stage gets its id only after its parents have theirs.
  const stack = shufflesOf({ rddId: graph.finalRddId }).toReversed();
  for (let shuffle = stack.pop(); shuffle; shuffle = stack.pop()) {
    if (stageOf(shuffle) !== undefined) continue;
    const unplanned = shufflesOf(shuffle).filter((parent) => stageOf(parent) === undefined);
    if (unplanned.length > 0) {
      stack.push(shuffle, ...unplanned.reverse());
    } else {
      const { name, callSite } = rdd(shuffle.readerId);
      const { rddId, shuffleId } = shuffle;
      planned.set(shuffleId, create({ name, callSite, rddId, shuffleId, numTasks: rdd(rddId).numPartitions }));
    }
  }

  const { name, callSite, finalRddId: rddId, partitions } = graph;
  const measured = graph.measures && shufflesOf({ rddId }).map((shuffle) => known(stageOf(shuffle)));
  const stageIds = new Set(measured || [create({ name, callSite, rddId, numTasks: partitions.length })]);
  for (const id of stageIds) {
    for (const parent of known(created.get(id) ?? state.stages.get(id)).parentIds) stageIds.add(parent);
  }
  return {
    created: [...created.values()],
    stageIds: [...stageIds].sort((a, b) => a - b),
    ...(measured && { measured }),
  };
}
