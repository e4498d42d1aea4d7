import type { Runtime, Steps, TaskScope } from "../../core/runtime.ts";
import type { Scan } from "../../data/tables/contract.ts";

/** A scan as every replay has it: without its splits. */
export interface SharedScan extends Omit<Scan, "partitions"> {
  readonly partitions: number;
  /** The splits of the partitions from `from` up to, not including, `to`. */
  splitsOf(from: number, to: number, task: TaskScope): Promise<unknown[]>;
}

/** Scans a table in the driver, for either API. A task then fetches only its own splits. */
export async function shareScan(runtime: Runtime, scan: (steps: Steps) => Promise<Scan>): Promise<SharedScan> {
  const { common, count, fetch } = await runtime.shareOut("scan input", async (steps) => {
    const { partitions, ...rest } = await scan(steps);
    return { common: rest, shares: partitions };
  });
  return { ...common, partitions: count, splitsOf: async (from, to, task) => (await fetch(from, to, task)).flat() };
}
