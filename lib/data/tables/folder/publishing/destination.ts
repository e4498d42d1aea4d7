import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import type { Steps } from "../../../../core/runtime.ts";
import type { Overwrite } from "../../../formats/options.ts";
import { escapeName } from "../../../hive-partitions.ts";
import { asFolder, folderOf, isHidden } from "../../../paths.ts";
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
 * Refuses a destination that may not be written, and otherwise returns all of its files or a sample.
 * An append changes no file that is there, so it looks no further than its sample, however large the table.
 */
export async function surveyDestination(
  steps: Steps,
  destination: Destination,
  wanted: "all" | "sample",
): Promise<Survey> {
  const pages: Survey[] = [];
  let after: string | undefined;
  do {
    const from = after;
    const page = await steps.step("check output", [], async ({ files }) => {
      const found = await surveyPage(files, destination, from);
      return wanted === "all" ? found : { ...found, existing: sampleOf(found.existing) };
    });
    pages.push(page);
    const isEnough = destination.append && wanted === "sample" && page.existing.length > 0;
    after = isEnough ? undefined : page.after;
  } while (after !== undefined);
  return {
    existing: pages.flatMap((page) => page.existing),
    success: pages.find((page) => page.success !== undefined)?.success,
    marks: pages.flatMap((page) => page.marks),
  };
}

export async function surveyPage(
  files: Blobs,
  destination: Destination,
  after: string | undefined,
): Promise<Survey & { readonly after: string | undefined }> {
  const { key } = destination;
  if (after === undefined && !/^s3:\/\/[^/]*$/.test(key) && (await files.head(key))) {
    throw new FlintworkError(`${key} is a file. Output is a folder of part files, so choose another path.`);
  }
  const folder = asFolder(key);
  const { blobs, more } = await files.list(folder, after);
  const nameOf = (blob: BlobInfo): string => blob.key.slice(folder.length);
  const isData = (name: string): boolean => name !== "" && !name.endsWith("/") && !name.split("/").some(isHidden);
  const existing = blobs.filter((blob) => isData(nameOf(blob)) || PART.test(nameOf(blob)));
  const success = blobs.find((blob) => nameOf(blob) === SUCCESS)?.etag;
  checkContents(destination, existing.map(nameOf), success !== undefined);
  return {
    existing: existing.map(({ key, size, etag, modifiedAt }) => ({ key, size, etag, modifiedAt })),
    success,
    marks: blobs.flatMap((blob) => parseMark(blob.key) ?? []),
    // Staged files, this save's among them, may fill many pages.
    after: more ? blobs.at(-1)?.key.replace(/(?<=\/_temporary-[\w.-]+-[\da-f-]{36}\/)[^/]*$/, "\u{10FFFF}") : undefined,
  };
}

function checkContents(destination: Destination, names: readonly string[], hasSuccess: boolean): void {
  const { key, overwrite, append, named, partitionBy } = destination;
  if (!overwrite && !append && (names.length > 0 || hasSuccess)) {
    throw new FlintworkError(
      `${key} already exists. Choose another path or, to replace an output, set overwrite: true. ` +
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
