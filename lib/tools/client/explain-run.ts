import { catalogClient } from "../../backends/catalog-client.ts";
import { localFiles } from "../../backends/local/local-files.ts";
import { MemoryBlobs } from "../../backends/local/memory-blobs.ts";
import { ENGINE_VERSION } from "../../core/engine-version.ts";
import { UsageError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { StageInfo } from "../../core/protocol/facts.ts";
import type { RddInfo } from "../../core/protocol/graph.ts";
import { explainProgram, type JobPlan } from "../../engine/driver/explain.ts";
import { stageLineage } from "../../engine/driver/lineage.ts";
import { Sandboxes } from "../../engine/replay/sandboxes.ts";
import type { RunPlan } from "./run-plan.ts";

export interface ExplainedStage extends Pick<StageInfo, "id" | "name" | "callSite" | "numTasks" | "parentIds"> {
  readonly writesShuffle: boolean;
  /** What each task computes, in the order of the program. */
  readonly rdds: readonly Pick<RddInfo, "name" | "callSite" | "numPartitions" | "persisted">[];
}

export interface ExplainedJob {
  readonly id: number;
  readonly name: string;
  readonly callSite: string;
  /** Parents first. */
  readonly stages: readonly ExplainedStage[];
}

/** The jobs that a program submits before it first waits for one. Its body runs on this machine, and no task does. */
export async function explainRun(plan: RunPlan): Promise<ExplainedJob[]> {
  const { id, program, args, pools, cwd } = plan;
  const conf = { ...plan.conf, "run.dryRun": true };
  if (!plan.bundle) throw new UsageError(`Only a file can be explained: name the .ts or .js file of ${program}.`);
  const { code, hash } = await plan.bundle;
  const spec = { id, program, bundle: hash, args, conf, pools, cwd, engine: ENGINE_VERSION, submittedAt: Date.now() };
  const sandboxes = new Sandboxes();
  try {
    const storage = { blobs: new MemoryBlobs(), files: localFiles(), catalogs: catalogClient() };
    return describeJobs(await explainProgram(sandboxes.create, storage, { spec, code }));
  } finally {
    await sandboxes.close();
  }
}

/** A plan holds only the RDDs and stages that the plans before it lack. */
function describeJobs(plans: readonly JobPlan[]): ExplainedJob[] {
  const rdds = new Map(plans.flatMap((plan) => plan.rdds.map((rdd) => [rdd.id, rdd] as const)));
  const stages = new Map(plans.flatMap((plan) => plan.stages.map((stage) => [stage.id, stage] as const)));
  const describeStage = (stageId: number): ExplainedStage => {
    const { id, name, callSite, numTasks, parentIds, rddId, shuffleId } = known(stages.get(stageId));
    const { rddIds } = stageLineage(rddId, (each) => known(rdds.get(each)).dependencies);
    const computed = rddIds
      .toSorted((a, b) => a - b)
      .map((each) => known(rdds.get(each)))
      .map(({ name, callSite, numPartitions, persisted }) => ({ name, callSite, numPartitions, persisted }));
    return { id, name, callSite, numTasks, parentIds, writesShuffle: shuffleId !== undefined, rdds: computed };
  };
  return plans.map(({ job: { id, name, callSite, stageIds } }) => {
    return { id, name, callSite, stages: stageIds.map(describeStage) };
  });
}
