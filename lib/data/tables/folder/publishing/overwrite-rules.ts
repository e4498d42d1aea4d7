// An overwrite is refused if it would delete rows that its author may have meant to keep. `overwrite: "all"` skips
// these checks.
import { FlintworkError } from "../../../../core/errors.ts";
import { batchesIn, type HeldBatch, type Holdings, heldBatches, type Read } from "../../../../core/holdings.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import { usesOf } from "../../../bookmarks/delivery.ts";
import { parseFolder } from "../../../hive-partitions.ts";
import { asFolder, folderOf, isHidden } from "../../../paths.ts";
import { appenderOf, type Destination } from "./destination.ts";

export function isChecked({ overwrite, named }: Destination): boolean {
  return Boolean(overwrite) && overwrite !== "all" && !named;
}

/** The files inside a folder that a save's rows were made from. */
export function scannedIn(folder: string, reads: readonly Read[]): BlobInfo[] {
  const scans = new Set(reads.flatMap(({ scan, isIndirect, isPartial }) => (isIndirect && isPartial ? [] : scan)));
  return [...scans].flatMap(({ files }) => files.filter(({ key }) => key.startsWith(folder)));
}

/** Refuses to overwrite with a batch. A batch holds only the newest rows, and an overwrite cannot be undone. */
export function refuseBatchOverwrite(holdings: Holdings, destination: Destination, reads: readonly Read[]): void {
  if (!isChecked(destination)) return;
  const isOpen = ({ kind, isClosed }: HeldBatch): boolean => kind !== "backfill" && !isClosed;
  // Records that the body made, such as a report on the batch, may replace a whole output.
  const rows = reads.filter(({ isIndirect }) => !isIndirect || destination.partitionBy.length > 0);
  const isInPlace = reads.some(({ scan }) => scan.files.some(({ key }) => key.startsWith(asFolder(destination.key))));
  const given = batchesIn(rows).find(isOpen);
  if (given) {
    throw new FlintworkError(
      `This overwrite would replace files of ${destination.key} with rows of one batch of the bookmark ` +
        `${given.name}. A batch has only the new rows, so the older ones would be lost. Use append: true. ` +
        "To rebuild from the files that the bookmark has already processed, read them with backfill: true. " +
        'If the output is meant to hold the latest batch alone, set overwrite: "all".',
    );
  }
  const seen = isInPlace && holdings.batches.find((batch) => isOpen(batch) && usesOf(holdings, batch).length > 0);
  if (!seen) return;
  throw new FlintworkError(
    `This run would rewrite ${destination.key} from its own rows while its batch of the bookmark ${seen.name} is ` +
      "open. If this run failed, the next would rewrite the folder again and could repeat that batch's rows. " +
      "Nothing was changed. Rewrite the folder in a run of its own, or after await sc.commit().",
  );
}

/** `going` are the files that the overwrite would delete, and `staying` the others. */
export function refuseUnmeant(
  destination: Destination,
  reads: readonly Read[],
  going: readonly BlobInfo[],
  staying: readonly BlobInfo[],
): void {
  const { overwrite, partitionBy } = destination;
  const folder = asFolder(destination.key);
  const scanned = new Set(scannedIn(folder, reads).map(({ key }) => key));
  const partitionOf = ({ key }: BlobInfo): string => folderOf(key).slice(folder.length, -1);

  // By folder, since another run may have replaced the files that were read.
  const scannedFolders = new Set([...scanned].map(folderOf));
  const left = overwrite === true && staying.find(({ key }) => scannedFolders.has(folderOf(key)));
  if (left) {
    const values = partitionOf(left)
      .split("/")
      .flatMap((each) => [parseFolder(each) ?? []]);
    const example = values
      .map(([column, value]) => `${JSON.stringify(column)}: [${JSON.stringify(value)}, …]`)
      .join(", ");
    throw new FlintworkError(
      `This save read the partition ${partitionOf(left)} of ${folder} and has no rows for it, so the partition ` +
        "would keep its old rows. Nothing was changed. Name the partitions to replace, as in overwrite: { " +
        `partitions: { ${example} } }. A named partition that gets no rows is emptied. ` +
        "To keep the partition, leave it out of the read, for example with partitionFilter.",
    );
  }
  const isData = ({ key }: BlobInfo): boolean => !isHidden(key.slice(folderOf(key).length));
  const dropped =
    partitionBy.length === 0 && going.find((file) => partitionOf(file) && isData(file) && !scanned.has(file.key));
  if (!dropped) return;
  throw new FlintworkError(
    `This save has no partitionBy, so it would delete every partition of ${folder}, such as ${partitionOf(dropped)}, ` +
      'which it has not read. Nothing was changed. Set partitionBy to replace some, or overwrite: "all" to replace them all.',
  );
}

