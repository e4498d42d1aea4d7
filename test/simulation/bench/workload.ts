import type { Throughput } from "../../../lib/backends/aws/table-throughput.ts";
import type { Audit } from "../checks/audit.ts";
import type { SizedSceneName } from "../programs/scenes.ts";
import type { PlannedRun } from "../scenario.ts";
import { simulate } from "../simulate.ts";
import type { Cloud } from "../world/cloud.ts";
import { deploymentFor } from "../world/deployment.ts";
import { NO_FAULTS } from "../world/faults.ts";

export interface Workload {
  readonly scene: SizedSceneName;
  readonly size: number;
  readonly executors: number;
  readonly taskMs: number;
  /** In place of what the construct asks for. */
  readonly throughput?: Throughput | undefined;
  readonly cancel?: PlannedRun["cancel"];
  /** Told how much CPU time each of the scheduler's steps really took. */
  onSchedulerCpu?(ms: number): void;
  watch?(cloud: Cloud, audit: Audit): void;
}

/** One line of the report. */
export type Figure = readonly [name: string, value: string];

/** Runs one program with default settings and no faults, under all of the simulator's checks. */
export async function play(workload: Workload): Promise<Cloud> {
  const { scene, size, executors, taskMs, cancel, onSchedulerCpu = () => {}, watch } = workload;
  const asked = deploymentFor(executors, { median: taskMs, p99: taskMs });
  const deployment = {
    ...asked,
    throughput: workload.throughput ?? asked.throughput,
    alikeTasks: scene === "alike" ? {} : undefined,
    onSchedulerCpu,
  };
  const run = { id: "run", at: [0], args: { scenes: scene, size: String(size) }, conf: {}, cancel };
  const scenario = { seed: 1, deployment, faults: NO_FAULTS, runs: [run], workers: [] };
  const { cloud, violation } = await simulate(scenario, process.env.TRACE ? console.log : undefined, watch);
  if (violation) throw new Error(violation);
  return cloud;
}

export function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))] ?? NaN;
}

export const seconds = (...times: number[]): string => times.map((ms) => `${(ms / 1000).toFixed(1)} s`).join("; ");
export const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;
export const dollars = (amount: number): string => `$${amount.toFixed(4)}`;
