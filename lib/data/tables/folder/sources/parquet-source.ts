import { checkOptions, oneOf } from "../../../../core/checks.ts";
import type { InputPath, ParquetOptions, ParquetRow } from "../../../formats/options.ts";
import { mayCut } from "../../../formats/read-files.ts";
import { cutEvenly, packSplits, splitSize, totalBytes, wholeFile } from "../../../formats/splits.ts";
import type { Batches } from "../../../shuffle/batches.ts";
import type { Source } from "../../contract.ts";
import { names, RECORD_RULES } from "../../option-rules.ts";
import { checkInput, listInput } from "../listing/list-input.ts";
import { inputColumns } from "./input-columns.ts";

const NEED_READING = ["schema", "columns", "onInvalid", "onCorruptFile"];

export function parquetSource<const O extends ParquetOptions = ParquetOptions>(
  path: InputPath,
  options: O = {} as O,
): Source<ParquetRow<O>> {
  checkInput(path);
  checkOptions<ParquetOptions>(options, {
    ...RECORD_RULES,
    columns: names,
    decimals: oneOf("number", "string"),
    timestamps: oneOf("date", "string"),
  });
  return {
    async plan(steps) {
      const files = await listInput(steps, path, options);
      const size = splitSize(files, steps.conf, options);
      const splits = files.flatMap((file) => (mayCut(options) ? cutEvenly(file, size) : wholeFile(file)));
      const partitions = packSplits(splits, size);
      // Other options can drop rows or find a mistake, and only reading would show that.
      const isCountable = Object.keys(options).every((name) => !NEED_READING.includes(name));
      return {
        numPartitions: partitions.length,
        bytes: totalBytes(files),
        async read(partition, task) {
          const { readRowGroups } = await import("../../../formats/parquet/read-row-groups.ts");
          const rowOptions = { ...options, readAs: () => options };
          return readRowGroups(partitions[partition] ?? [], files, rowOptions, task) as Batches<ParquetRow<O>>;
        },
        count: isCountable
          ? async (partition, task) =>
              (await import("../../../formats/parquet/read-row-groups.ts")).countRows(partitions[partition] ?? [], task)
          : undefined,
        columns: (later) => inputColumns(later, files, options),
      };
    },
  };
}
