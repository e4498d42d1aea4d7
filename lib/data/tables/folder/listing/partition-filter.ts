import type { Rule } from "../../../../core/checks.ts";
import { FlintworkError } from "../../../../core/errors.ts";
import type { PartitionChoice } from "../../../formats/options.ts";
import { partitionIdentity, partitionValues } from "../../../hive-partitions.ts";
import type { InputFile } from "../../../paths.ts";

export type PartitionValues = ReadonlyMap<string, string | null>;

/** Chooses `column=value/` folders while they are listed, in the driver. What it rules out is never listed. */
export interface PartitionFilter {
  /** The columns that it looks at. Below a folder that settles them all, the listing goes the quick way. */
  readonly columns: readonly string[];
  /**
   * For each folder, whether it may hold wanted rows. A folder has the values of those that it lies in too. A column
   * that it lacks may be settled further down, or be in the files, so that must not rule it out.
   */
  keeps(folders: readonly PartitionValues[]): readonly boolean[] | Promise<readonly boolean[]>;
}

const isValue = (value: unknown): boolean => value === null || typeof value === "string";

export const partitionChoices: Rule = {
  expected: "an object with, for each column, a string, an array of strings or a function",
  accepts: (choices) =>
    typeof choices === "object" &&
    choices !== null &&
    !(Symbol.iterator in choices) &&
    Object.values(choices).every((choice) => typeof choice === "function" || [choice].flat().every(isValue)),
};

/** The readers' option `partitionFilter`, together with any other filter. */
export function filterOf(
  choices: Readonly<Record<string, PartitionChoice>> = {},
  other?: PartitionFilter,
): PartitionFilter | undefined {
  const tests = Object.entries(choices).map(([column, choice]) => [column, testOf(choice)] as const);
  if (tests.length === 0) return other;
  const passes = (values: PartitionValues): boolean =>
    tests.every(([column, test]) => !values.has(column) || test(values.get(column) ?? null));
  return {
    columns: [...Object.keys(choices), ...(other?.columns ?? [])],
    async keeps(folders) {
      const kept = await other?.keeps(folders);
      return folders.map((values, index) => kept?.[index] !== false && passes(values));
    },
  };
}

function testOf(choice: PartitionChoice): (value: string | null) => boolean {
  // As in SQL, a comparison with a missing value holds for no row.
  if (typeof choice === "function") return (value) => value !== null && Boolean(choice(value));
  // A day may be spelt as a date or as its midnight.
  const identity = (value: string | null): string => partitionIdentity(`c=${encodeURIComponent(value ?? "")}`);
  const wanted = new Set([choice].flat().map(identity));
  return (value) => wanted.has(identity(value));
}

/** Refuses a file that is in no folder of a filtered column, since it could add rows that were not asked for. */
export function checkFiltered(files: readonly InputFile[], choices: object = {}): void {
  for (const column of Object.keys(choices)) {
    const stray = files.find((file) => !partitionValues(file).has(column));
    if (!stray) continue;
    throw new FlintworkError(
      `partitionFilter: ${stray.key} is in no ${column}=… folder below ${stray.key.slice(0, stray.rootLength)}. ` +
        "Check the column's name, or set basePath. To choose by a column inside the files, use filter.",
    );
  }
}
