/**
 * A commit *stamps* its table with each batch that its run closes: in a property, which outlasts expiry and compaction,
 * and in the snapshot's summary. A table that has a batch's stamp is never given that batch again.
 */
import { FlintworkError } from "../../../core/errors.ts";
import type { HeldBatch } from "../../../core/holdings.ts";
import type { Store } from "../../bookmarks/bookmark.ts";
import { hasClosed } from "../../bookmarks/close-batches.ts";
import { ancestry, currentSnapshot, type Metadata, type Snapshot } from "./metadata.ts";

export interface Stamp {
  readonly property: string;
  readonly token: string;
  /** What the property held when the table was checked. */
  readonly before: string | undefined;
}

/** A table keeps no copy of its bookmark's list of files, so `take-over` has nothing to read. */
export const HOW_TO_MOVE =
  "To move a pipeline that writes to Iceberg, stop the old one and give the bookmark a new name. Then run " +
  '"flintwork bookmarks mark-read NEW_NAME PATH" for the files that the table already has.';

export function propertyOf({ name }: Pick<HeldBatch, "name">): string {
  return `flintwork.bookmark.${name}`;
}

export function stampOf(batch: HeldBatch, metadata: Metadata | undefined): Stamp {
  const property = propertyOf(batch);
  return { property, token: batch.landedAs ?? batch.token, before: metadata?.properties[property] };
}

export function hasStamp({ properties }: Metadata, { property, token }: Stamp): boolean {
  return properties[property]?.split(" ")[0] === token;
}

export function propertiesFor(stamps: readonly Stamp[], snapshot: Snapshot): Record<string, string> {
  return Object.fromEntries(stamps.map(({ property, token }) => [property, `${token} ${snapshot["sequence-number"]}`]));
}

/** Throws if the table is ahead of the bookmark, or has lost a batch that the bookmark will not give it again. */
export async function checkFedBy(store: Store, table: string, metadata: Metadata, batch: HeldBatch): Promise<void> {
  const { name } = batch;
  const [token, sequence] = metadata.properties[propertyOf(batch)]?.split(" ") ?? [];
  if (token === undefined) return;
  if (!(await hasClosed(store, { name, token }))) {
    // A table that has been emptied starts afresh.
    const head = currentSnapshot(metadata);
    if (!head || head.summary?.["total-records"] === "0") return;
    throw new FlintworkError(
      `${table} has rows from another bookmark named ${name}. That one belongs to another stack or ` +
        "FLINTWORK_HOME, or is this one before a reset. The run could repeat those rows, so nothing was committed. " +
        `To load every file again, empty the table first. ${HOW_TO_MOVE}`,
    );
  }
  // If the history does not reach back to the batch, its snapshot has expired. That is not a rollback.
  const sequences = ancestry(metadata).map((each) => each["sequence-number"] ?? 0);
  if (sequences.includes(Number(sequence)) || !sequences.some((each) => each < Number(sequence))) return;
  throw new FlintworkError(
    `${table} was rolled back to before the last batch of the bookmark ${name}. ` +
      "That batch's files will not be read again, so their rows would be missing. Nothing was committed. " +
      `To read them again, run "flintwork bookmarks forget ${name} PATH". ` +
      `To go on without them, remove the table's property ${propertyOf(batch)} with another engine, such as Spark.`,
  );
}
