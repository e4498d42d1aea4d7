import { parseFolder, partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf } from "../../../paths.ts";
import type { StagedFile } from "./destination.ts";

const DAY = /^[+-]?\d{4,}-\d\d-\d\d$/;
const INSTANT = /^[+-]?\d{4,}-\d\d-\d\d[T ]\d\d:/;

const MIDNIGHT = "T00%3A00%3A00.000Z";

/**
 * Other tools need one spelling in a column's folders, and a task cannot know what the rest are: of this save, or among
 * the table's `existing` names. So a `Date` that it named as its day becomes an instant if any other is one. And a
 * query's timestamps become days if they are all at midnight, and the table has only days.
 */
export function withDatesAlike<File extends StagedFile>(
  files: readonly File[],
  existing: readonly string[],
): readonly File[] {
  const untyped = new Set(files.flatMap(({ untypedDates }) => untypedDates ?? []));
  const timestamps = new Set(files.flatMap((file) => file.timestamps ?? []));
  if (untyped.size + timestamps.size === 0) return files;
  const [own, before] = [foldersOf(files.map(({ name }) => name)), foldersOf(existing)];
  const written = new Set(own.map((folder) => partitionIdentity(folder)));
  const after = [...own, ...before.filter((folder) => !written.has(partitionIdentity(folder)))];
  const timed = [...untyped].filter((column) => valuesOf(column, after).some((value) => INSTANT.test(value)));
  const daily = [...timestamps].filter((column) => {
    const old = valuesOf(column, before);
    const areMidnights = valuesOf(column, own).every((value) => value.endsWith(decodeURIComponent(MIDNIGHT)));
    return areMidnights && old.length > 0 && old.every((value) => DAY.test(value));
  });

  function respelt(folder: string): string {
    const [column = "", value] = parseFolder(folder) ?? [];
    if (daily.includes(column)) return folder.replace(MIDNIGHT, "");
    return timed.includes(column) && DAY.test(value ?? "") ? folder + MIDNIGHT : folder;
  }
  const renamed = files.map((file) => ({ ...file, name: file.name.split("/").map(respelt).join("/") }));
  // A column of both dates and text may have both spellings of one midnight, and neither file may replace the other.
  return new Set(renamed.map(({ name }) => name)).size === files.length ? renamed : files;
}

function foldersOf(names: readonly string[]): string[] {
  return [...new Set(names.map(folderOf))];
}

/** Without nulls. */
function valuesOf(column: string, folders: readonly string[]): string[] {
  return folders
    .flatMap((path) => path.split("/").map((folder) => parseFolder(folder)))
    .flatMap((part) => (part?.[0] === column && part[1] ? [part[1]] : []));
}
