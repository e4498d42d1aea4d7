import type { BlobInfo } from "../../../../core/ports.ts";
import type { Steps } from "../../../../core/runtime.ts";
import { type InputColumn, mergeColumns, type ReadAs } from "../../../columns/column-type.ts";

const FOOTERS = 100;

/** The types of an input's columns, by a sample of its footers, for a save to keep. */
export async function inputColumns(
  steps: Steps,
  input: readonly BlobInfo[],
  { decimals, timestamps, columns }: ReadAs & { readonly columns?: readonly string[] },
): Promise<Map<string, InputColumn>> {
  const types = await steps.step("read column types", [], async ({ files }) => {
    const [{ sampleFooters }, { storedColumns }, { typedColumns }] = await Promise.all([
      import("../../../formats/parquet/footers.ts"),
      import("../../../formats/parquet/stored-schema.ts"),
      import("../sinks/table-columns.ts"),
    ]);
    const sampled = await sampleFooters(input, FOOTERS, { files, metrics: { bytesRead: 0 } }, (footer) => ({
      stored: storedColumns(footer),
      meant: typedColumns(footer),
    }));
    return mergeColumns([...sampled.map((file) => file.meant), ...sampled.map((file) => file.stored)]);
  });
  const read = [...types].filter(([name]) => columns?.includes(name) ?? true);
  return new Map(read.map(([name, type]) => [name, { type, decimals, timestamps }]));
}
