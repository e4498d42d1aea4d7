import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import { asFolder, folderOf } from "../../../paths.ts";
import { type Destination, type StagedFile, sampleOf } from "./destination.ts";
import { emptiedBy } from "./overwrite-scope.ts";
import type { PublishPlan } from "./plan.ts";

const FORMAT = /\.(csv|tsv|jsonl|parquet)(\.gz)?$/;

/** What becomes of the files that are in a destination. */
export interface Replacement {
  /** By name, the ETags of those that a new file takes the place of. */
  readonly replaced: ReadonlyMap<string, string>;
  readonly stale: PublishPlan["stale"];
  readonly going: readonly BlobInfo[];
  readonly staying: readonly BlobInfo[];
  /** A sample of those. */
  readonly kept: readonly BlobInfo[];
}

/** Throws if publishing would replace a file unasked, or mix formats. `replaceable` are names that need no asking. */
export function replacementOf(
  destination: Destination,
  files: readonly StagedFile[],
  existing: readonly BlobInfo[],
  replaceable: readonly string[],
): Replacement {
  const folder = asFolder(destination.key);
  const nameOf = ({ key }: BlobInfo): string => key.slice(folder.length);
  const names = new Set<string>();
  const twice = files.find(({ name }) => names.size === names.add(name).size);
  if (twice) throw new FlintworkError(`Two files of this save would both be ${folder}${twice.name}`);

  const isEmptied = emptiedBy(destination, files);
  const goes = (file: BlobInfo): boolean => names.has(nameOf(file)) || isEmptied(folderOf(nameOf(file)));
  const [going, staying] = [existing.filter(goes), existing.filter((file) => !goes(file))];
  const kept = sampleOf(staying);
  const allowed = new Set(replaceable);
  const taken = !destination.overwrite && going.find((file) => !allowed.has(nameOf(file)));
  if (taken) throw new FlintworkError(`${taken.key} already exists. To replace it, set overwrite: true.`);
  if (destination.append && !destination.named) checkFormat(files, kept);
  return {
    replaced: new Map(going.filter((file) => names.has(nameOf(file))).map((file) => [nameOf(file), file.etag])),
    stale: going.filter((file) => !names.has(nameOf(file))).map((file) => ({ name: nameOf(file), etag: file.etag })),
    going,
    staying,
    kept,
  };
}

function checkFormat(files: readonly StagedFile[], kept: readonly BlobInfo[]): void {
  const format = FORMAT.exec(files[0]?.name ?? "")?.[1];
  const other = files[0] && kept.find(({ key }) => FORMAT.test(key) && FORMAT.exec(key)?.[1] !== format);
  if (other)
    throw new FlintworkError(
      `Cannot append ${format ?? "text"} files beside ${other.key}, which has another format. Choose another path.`,
    );
}
