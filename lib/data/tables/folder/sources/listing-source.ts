import { checkOptions } from "../../../../core/checks.ts";
import type { InputPath, ListedFile, ReadOptions } from "../../../formats/options.ts";
import { type RecordFormat, wholeFile } from "../../../formats/splits.ts";
import type { RecordSource } from "../../contract.ts";
import { READ_RULES } from "../../option-rules.ts";
import { folderSource } from "./folder-source.ts";

/** A task will likely make a request for each of its files. */
const MAX_FILES_PER_PARTITION = 1000;

/** The files themselves, none of which is opened. */
export function listingSource(path: InputPath, options: ReadOptions = {}): RecordSource<ListedFile> {
  checkOptions(options, READ_RULES);
  const format: RecordFormat<ListedFile> = {
    cut({ conf }, files) {
      const wanted = Math.max(options.minPartitions ?? 1, conf["default.parallelism"]);
      const length = Math.min(files.length, Math.max(wanted, Math.ceil(files.length / MAX_FILES_PER_PARTITION)));
      const startOf = (partition: number): number => Math.floor((files.length * partition) / length);
      return Array.from({ length }, (_, at) => files.slice(startOf(at), startOf(at + 1)).map(wholeFile));
    },
    // One batch for each file, so that an error names the right one.
    *read(splits, task) {
      for (const { key, size, modifiedAt = 0, etag } of splits.map(({ file }) => file)) {
        task.inputFile = key;
        task.metrics.recordsRead += 1;
        yield [{ path: key, size, modified: new Date(modifiedAt), etag: etag.replace(/^"|"$/g, "") }];
      }
      task.inputFile = undefined;
    },
  };
  return folderSource(path, options, format, { asFiles: true });
}
