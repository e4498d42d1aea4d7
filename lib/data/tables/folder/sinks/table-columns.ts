import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import { type Columns, mergeColumns } from "../../../columns/column-type.ts";
import { sampleColumns } from "../../../formats/parquet/footers.ts";
import { isHidden } from "../../../paths.ts";

const PAGES = 5;
const FOOTERS = 32;

/** The first few thousand files of a folder that hold records and, by their names in it, are to stay. */
export async function filesThatStay(
  files: Blobs,
  folder: string,
  stays: (name: string) => boolean,
): Promise<BlobInfo[]> {
  const found: BlobInfo[] = [];
  let after: string | undefined;
  for (let page = 0; page < PAGES; page++) {
    const { blobs, more } = await files.list(folder, after);
    for (const blob of blobs) {
      const name = blob.key.slice(folder.length);
      if (!name.split("/").some(isHidden) && stays(name)) found.push(blob);
    }
    if (!more) break;
    // Staged files may fill many pages.
    after = blobs.at(-1)?.key.replace(/(?<=\/_temporary-[^/]*\/)[^/]*$/, "\u{10FFFF}");
  }
  return found;
}

/**
 * The columns of a table, by a sample of its files. Many writers call a column of nulls a string, so that type gives
 * way to any other file's, and to one in `schema`. Some repeat in the files what the folders' names hold.
 */
export async function tableColumns(
  files: Blobs,
  table: readonly BlobInfo[],
  partitionBy: readonly string[],
  schema: Columns | undefined,
): Promise<Columns> {
  const sampled = await sampleColumns(table, FOOTERS, files);
  const foreign = sampled.length === 0 && table.find(({ size }) => size > 0);
  if (foreign) {
    throw new FlintworkError(
      `${foreign.key} is not Parquet, so the table would be of two formats. Choose another path.`,
    );
  }
  const meant = mergeColumns(sampled.map((file) => file.meant));
  const columns = new Map(mergeColumns(sampled.map((file) => file.stored)));
  for (const [name, type] of meant) {
    if (type !== "null" || (schema?.get(name) ?? "string") !== "string") columns.set(name, type);
  }
  for (const name of partitionBy) columns.delete(name);
  return columns;
}
