import { checkOptions, oneOf } from "../../../../core/checks.ts";
import { mergeColumns } from "../../../columns/column-type.ts";
import type { InputPath, ParquetOptions, ParquetRow } from "../../../formats/options.ts";
import { mayCut } from "../../../formats/read-files.ts";
import { cutAndPack, type RecordFormat, splitSize } from "../../../formats/splits.ts";
import type { RecordSource } from "../../contract.ts";
import { names, RECORD_RULES } from "../../option-rules.ts";
import { folderSource } from "./folder-source.ts";

const FOOTERS = 100;
const NEED_READING = ["schema", "columns", "onInvalid", "onCorruptFile"];

export function parquetSource<const O extends ParquetOptions = ParquetOptions>(
  path: InputPath,
  options: O = {} as O,
): RecordSource<ParquetRow<O>> {
  checkOptions<ParquetOptions>(options, {
    ...RECORD_RULES,
    columns: names,
    decimals: oneOf("number", "string"),
    timestamps: oneOf("date", "string"),
  });
  return folderSource(path, options, parquetFormat(options)) as RecordSource<ParquetRow<O>>;
}

/** The library is loaded only in the tasks and steps that use it: the body may not wait for an import. */
function parquetFormat(options: ParquetOptions): RecordFormat<unknown> {
  const { columns, decimals, timestamps } = options;
  // Other options can drop rows or find a mistake, and only reading would show that.
  const isCountable = Object.keys(options).every((name) => !NEED_READING.includes(name));
  return {
    async cut(steps, files) {
      if (columns) {
        await steps.step("find columns", [columns], async (io) => {
          const { requireColumns } = await import("../../../formats/parquet/file-columns.ts");
          await requireColumns(columns, files, { files: io.files, metrics: { bytesRead: 0 } });
        });
      }
      return cutAndPack(files, splitSize(files, steps.conf, options), () => mayCut(options));
    },
    async *read(splits, task) {
      const { readRowGroups } = await import("../../../formats/parquet/read-row-groups.ts");
      yield* readRowGroups(splits, { ...options, readAs: () => options }, task);
    },
    count: isCountable
      ? async (splits, task) => (await import("../../../formats/parquet/read-row-groups.ts")).countRows(splits, task)
      : undefined,
    async columns(steps, files) {
      const types = await steps.step("read column types", [files], async (io) => {
        const { sampleColumns } = await import("../../../formats/parquet/footers.ts");
        const sampled = await sampleColumns(files, FOOTERS, io.files);
        return mergeColumns([...sampled.map((file) => file.meant), ...sampled.map((file) => file.stored)]);
      });
      const read = [...types].filter(([name]) => columns?.includes(name) ?? true);
      return new Map(read.map(([name, type]) => [name, { type, decimals, timestamps }]));
    },
  };
}
