import { parseFolder, partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf } from "../../../paths.ts";
import type { StagedFile } from "./destination.ts";

const DAY = /^[+-]?\d{4,}-\d\d-\d\d$/;
const INSTANT = /^[+-]?\d{4,}-\d\d-\d\d[T ]\d\d:/;

/**
 * A task names a `Date` at midnight as its day, since it cannot know that the column holds hours. Other tools need one
 * spelling, so such folders become instants if any other is one: of this save, or among the table's `existing` names.
 */
export function withDatesAlike<File extends StagedFile>(
  files: readonly File[],
  existing: readonly string[],
): readonly File[] {
  const untyped = new Set(files.flatMap(({ untypedDates }) => untypedDates ?? []));
  if (untyped.size === 0) return files;
  const own = [...new Set(files.map(({ name }) => folderOf(name)))];
  const written = new Set(own.map((folder) => partitionIdentity(folder)));
  const others = existing.map(folderOf).filter((folder) => !written.has(partitionIdentity(folder)));
  const timed = new Set<string>();
  for (const folder of [...own, ...others].flatMap((path) => path.split("/"))) {
    const [column = "", value] = parseFolder(folder) ?? [];
    if (untyped.has(column) && INSTANT.test(value ?? "")) timed.add(column);
  }

  function respelt(folder: string): string {
    const [column = "", value] = parseFolder(folder) ?? [];
    return timed.has(column) && DAY.test(value ?? "") ? `${folder}T00%3A00%3A00.000Z` : folder;
  }
  const renamed = files.map((file) => ({ ...file, name: file.name.split("/").map(respelt).join("/") }));
  // A column of both dates and text may have both spellings of one midnight, and neither file may replace the other.
  return new Set(renamed.map(({ name }) => name)).size === files.length ? renamed : files;
}
