import type { PlannedRun, Scenario } from "./scenario.ts";
import { type Simulation, simulate } from "./simulate.ts";
import { deploymentFor } from "./world/deployment.ts";
import { NO_FAULTS } from "./world/faults.ts";

// Loads that a team might put on one stack, which the benchmark plays at full size and the tests at a small one.

/** The construct's defaults, in an account with Lambda's default quota. */
export function defaultStack(taskMs: number): Omit<Scenario, "runs"> {
  const deployment = { ...deploymentFor(200, { median: taskMs, p99: taskMs }), concurrency: 1000 };
  return { seed: 1, deployment, faults: NO_FAULTS, workers: [] };
}

export function fourTasks(times: readonly number[]): PlannedRun[] {
  return times.map((at, index) => ({ id: `small-${index}`, at: [at], args: { scenes: "wide", size: "4" }, conf: {} }));
}

/** Runs that spend `seconds` in one `sc.once`. */
export function slowRuns(count: number, seconds: number): PlannedRun[] {
  const args = { scenes: "slowOnce", size: String(seconds) };
  return Array.from({ length: count }, (_, index) => ({ id: `slow-${index}`, at: [0], args, conf: {} }));
}

export function evenly(count: number, gapMs: number, firstAt = 0): number[] {
  return Array.from({ length: count }, (_, index) => firstAt + index * gapMs);
}

/** Throws if a check fails. `tookMs` has each run of `fourTasks`, from its submission to its end. */
export async function playLoad(
  scenario: Scenario,
  watch?: Parameters<typeof simulate>[2],
): Promise<Simulation & { readonly tookMs: number[] }> {
  const submittedAt = new Map(scenario.runs.map(({ id, at }) => [id, Math.min(...at)]));
  const tookMs: number[] = [];
  const simulation = await simulate(scenario, process.env.TRACE ? console.log : undefined, (cloud, audit) => {
    cloud.onRunEnded.push(({ runId }) => {
      if (runId.startsWith("small-")) tookMs.push(cloud.around.timeline.now - (submittedAt.get(runId) ?? NaN));
    });
    watch?.(cloud, audit);
  });
  if (simulation.violation) throw new Error(simulation.violation);
  return { ...simulation, tookMs };
}
