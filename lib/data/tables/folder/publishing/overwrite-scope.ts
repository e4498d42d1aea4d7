// Which of a destination's folders an overwrite empties.
import type { Rule } from "../../../../core/checks.ts";
import { FlintworkError } from "../../../../core/errors.ts";
import { exactDateText } from "../../../exact-text.ts";
import type { PartitionValue } from "../../../formats/options.ts";
import { escapeName, parseFolder, partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf } from "../../../paths.ts";
import type { FolderTest } from "../pages.ts";
import type { Destination, StagedFile } from "./destination.ts";

const isValue = (value: unknown): boolean =>
  value === null || value instanceof Date || ["string", "number", "bigint", "boolean"].includes(typeof value);

export const overwriteRule: Rule = {
  expected: 'true, false, "all", or { partitions } with a value or an array of values for one or more columns',
  accepts(value) {
    if (typeof value === "boolean" || value === "all") return true;
    const { partitions, ...others } = Object(value);
    const lists = typeof partitions === "object" && !Array.isArray(partitions) ? Object.values(partitions ?? {}) : [];
    return Object.keys(others).length === 0 && lists.length > 0 && lists.flat().every(isValue);
  },
};

export function checkScope({ overwrite, partitionBy }: Destination): void {
  const columns = typeof overwrite === "object" ? Object.keys(overwrite.partitions) : [];
  const stray = columns.find((column) => !partitionBy.includes(column));
  if (stray)
    throw new FlintworkError(`overwrite names partitions of "${stray}", which is not in this save's partitionBy.`);
}

/** Folders are relative to the destination. Throws if a file lies outside the partitions that the save names. */
export function emptiedBy(destination: Destination, files: readonly StagedFile[]): (folder: string) => boolean {
  const { overwrite, named, partitionBy } = destination;
  if (!overwrite || named) return () => false;
  if (overwrite === "all" || partitionBy.length === 0) return () => true;
  const typed = [...new Set(files.flatMap((file) => file.typedColumns ?? []))];
  if (overwrite === true) {
    const written = new Set(
      [...new Set(files.map(({ name }) => folderOf(name)))].map((each) => partitionIdentity(each, typed)),
    );
    return remembered((folder) => written.has(partitionIdentity(folder, typed)));
  }

  const lists = Object.entries(overwrite.partitions).map(([column, values]) => [column, [values].flat()] as const);
  const isTyped = (value: PartitionValue): boolean => typeof value !== "string" && typeof value !== "object";
  typed.push(...lists.flatMap(([column, values]) => (values.some(isTyped) ? [column] : [])));
  const wanted = lists.map(
    ([column, values]) => new Set(values.map((value) => partitionIdentity(folderFor(column, value), typed))),
  );
  const isNamed = remembered((folder) => {
    const parts = partitionIdentity(folder, typed).split("/");
    return wanted.every((values) => parts.some((part) => values.has(part)));
  });
  const outside = files.find(({ name }) => !isNamed(folderOf(name)));
  if (!outside) return isNamed;
  throw new FlintworkError(
    `This save has rows for ${folderOf(outside.name)}, which is not among the partitions that overwrite names. Nothing was changed.`,
  );
}

/**
 * Says of one folder's name, at any depth, whether an overwrite of partitions may have to know what is in it. That is
 * so if it may be emptied, or if it is in one of the `touched` paths. It errs towards yes.
 */
export function concerning({ overwrite, partitionBy }: Destination, touched: readonly string[]): FolderTest {
  const lists = typeof overwrite === "object" ? Object.entries(overwrite.partitions) : undefined;
  const columns = lists?.map(([column]) => column) ?? partitionBy;
  const named = (lists ?? []).flatMap(([column, values]) => [values].flat().map((value) => folderFor(column, value)));
  const folders = [...new Set(touched.map(folderOf)), ...named];
  const wanted = new Set(folders.flatMap((folder) => partitionIdentity(folder, partitionBy).split("/")));
  return (name) => !columns.includes(parseFolder(name)?.[0] ?? "") || wanted.has(partitionIdentity(name, partitionBy));
}

function folderFor(column: string, value: PartitionValue): string {
  return `${escapeName(column)}=${escapeName(value instanceof Date ? exactDateText(value) : String(value ?? ""))}`;
}

/** Caches the answers, because a folder is tested once for each of its files. */
function remembered(test: (folder: string) => boolean): (folder: string) => boolean {
  const answers = new Map<string, boolean>();
  return (folder) => answers.get(folder) ?? (answers.set(folder, test(folder)).get(folder) as boolean);
}
