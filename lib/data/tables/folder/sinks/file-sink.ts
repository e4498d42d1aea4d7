import type { SaveOptions } from "../../../formats/options.ts";
import { checkPath } from "../../../paths.ts";
import type { Sink } from "../../contract.ts";
import { type SaveMode, saveFiles } from "../publishing/save-files.ts";
import { gathered } from "./gather.ts";
import { type FileFormat, writePartition } from "./write-partition.ts";

/** A folder of part files in one format. */
export function fileSink<T>(
  path: string,
  options: SaveMode & Pick<SaveOptions, "targetFileSize">,
  format: FileFormat,
): Sink<T> {
  checkPath(path);
  const partitionBy = [options.partitionBy ?? []].flat();
  return {
    save: (steps, runJob) =>
      saveFiles(steps, path, options, {
        async stage(staging) {
          // Even an idle `await` would change the order of a run's requests.
          const write = options.targetFileSize ? await gathered(runJob, options, () => format) : runJob;
          return (await write((batches, task) => writePartition(batches, task, format, partitionBy, staging))).flat();
        },
        check: (files) => format.checkTogether?.(files),
      }),
  };
}
