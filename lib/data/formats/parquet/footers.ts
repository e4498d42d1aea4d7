import type { FileMetaData } from "hyparquet";
import { PermanentError } from "../../../core/errors.ts";
import { inParallel } from "../../../core/in-parallel.ts";
import type { BlobInfo, Blobs } from "../../../core/ports.ts";
import type { Columns } from "../../columns/column-type.ts";
import type { ReadScope } from "../file-bytes.ts";
import { ParquetFile } from "./parquet-file.ts";
import { storedColumns } from "./stored-schema.ts";

/** Footers can be large, so fewer are read at once than other objects. */
export const PARALLEL_FOOTERS = 16;

/**
 * What `use` makes of the footers of at most `count` files, spread evenly from the first to the last. A file that is
 * not Parquet is passed over: that is for the task that reads it to report.
 */
export async function sampleFooters<T>(
  files: readonly BlobInfo[],
  count: number,
  scope: ReadScope,
  use: (footer: FileMetaData, file: BlobInfo) => T,
): Promise<T[]> {
  const filled = files.filter((file) => file.size > 0);
  const found = await inParallel(
    spread(filled, count),
    async (file) => {
      try {
        return [use(await new ParquetFile(file, scope).metadata, file)];
      } catch (error) {
        if (error instanceof PermanentError) return [];
        throw error;
      }
    },
    PARALLEL_FOOTERS,
  );
  return found.flat(1) as T[];
}

/** The columns of a sample of files, as they are stored and as they were meant. */
export function sampleColumns(
  files: readonly BlobInfo[],
  count: number,
  blobs: Blobs,
): Promise<{ stored: Columns; meant: Columns }[]> {
  return sampleFooters(files, count, { files: blobs, metrics: { bytesRead: 0 } }, (footer) => ({
    stored: storedColumns(footer),
    meant: typedColumns(footer),
  }));
}

/** A file's columns, with the null type for a string column that holds only nulls. */
function typedColumns(footer: FileMetaData): Columns {
  const holdsValues = (name: string): boolean =>
    footer.row_groups.some(({ columns, num_rows }) => {
      const chunk = columns.find(({ meta_data }) => meta_data?.path_in_schema[0] === name);
      return chunk?.meta_data?.statistics?.null_count !== num_rows;
    });
  const isUntyped = (name: string): boolean => footer.num_rows > 0n && !holdsValues(name);
  return new Map(
    [...storedColumns(footer)].map(([name, type]) => [name, type === "string" && isUntyped(name) ? "null" : type]),
  );
}

function spread<T>(items: readonly T[], count: number): readonly T[] {
  if (items.length <= count) return items;
  return Array.from({ length: count }, (_, at) => items[Math.round((at * (items.length - 1)) / (count - 1))] as T);
}
