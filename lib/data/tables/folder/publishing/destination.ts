import { FlintworkError } from "../../../../core/errors.ts";
import { together } from "../../../../core/in-parallel.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import type { Overwrite } from "../../../formats/options.ts";
import { escapeName } from "../../../hive-partitions.ts";
import { asFolder, folderOf, isHidden } from "../../../paths.ts";
import { eachPage, type FolderTest, type Step, somePages } from "../pages.ts";
import { SUCCESS } from "./carry-out-plan.ts";
import { type Mark, parseMark } from "./marks.ts";

/** A part file, or Hadoop's checksum of one, in any partition's folder. Nothing else is ever deleted. */
const PART = /^([^/=]+=[^/]*\/)*(part-\d[^/]*|\.part-\d[^/]*\.crc)$/;
const APPENDED = /\/part-[^/.]*-([\da-f]{16})(\.[^/]*)?$/;

const SAMPLE = 16;
const ELSEWHERE = "Choose another path, or empty this one yourself.";

export interface Destination {
  readonly key: string;
  readonly overwrite: Overwrite;
  readonly append: boolean;
  readonly named: boolean;
  readonly partitionBy: readonly string[];
}

/** A file that a task has staged. `name` is relative to the destination. */
export interface StagedFile {
  readonly key: string;
  readonly name: string;
  readonly size: number;
  readonly rows: number;
  /** The `partitionBy` columns in which it has a number or a boolean. Their folders are matched by value. */
  readonly typedColumns?: readonly string[] | undefined;
  /** Those in which it has a `Date` that was named as a day or as an instant only by its time. */
  readonly untypedDates?: readonly string[] | undefined;
  /** Those in which it has a query's timestamps, which were named as instants. */
  readonly timestamps?: readonly string[] | undefined;
}

/** What is in a destination. */
export interface Survey {
  readonly existing: BlobInfo[];
  /** The ETag of `_SUCCESS`. */
  readonly success: string | undefined;
  readonly marks: Mark[];
}

/** `day=1/part-00000.csv` becomes `day=1/part-00000-SAVE.csv`. */
export function appendedName(name: string, save: string): string {
  return name.replace(/(\.[^/]*)?$/, `-${save}$1`);
}

/** The id of the save that appended a file, if one did. */
export function appenderOf(key: string): string | undefined {
  return APPENDED.exec(key)?.[1];
}

/** Files that hold records, which is enough to tell a table's format. */
export function sampleOf(existing: readonly BlobInfo[]): BlobInfo[] {
  return existing.filter(({ key, size }) => size > 0 && !isHidden(key.slice(folderOf(key).length))).slice(0, SAMPLE);
}

/**
 * Refuses a destination that may not be written, and otherwise returns all of its files, a sample, or a sample and all
 * that are in some partitions. So a save looks little further than at what it changes, however large the table.
 */
export async function surveyDestination(
  steps: Steps,
  destination: Destination,
  wanted: "all" | "sample" | FolderTest,
): Promise<Survey> {
  const { key } = destination;
  const refuseFile = async ({ files }: StepIo): Promise<void> => {
    if (/^s3:\/\/[^/]*$/.test(key) || !(await files.head(key))) return;
    throw new FlintworkError(`${key} is a file. Output is a folder of part files, so choose another path.`);
  };
  const step: Step = (fn) => steps.step("check output", [], fn);
  let stepsTaken = 0;
  const checkingStep: Step = (fn) =>
    stepsTaken++ > 0 ? step(fn) : step(async (io) => (await together(refuseFile(io), fn(io)))[1]);
  const pages =
    typeof wanted === "function"
      ? await somePages(step, asFolder(key), wanted, (blobs) => surveyPage(destination, blobs))
      : await eachPage(
          checkingStep,
          asFolder(key),
          (blobs): Survey => {
            const found = surveyPage(destination, blobs);
            return wanted === "all" ? found : { ...found, existing: sampleOf(found.existing) };
          },
          ({ existing }) => wanted === "sample" && existing.length > 0,
        );
  return {
    existing: pages.flatMap((page) => page.existing),
    success: pages.find((page) => page.success !== undefined)?.success,
    marks: pages.flatMap((page) => page.marks),
  };
}

function surveyPage(destination: Destination, blobs: readonly BlobInfo[]): Survey {
  const folder = asFolder(destination.key);
  const nameOf = (blob: BlobInfo): string => blob.key.slice(folder.length);
  const isData = (name: string): boolean => name !== "" && !name.endsWith("/") && !name.split("/").some(isHidden);
  const existing = blobs.filter((blob) => isData(nameOf(blob)) || PART.test(nameOf(blob)));
  const success = blobs.find((blob) => nameOf(blob) === SUCCESS)?.etag;
  checkContents(destination, existing.map(nameOf), success !== undefined);
  return {
    existing: existing.map(({ key, size, etag, modifiedAt }) => ({ key, size, etag, modifiedAt })),
    success,
    marks: blobs.flatMap((blob) => parseMark(blob.key) ?? []),
  };
}

function checkContents(destination: Destination, names: readonly string[], hasSuccess: boolean): void {
  const { key, overwrite, append, named, partitionBy } = destination;
  if (!overwrite && !append && (names.length > 0 || hasSuccess)) {
    throw new FlintworkError(
      `${key} already exists. Choose another path. To replace the output, set overwrite: true. ` +
        "To add to it, set append: true.",
    );
  }
  if (named) return;
  const foreign = overwrite && names.find((name) => !PART.test(name));
  if (foreign) {
    throw new FlintworkError(
      `${key} holds ${foreign}, which is not a part file, so overwrite will not replace it. ${ELSEWHERE}`,
    );
  }
  if (overwrite === "all") return;
  const layout = partitionBy.map((column) => `${escapeName(column)}=/`).join("");
  const misplaced = (layout || append) && names.find((name) => folderOf(name).replace(/=[^/]*/g, "=") !== layout);
  if (misplaced) {
    const why = layout
      ? `is not partitioned by ${partitionBy.join(", ")}`
      : "is in a folder, and this save has no partitionBy";
    throw new FlintworkError(`${key} holds ${misplaced}, which ${why}, so old and new would be mixed. ${ELSEWHERE}`);
  }
}
