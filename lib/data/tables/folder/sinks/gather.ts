import { rmSync, statSync } from "node:fs";
import { positiveSize } from "../../../../core/conf/value-types.ts";
import type { TaskScope } from "../../../../core/runtime.ts";
import { sizeOf } from "../../../codec/size-of.ts";
import type { SaveOptions } from "../../../formats/options.ts";
import type { Batches } from "../../../shuffle/batches.ts";
import type { WriteJob } from "../../contract.ts";
import { type FileFormat, folderNamer, heldLimit } from "./write-partition.ts";

const SAMPLE_RECORDS = 50_000;
/** Each file takes a request to upload, so a task is given only so many, however small they are. */
const FOLDERS_PER_TASK = 200;

/** The tasks from `first`, each of which writes one file of a folder. */
interface Share {
  readonly first: number;
  readonly tasks: number;
}

/**
 * Applies `targetFileSize`. One job measures each folder, and the job that is returned shuffles a folder's records to
 * as many tasks as it should have files. So a value that most records have is not left to one task.
 */
export async function gathered<T>(
  runJob: WriteJob<T>,
  options: Pick<SaveOptions, "partitionBy" | "targetFileSize">,
  formatFor: (task: TaskScope) => FileFormat<unknown>,
): Promise<WriteJob<T>> {
  const size = positiveSize.parse(options.targetFileSize ?? "");
  if (size === undefined) return runJob;
  const partitionBy = [options.partitionBy ?? []].flat();
  const totals = new Map<string, number>();
  for (const measured of await runJob((batches, task) => measure(batches, task, formatFor(task), partitionBy))) {
    for (const [folder, bytes] of measured) totals.set(folder, (totals.get(folder) ?? 0) + bytes);
  }
  const { shares, numPartitions } = shareOut(totals, size);

  function router(task: TaskScope): (record: T) => number {
    const namer = folderNamer(formatFor(task), partitionBy);
    const dealt = new Map<string, number>();
    return (record) => {
      const folder = namer.folderOf(record);
      // A program that is not deterministic may produce a folder that the measuring job did not see.
      const { first, tasks } = shares.get(folder) ?? { first: 0, tasks: 1 };
      const turn = dealt.get(folder) ?? task.context.partitionId;
      dealt.set(folder, turn + 1);
      return first + (turn % tasks);
    };
  }

  return (write) => runJob(write, { numPartitions, router });
}

/** About how many bytes of files each folder's records make: their size in memory, scaled by writing a sample. */
async function measure(
  batches: Batches<unknown>,
  task: TaskScope,
  format: FileFormat<unknown>,
  partitionBy: readonly string[],
): Promise<[folder: string, bytes: number][]> {
  const namer = folderNamer(format, partitionBy);
  const scratch = task.scratchFile();
  const writer = await format.open(scratch);
  const inMemory = new Map<string, number>();
  const sample = { records: 0, bytes: 0 };
  for await (const batch of batches) {
    for (const [folder, records] of namer.group(batch)) {
      const bytes = records.reduce((sum: number, record) => sum + sizeOf(record), 0);
      inMemory.set(folder, (inMemory.get(folder) ?? 0) + bytes);
      if (sample.records >= SAMPLE_RECORDS || sample.bytes >= heldLimit(task)) continue;
      writer.write(records);
      sample.records += records.length;
      sample.bytes += bytes;
    }
    task.progress();
  }
  if (sample.records === 0) return [];
  await writer.close();
  const ratio = statSync(scratch).size / sample.bytes;
  rmSync(scratch);
  return [...inMemory].map(([folder, bytes]) => [folder, bytes * ratio]);
}

/** A large folder gets tasks of its own, and small ones share a task. */
function shareOut(
  totals: ReadonlyMap<string, number>,
  size: number,
): { shares: Map<string, Share>; numPartitions: number } {
  const shares = new Map<string, Share>();
  let numPartitions = 0;
  let shared = { first: 0, room: -1, folders: 0 };
  for (const [folder, bytes] of totals) {
    const tasks = Math.round(bytes / size);
    if (tasks > 1) {
      shares.set(folder, { first: numPartitions, tasks });
      numPartitions += tasks;
      continue;
    }
    if (bytes > shared.room || shared.folders === FOLDERS_PER_TASK) {
      shared = { first: numPartitions++, room: size, folders: 0 };
    }
    shares.set(folder, { first: shared.first, tasks: 1 });
    shared.room -= bytes;
    shared.folders += 1;
  }
  return { shares, numPartitions: Math.max(1, numPartitions) };
}
