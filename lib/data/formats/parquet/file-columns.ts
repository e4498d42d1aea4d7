import { closest } from "fastest-levenshtein";
import { PermanentError } from "../../../core/errors.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { partitionValues } from "../../hive-partitions.ts";
import type { InputFile } from "../../paths.ts";
import { sampleFooters } from "./footers.ts";
import { storedColumns } from "./stored-schema.ts";

/** How many footers to look at, in turn, for a column. One that was added is nearly always found in the first look. */
const LOOKS = [2, 32, 1000];

/** Tells a column that the table gained after a file was written from one that is misspelt. */
export class TableColumns {
  private readonly known = new Set<string>();
  private looks = 0;

  constructor(private readonly files: readonly InputFile[]) {}

  /** `available` is what the file `key` has in place of `name`. */
  async require(name: string, key: string, available: readonly string[], task: TaskScope): Promise<void> {
    for (const column of available) this.known.add(column);
    for (; !this.known.has(name) && this.looks < LOOKS.length; this.looks++) {
      const found = await sampleFooters(this.files, LOOKS[this.looks] ?? 0, task, (footer, file) => [
        ...storedColumns(footer).keys(),
        ...partitionValues(file as InputFile).keys(),
      ]);
      for (const column of found.flat()) this.known.add(column);
      task.progress();
    }
    if (this.known.has(name)) return;
    const others = Math.min(this.files.length, Math.max(...LOOKS)) - 1;
    throw new PermanentError(
      `${key} has no column "${name}"${others > 0 ? `, nor have ${others} other files of the input` : ""}. ` +
        `Did you mean "${closest(name, [...this.known])}"?`,
    );
  }
}

/** The name among `available` that is `name`, or else the only one that differs from it just in letter case. */
export function findColumn(name: string, available: readonly string[]): string | undefined {
  if (available.includes(name)) return name;
  const alike = available.filter((other) => other.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}
