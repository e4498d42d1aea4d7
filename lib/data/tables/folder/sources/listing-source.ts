import { checkOptions } from "../../../../core/checks.ts";
import type { InputPath, ListedFile, ReadOptions } from "../../../formats/options.ts";
import type { Source } from "../../contract.ts";
import { READ_RULES } from "../../option-rules.ts";
import { checkInput, listInput } from "../listing/list-input.ts";

/** A task will likely make a request for each of its files. */
const MAX_FILES_PER_PARTITION = 1000;

/** The files themselves, none of which is opened. */
export function listingSource(path: InputPath, options: ReadOptions = {}): Source<ListedFile> {
  checkInput(path);
  checkOptions(options, READ_RULES);
  return {
    async plan(steps) {
      const files = await listInput(steps, path, options, { asFiles: true });
      const wanted = Math.max(options.minPartitions ?? 1, steps.conf["default.parallelism"]);
      const numPartitions = Math.min(files.length, Math.max(wanted, Math.ceil(files.length / MAX_FILES_PER_PARTITION)));
      const startOf = (partition: number): number => Math.floor((files.length * partition) / numPartitions);
      return {
        numPartitions,
        bytes: 0,
        async read(partition, task) {
          const own = files.slice(startOf(partition), startOf(partition + 1));
          // A batch for each, so that an error names the very file.
          function* batches(): Generator<ListedFile[]> {
            for (const { key, size, modifiedAt = 0, etag } of own) {
              task.inputFile = key;
              task.metrics.recordsRead += 1;
              yield [{ path: key, size, modified: new Date(modifiedAt), etag: etag.replace(/^"|"$/g, "") }];
            }
            task.inputFile = undefined;
          }
          return batches();
        },
      };
    },
  };
}
