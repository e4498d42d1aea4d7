// The columns that `column=value/` folders give. The listing alone decides their names, types and values, so a filter
// can skip a folder without a look at its files. A file's own copy of such a column must agree with its folder.
import { preview } from "../../core/preview.ts";
import { partitionValues } from "../hive-partitions.ts";
import { folderOf, type InputFile } from "../paths.ts";
import type { Column } from "./sql-text.ts";
import { type Field, NULL, named } from "./sql-types.ts";
import type { Folders, ScanRequest } from "./table-source.ts";
import { widerLeaf } from "./unite-types.ts";

/** A column whose folders all have whole numbers is a number. `month=01` is text, as it would lose its zero. */
export function folderColumns(files: readonly InputFile[]): Column[] {
  const columns = new Map<string, Column>();
  for (const file of new Map(files.map((each) => [folderOf(each.key), each])).values()) {
    for (const [spelling, value] of partitionValues(file)) {
      const { name, type } = columns.get(spelling.toLowerCase()) ?? { name: spelling, type: NULL };
      const own = !value ? NULL : /^(0|-?[1-9]\d{0,17})$/.test(value) ? "BIGINT" : "VARCHAR";
      columns.set(name.toLowerCase(), { name, type: widerLeaf(type, own) });
    }
  }
  return [...columns.values()];
}

/** The names of those that the user has not left to the files. */
export function decidedByFolders(columns: readonly Column[], fromFiles: readonly string[] = []): string[] {
  const left = fromFiles.map((name) => ({ name }));
  return columns.map(({ name }) => name).filter((name) => !named(left, name));
}

/** The files' own columns and the folders'. Those that are `inFolders` take nothing from the files but their place. */
export function withFolders(own: readonly Field[], folders: readonly Column[], inFolders: readonly string[]): Field[] {
  const shared = own.map((field) => {
    const column = named(folders, field.name);
    return column && inFolders.includes(column.name) ? { ...field, ...column } : field;
  });
  return [...shared, ...folders.filter(({ name }) => !named(own, name))];
}

/**
 * `undefined` if the file is in no such folder. Names in SQL have no letter case. An empty value is a missing one, as
 * it is when folders are written.
 */
export function folderValue(file: InputFile, column: string): string | null | undefined {
  const found = [...partitionValues(file)].findLast(([name]) => name.toLowerCase() === column.toLowerCase());
  return found && (found[1] || null);
}

/** What follows a file's own value, in the error that refuses it. */
export function unlikeFolder(column: string, inFolder: string | null): string {
  const help = `To read the files' own values, set fromFiles: ${JSON.stringify([column])}.`;
  return `, but its folder says ${preview(inFolder)}. ${help}`;
}

/** Groups files by their folders' values, so that a query's filter can be tried once for each group. */
export function groupByFolder(
  files: readonly InputFile[],
  columns: readonly string[],
): { folders: Folders; filesIn(wanted: ScanRequest["folders"]): InputFile[] } {
  const indexes = new Map<string, number>();
  const groups = files.map((file) => {
    const values = columns.map((column) => folderValue(file, column));
    // The file is in no such folder, so no filter can skip it.
    if (values.includes(undefined)) return undefined;
    const key = JSON.stringify(values);
    return indexes.get(key) ?? indexes.set(key, indexes.size).size - 1;
  });
  return {
    folders: { columns, values: [...indexes.keys()].map((key) => JSON.parse(key)) },
    filesIn(wanted) {
      const kept = new Set([undefined, ...(wanted ?? indexes.values())]);
      return files.filter((_, index) => kept.has(groups[index]));
    },
  };
}
