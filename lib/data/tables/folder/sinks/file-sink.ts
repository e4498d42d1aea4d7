import type { SaveOptions } from "../../../formats/options.ts";
import { checkPath } from "../../../paths.ts";
import type { RecordSink } from "../../contract.ts";
import { type SaveMode, saveFiles } from "../publishing/save-files.ts";
import { gathered } from "./gather.ts";
import { type FileFormat, writePartition } from "./write-partition.ts";

/** A folder of part files in one format. */
export function fileSink<T>(
  path: string,
  options: SaveMode & Pick<SaveOptions, "targetFileSize">,
  format: FileFormat,
): RecordSink<T> {
  checkPath(path);
  const partitionBy = [options.partitionBy ?? []].flat();
  return {
    save: (steps, { run }) =>
      saveFiles(steps, path, options, {
        async stage(staging) {
          const write = await gathered(run, options, () => format);
          return (await write((batches, task) => writePartition(batches, task, format, partitionBy, staging))).flat();
        },
      }),
  };
}
