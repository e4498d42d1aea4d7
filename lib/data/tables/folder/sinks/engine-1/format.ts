import { FlintworkError } from "../../../../../core/errors.ts";
import type { ParquetSaveOptions } from "../../../../formats/options.ts";
import type { FileFormat, WrittenFile } from "../write-partition.ts";

/** How runs of engine 1 write Parquet: each file infers its own types, and none is written again. */
export function engine1Format(options: ParquetSaveOptions): FileFormat {
  return {
    extension: ".parquet",
    writesEmpty: options.schema !== undefined,
    async open(file) {
      const { RowGroupWriter } = await import("./row-group-writer.ts");
      return new RowGroupWriter(file, options);
    },
    checkTogether,
  };
}

function checkTogether([first, ...rest]: readonly WrittenFile[]): void {
  const other = rest.find((file) => file.signature !== first?.signature);
  if (!first || !other) return;
  throw new FlintworkError(
    `The columns inferred for ${first.name} (${first.signature}) differ from those for ${other.name} ` +
      `(${other.signature}). Give saveAsParquet a schema.`,
  );
}
