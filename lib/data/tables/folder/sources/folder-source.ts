import type { InputPath, ReadOptions } from "../../../formats/options.ts";
import { type RecordFormat, type Split, totalBytes } from "../../../formats/splits.ts";
import type { Records, Source } from "../../contract.ts";
import { checkInput, type Listing, listInput } from "../listing/list-input.ts";

/** The files that a path leads to, as a table of records. */
export function folderSource<T, S extends Split>(
  path: InputPath,
  options: ReadOptions,
  { cut, read, count, columns }: RecordFormat<T, S>,
  listing?: Listing,
): Source<Records<T>, S, undefined> {
  checkInput(path);
  return {
    read,
    count,
    async open(steps) {
      const { files, batch } = await listInput(steps, path, options, listing);
      const size = { bytes: totalBytes(files), files };
      return {
        batch,
        describe: async (steps) => (await columns?.(steps, files)) ?? new Map(),
        scan: async (steps) => ({ ...size, partitions: await cut(steps, files), common: undefined }),
      };
    },
  };
}
