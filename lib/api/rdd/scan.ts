import type { Read, Scanned } from "../../core/holdings.ts";
import type { Runtime, Steps, TaskScope } from "../../core/runtime.ts";
import type { Api, OpenTable } from "../../data/tables/contract.ts";

/** A scan as every replay has it: without its splits. */
export interface SharedScan {
  readonly common: unknown;
  readonly partitions: number;
  readonly bytes: number;
  readonly files: number;
  readonly reads: readonly Read[];
  /** The splits of the partitions from `from` up to, not including, `to`. */
  splitsOf(from: number, to: number, task: TaskScope): Promise<unknown[]>;
}

/** A scan that the driver fills in once it knows. In tasks' replays it stays empty. */
export function blankScan(): { -readonly [Key in keyof Scanned]: Scanned[Key] } {
  return { files: [] };
}

/** Scans a table in the driver, for either API. A task then fetches only its own splits. */
export async function shareScan<A extends Api>(
  runtime: Runtime,
  open: (steps: Steps) => OpenTable<A> | Promise<OpenTable<A>>,
  request: A["request"],
): Promise<SharedScan> {
  const scan = blankScan();
  const { common, count, fetch } = await runtime.shareOut("scan input", async (steps) => {
    const table = await open(steps);
    const { partitions, files, ...rest } = await table.scan(steps, request);
    Object.assign(scan, table.origin, { files, batch: table.batch });
    return { common: { ...rest, files: files.length }, shares: partitions };
  });
  const splitsOf: SharedScan["splitsOf"] = async (from, to, task) => (await fetch(from, to, task)).flat();
  return { ...common, partitions: count, reads: [{ scan }], splitsOf };
}
