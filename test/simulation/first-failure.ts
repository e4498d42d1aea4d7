import { pipelineOf } from "./pipelines/scenario.ts";
import { simulatePipeline } from "./pipelines/simulate.ts";
import { scenarioOf } from "./scenario.ts";
import { simulate } from "./simulate.ts";

/** Plays seeds from 1 until one fails. */
export async function firstFailure(
  last: number,
  pipelines = false,
  needs = /^/,
): Promise<{ seed: number; violation: string } | undefined> {
  for (let seed = 1; seed <= last; seed++) {
    if (pipelines && !needs.test(JSON.stringify(pipelineOf(seed)))) continue;
    const { violation } = await (pipelines ? simulatePipeline(pipelineOf(seed)) : simulate(scenarioOf(seed)));
    if (violation) return { seed, violation };
  }
  return undefined;
}