/** `unsettled` has the bookmarks of each save that may yet be taken back. Its run, or a retry, may also yet close its batch. */
export function refuseUnsettled(
  holdings: Holdings,
  going: readonly BlobInfo[],
  unsettled: ReadonlyMap<string, readonly string[]>,
): void {
  // A backfill has taken the bookmark from that run.
  const taken = heldBatches(holdings).flatMap(({ name, kind }) => (kind === "backfill" ? [name] : []));
  for (const { key } of going) {
    const names = unsettled.get(appenderOf(key) ?? "");
    if (!names || names.some((name) => taken.includes(name))) continue;
    throw new FlintworkError(
      `${key} belongs to a batch of the bookmark ${names[0]} that is still open, so it cannot be overwritten. Nothing ` +
        "was changed. Run this again once a run has closed that batch, or rebuild from its input with backfill: true.",
    );
  }
}

/**
 * A run that rewrites a folder from its own contents must not delete what another run has saved there meanwhile. An
 * unread file counts as such if the reader would list it now. It also counts if it is beside files that were read, and
 * either it was appended or one of those files has gone. Any other unread file was left out on purpose.
 */
export async function refuseUnread(holdings: Holdings, folder: string, going: readonly BlobInfo[]): Promise<void> {
  const { listings, reaches, saves } = holdings;
  const read = listings.flatMap((files) => files.filter(({ key }) => key.startsWith(folder)));
  const [wasRead, isThere] = [new Set(read.map(idOf)), new Set(going.map(idOf))];
  const folders = new Set(read.map(({ key }) => folderOf(key)));
  const rewritten = new Set(read.filter((file) => !isThere.has(idOf(file))).map(({ key }) => folderOf(key)));
  const others = going.filter((file) => !wasRead.has(idOf(file)) && !saves.has(appenderOf(file.key) ?? ""));
  const keys = others.map(({ key }) => key);
  let unread = keys.find((key) => (appenderOf(key) === undefined ? rewritten : folders).has(folderOf(key)));
  for (const { root, among } of reaches) {
    if (root.startsWith(folder) || folder.startsWith(root)) unread ??= (await among(keys))[0];
  }
  if (!unread) return;
  throw new FlintworkError(
    `This run read ${folderOf(unread)} without ${unread}, which another run has saved, so overwriting ` +
      "the folder would lose those rows. Nothing was changed. Run it again once that run has succeeded.",
  );
}

/**
 * A rewrite must not bring back rows that another run has deleted meanwhile. `listings` leaves out what this run
 * replaced itself.
 */
export function refuseStale(
  { listings }: Holdings,
  folder: string,
  reads: readonly Read[],
  existing: readonly BlobInfo[],
): void {
  const isOutput = ({ key }: BlobInfo): boolean =>
    key.startsWith(folder) && !key.slice(folder.length).split("/").some(isHidden);
  const [listed, present] = [listings.flat().filter(isOutput), existing].map((files) => new Set(files.map(idOf)));
  const gone = scannedIn(folder, reads).find((file) => listed?.has(idOf(file)) && !present?.has(idOf(file)));
  if (!gone) return;
  throw new FlintworkError(
    `${gone.key} has been deleted or replaced since this run read it, so overwriting the folder could bring back ` +
      "rows that were erased. Nothing was changed. Run it again.",
  );
}

function idOf({ key, etag }: BlobInfo): string {
  return `${etag}\n${key}`;
}
