import { FlintworkError } from "../../../../core/errors.ts";
import type { Holdings } from "../../../../core/holdings.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import { partitionIdentity } from "../../../hive-partitions.ts";
import { folderOf, isHidden } from "../../../paths.ts";
import { appenderOf, type Destination, type StagedFile, sampleOf } from "./destination.ts";
import type { PublishPlan } from "./plan.ts";

const FORMAT = /\.(csv|tsv|jsonl|parquet)(\.gz)?$/;

/** What becomes of the files that are in a destination. */
export interface Replacement {
  /** By name, the ETags of those that a new file takes the place of. */
  readonly replaced: ReadonlyMap<string, string>;
  readonly stale: PublishPlan["stale"];
  /** A sample. */
  readonly kept: readonly BlobInfo[];
}

interface Staged {
  readonly folder: string;
  readonly destination: Destination;
  readonly files: readonly StagedFile[];
}

/** Throws if publishing would lose rows, or mix formats. */
export function replacementOf(holdings: Holdings, staged: Staged, existing: readonly BlobInfo[]): Replacement {
  const { folder, destination, files } = staged;
  const nameOf = ({ key }: BlobInfo): string => key.slice(folder.length);
  const names = new Set<string>();
  const twice = files.find(({ name }) => names.size === names.add(name).size);
  if (twice) throw new FlintworkError(`Two files of this save would both be ${folder}${twice.name}`);

  const isWritten = writtenFolders(staged);
  const goes = (file: BlobInfo): boolean => names.has(nameOf(file)) || isWritten(folderOf(nameOf(file)));
  const going = existing.filter(goes);
  const kept = sampleOf(existing.filter((file) => !goes(file)));
  // Named files cannot be told from others, so those of a batch that failed are replaced instead of taken back.
  if (going[0] && !destination.overwrite && holdings.batches.length === 0) {
    throw new FlintworkError(`${going[0].key} already exists. To replace it, set overwrite: true.`);
  }
  if (!destination.named) checkNoneUnread(holdings, folder, going);
  if (!destination.named) checkNoneUnsettled(holdings, folder, going);
  if (destination.append && !destination.named) checkFormat(files, kept);
  return {
    replaced: new Map(going.filter((file) => names.has(nameOf(file))).map((file) => [nameOf(file), file.etag])),
    stale: going.filter((file) => !names.has(nameOf(file))).map((file) => ({ name: nameOf(file), etag: file.etag })),
    kept,
  };
}

/** Which of the destination's folders an overwrite empties. */
function writtenFolders({ destination, files }: Staged): (folder: string) => boolean {
  if (!destination.overwrite || destination.named) return () => false;
  if (destination.partitionBy.length === 0) return () => true;
  const typed = [...new Set(files.flatMap((file) => file.typedColumns ?? []))];
  const identities = new Map<string, string>();
  const identityOf = (folder: string): string => {
    if (!identities.has(folder)) identities.set(folder, partitionIdentity(folder, typed));
    return identities.get(folder) as string;
  };
  const written = new Set(files.map(({ name }) => identityOf(folderOf(name))));
  return (folder) => written.has(identityOf(folder));
}

/**
 * A run that rewrites a folder from its own contents must not delete what another has saved there meanwhile.
 * Where only some files were read, an unread one shows that if it was appended, or if one that was read has gone.
 * Otherwise it was left out on purpose.
 */
function checkNoneUnread(
  { listings, wholeFolders, saves }: Holdings,
  folder: string,
  going: readonly BlobInfo[],
): void {
  const read = listings.flatMap((files) => files.filter(({ key }) => key.startsWith(folder)));
  const idOf = ({ key, etag }: BlobInfo): string => `${etag}\n${key}`;
  const [wasRead, isThere] = [new Set(read.map(idOf)), new Set(going.map(idOf))];
  const folders = new Set(read.map(({ key }) => folderOf(key)));
  const rewritten = new Set(read.filter((file) => !isThere.has(idOf(file))).map(({ key }) => folderOf(key)));
  const whole = [...wholeFolders].filter((root) => root.startsWith(folder) || folder.startsWith(root));
  const unread = going.find((file) => {
    const save = appenderOf(file.key);
    if (wasRead.has(idOf(file)) || saves.has(save ?? "")) return false;
    if (whole.some((root) => file.key.startsWith(root) && !file.key.slice(root.length).split("/").some(isHidden)))
      return true;
    return (save === undefined ? rewritten : folders).has(folderOf(file.key));
  });
  if (!unread) return;
  throw new FlintworkError(
    `This run read ${folderOf(unread.key)} without ${unread.key}, which another run has saved, so overwriting ` +
      "the folder would lose those rows. Nothing was changed. Run it again once that run has succeeded.",
  );
}

/** A batch's appends are taken back by their names. Once rewritten, their rows would stay, and be appended again. */
function checkNoneUnsettled({ batches, listings, saves }: Holdings, folder: string, going: readonly BlobInfo[]): void {
  if (!batches[0]) return;
  const own = new Set(going.flatMap(({ key }) => (saves.has(appenderOf(key) ?? "") ? [key] : [])));
  if (!listings.some((files) => files.some(({ key }) => own.has(key)))) return;
  throw new FlintworkError(
    `This run would rewrite what it has appended to ${folder} for the bookmark ${batches[0].name}, and a failure ` +
      "after that would repeat those rows. This save has changed nothing. Rewrite the folder in a run of its own.",
  );
}

function checkFormat(files: readonly StagedFile[], kept: readonly BlobInfo[]): void {
  const format = FORMAT.exec(files[0]?.name ?? "")?.[1];
  const other = files[0] && kept.find(({ key }) => FORMAT.test(key) && FORMAT.exec(key)?.[1] !== format);
  if (other)
    throw new FlintworkError(`Cannot append ${format ?? "text"} files beside ${other.key}, of another format.`);
}
