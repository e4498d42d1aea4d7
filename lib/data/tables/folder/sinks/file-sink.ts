import type { BlobInfo } from "../../../../core/ports.ts";
import type { Steps } from "../../../../core/runtime.ts";
import type { SaveOptions } from "../../../formats/options.ts";
import { checkPath } from "../../../paths.ts";
import type { RecordSink } from "../../contract.ts";
import type { StagedFile } from "../publishing/destination.ts";
import { type SaveMode, saveFiles } from "../publishing/save-files.ts";
import { gathered } from "./gather.ts";
import { type FileFormat, type WrittenFile, writePartition } from "./write-partition.ts";

/** A folder of part files in one format. `settle` is given all of them, and may refuse or rename them. */
export function fileSink<T, Signature>(
  path: string,
  options: SaveMode & Pick<SaveOptions, "targetFileSize">,
  formatFor: (steps: Steps, kept: readonly BlobInfo[]) => FileFormat<Signature> | Promise<FileFormat<Signature>>,
  settle: (files: WrittenFile<Signature>[], steps: Steps) => StagedFile[] = (files) => files,
): RecordSink<T> {
  checkPath(path);
  const partitionBy = [options.partitionBy ?? []].flat();
  return {
    save: (steps, { run }) =>
      saveFiles(steps, path, options, {
        async stage(staging, kept) {
          const format = await formatFor(steps, kept);
          const write = await gathered(run, options, () => format);
          const written = await write((batches, task) => writePartition(batches, task, format, partitionBy, staging));
          return settle(written.flat(), steps);
        },
      }),
  };
}
