// A table that bookmarks write to may be rebuilt from their input, but only from exactly the files that they have
// delivered.
import { FlintworkError } from "../../../../core/errors.ts";
import type { HeldBatch, Read } from "../../../../core/holdings.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import type { StepIo } from "../../../../core/runtime.ts";
import { bookmarkIn } from "../../../bookmarks/bookmark.ts";
import { ReadList } from "../../../bookmarks/read-list.ts";
import { isHidden } from "../../../paths.ts";
import { matcherOf } from "../listing/input-pattern.ts";
import { pagesOf } from "../pages.ts";
import type { Feeder } from "./feeders.ts";
import { readOpenMark, readReceipt } from "./receipts.ts";

/**
 * Reading a bookmark's input without the bookmark includes files that it has not delivered yet. It would later append
 * their rows again.
 */
export async function refuseRebuild(
  { files }: StepIo,
  table: string,
  name: string,
  { receipts: [newest], open }: Feeder,
  reads: readonly Read[],
): Promise<void> {
  const scanned = scannedWithout(name, table, reads);
  if (scanned.length === 0) return;
  const receipt = newest && (await readReceipt(files, newest.key));
  const marks = await Promise.all(open.map(({ key }) => readOpenMark(files, key)));
  const matches = matcherOf([...marks, receipt].flatMap((each) => each?.input ?? []));
  const file = scanned.find((each) => matches(each.key) || receipt?.list.find(each));
  if (file && (await hasData(files, table))) throw rebuildError(table, name, file);
}

/** The same for a bookmark that has closed no batch since format 1, and so may feed any table that has appends. */
export async function refuseUntiedRebuild({ shared }: StepIo, table: string, reads: readonly Read[]): Promise<void> {
  for (const record of await shared.list()) {
    const { closed, read } = bookmarkIn(record);
    if (!closed || closed.input) continue;
    const list = await ReadList.load(shared, record.name, read);
    const file = scannedWithout(record.name, table, reads).find((each) => list.find(each));
    if (file) throw rebuildError(table, record.name, file);
  }
}

/** A backfill of one bookmark lacks the rows that another has given the table. */
export function refuseOtherFeeders(
  table: string,
  feeders: ReadonlyMap<string, Feeder>,
  carried: readonly HeldBatch[],
): void {
  const backfill = carried.find(({ name, kind }) => kind === "backfill" && feeders.has(name));
  if (!backfill || carried.some(({ allowMissing }) => allowMissing)) return;
  const [other] =
    [...feeders].find(([name, { receipts }]) => receipts[0] && !carried.some((batch) => batch.name === name)) ?? [];
  if (other === undefined) return;
  throw new FlintworkError(
    `The bookmark ${other} also feeds ${table}. A backfill of only ${backfill.name} would lose its rows. ` +
      `Nothing was changed. Add a backfill of ${other}. If ${other} wrote no rows to these partitions, set ` +
      "allowMissing: true beside backfill.",
  );
}

/** An emptied table counts as new, whatever hidden files are left in it. */
export async function hasData(files: Blobs, table: string): Promise<boolean> {
  for await (const blobs of pagesOf(files, table)) {
    if (blobs.some(({ key, size }) => size > 0 && !key.slice(table.length).split("/").some(isHidden))) return true;
  }
  return false;
}

/** The files outside a table that a save read, other than through that bookmark. */
function scannedWithout(name: string, table: string, reads: readonly Read[]): BlobInfo[] {
  const scans = new Set(reads.map(({ scan }) => scan).filter(({ batch }) => batch?.name !== name));
  return [...scans].flatMap((scan) => scan.files.filter(({ key }) => !key.startsWith(table)));
}

function rebuildError(table: string, name: string, { key }: BlobInfo): Error {
  return new FlintworkError(
    `The bookmark ${name} feeds ${table} from files such as ${key}. This overwrite could include rows that the ` +
      "bookmark will append later, which would duplicate them. Nothing was changed. Read the files with bookmark: { " +
      `name: "${name}", backfill: true }, which reads only those that the bookmark has already processed.`,
  );
}
