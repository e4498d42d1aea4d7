// Finds a scan's data files, and the delete files that apply to each, from the manifests alone.
import { FlintworkError } from "../../../core/errors.ts";
import { inParallel } from "../../../core/in-parallel.ts";
import type { Blobs } from "../../../core/ports.ts";
import { bufferOf } from "../../codec/bytes.ts";
import { ADDED, type ContentFile, DATA, EQUALITY_DELETES, type Manifest, valueFor } from "./manifest-schemas.ts";
import { allPathsOf, type Metadata } from "./metadata.ts";
import { type Partitioner, partitionersOf } from "./partitioning.ts";
import { fileMayMatch, type Limit, manifestMayMatch } from "./pruning.ts";
import { PARALLEL_MANIFESTS, readManifest, refuseEncrypted } from "./read-manifests.ts";
import { textOf, type Value } from "./values.ts";

/** The fields of a file of position deletes. */
export const DELETED_PATH_ID = 2147483546;
export const DELETED_POSITION_ID = 2147483545;

export interface PlannedFile {
  readonly path: string;
  readonly size: number;
  readonly rows: number;
  /** That of the commit whose rows it holds. */
  readonly sequence: number;
  readonly specId: number;
  readonly partition: ContentFile["partition"];
  /** The part of its bytes that the scan's columns take. */
  readonly share: number;
  /** By field id, the values that its partition gives. The file may leave those fields out. */
  readonly constants: readonly (readonly [id: number, value: Value | null])[];
  readonly deletes: readonly Deletes[];
}

export type Deletes =
  | { readonly kind: "positions"; readonly path: string; readonly rows: number }
  | { readonly kind: "vector"; readonly path: string; readonly start: number; readonly end: number }
  | { readonly kind: "equality"; readonly path: string; readonly ids: readonly number[] };

export interface FileRequest {
  readonly limits: readonly Limit[];
  /** The fields that will be read, at every depth. */
  readonly ids?: ReadonlySet<number>;
  readonly keeps?: (path: string) => boolean;
  /** Leaves out the entries that a manifest took over from older ones. */
  readonly addedOnly?: boolean | undefined;
}

interface Found {
  readonly sequence: number;
  /** Its spec and values. Empty if it has no partition. */
  readonly partition: string;
}

interface FoundDeletes extends Found {
  readonly file: ContentFile;
  readonly specId: number;
}

export async function planFiles(
  files: Blobs,
  metadata: Metadata,
  manifests: readonly Manifest[],
  { limits, ids, keeps = () => true, addedOnly }: FileRequest,
): Promise<PlannedFile[]> {
  const paths = allPathsOf(metadata);
  const specs = new Map<number, Partitioner[]>();
  const read = async <T>(manifest: Manifest, take: (found: FoundDeletes, spec: Partitioner[]) => T[]): Promise<T[]> => {
    const id = manifest.partition_spec_id;
    const spec = specs.get(id) ?? partitionersOf(metadata, id, paths);
    specs.set(id, spec);
    if (!manifestMayMatch(manifest, spec, limits)) return [];
    const isPartitioned = spec.some(({ transform }) => transform !== "void");
    return (await readManifest(files, manifest, spec)).flatMap(({ data_file: file, ...entry }) => {
      if (addedOnly && entry.status !== ADDED) return [];
      const partition = isPartitioned ? [id, ...file.partition.map(textOf)].join() : "";
      return take({ file, sequence: entry.sequence_number, specId: id, partition }, spec);
    });
  };
  const all = async <T>(isData: boolean, take: Parameters<typeof read<T>>[1]): Promise<T[]> => {
    const wanted = manifests.filter(({ content }) => (content === DATA) === isData);
    return (await inParallel(wanted, (manifest) => read(manifest, take), PARALLEL_MANIFESTS)).flat();
  };

  const deletesOf = indexDeletes(await all(false, (found) => [found]));
  return all(true, ({ file, ...found }, spec) => {
    if (file.record_count === 0 || !keeps(file.file_path) || !fileMayMatch(file, spec, limits)) return [];
    checkReadable(file, "PARQUET");
    const constants = spec.flatMap(({ "source-id": id, transform }, index) =>
      transform === "identity" ? [[id, file.partition[index] ?? null] as const] : [],
    );
    const { file_path: path, file_size_in_bytes: size, record_count: rows } = file;
    return [
      {
        path,
        size,
        rows,
        sequence: found.sequence,
        specId: found.specId,
        partition: file.partition,
        share: shareOf(file, ids),
        constants,
        deletes: deletesOf(path, found),
      },
    ];
  });
}

function shareOf({ column_sizes: sizes }: ContentFile, ids: ReadonlySet<number> | undefined): number {
  let [read, all] = [0, 0];
  for (const { key, value } of sizes ?? []) {
    all += value;
    if (ids?.has(key)) read += value;
  }
  return ids && all > 0 ? read / all : 1;
}

function checkReadable(file: ContentFile, format: string): void {
  refuseEncrypted(file.file_path, file.key_metadata);
  if (file.file_format.toUpperCase() === format) return;
  throw new FlintworkError(
    `${file.file_path} is ${file.file_format.toUpperCase()}. Flintwork reads Iceberg tables of Parquet files only.`,
  );
}

function indexDeletes(all: readonly FoundDeletes[]): (path: string, found: Found) => Deletes[] {
  const index = new Map<string, FoundDeletes[]>();
  for (const each of all) {
    const isEquality = each.file.content === EQUALITY_DELETES;
    const path = isEquality ? undefined : onlyPathIn(each.file);
    const key = path === undefined ? `${isEquality ? "equal in" : "in"} ${each.partition}` : `of ${path}`;
    if (!index.get(key)?.push(each)) index.set(key, [each]);
  }
  const since = (sequence: number, ...keys: string[]): ContentFile[] =>
    [...new Set(keys)]
      .flatMap((key) => index.get(key) ?? [])
      .flatMap((each) => (each.sequence >= sequence ? each.file : []));

  return (path, { sequence, partition }) => {
    if (index.size === 0) return [];
    // Position deletes may apply to rows of the same commit. Equality deletes apply only to older rows, and
    // unpartitioned ones apply to every partition.
    const positions = since(sequence, `of ${path}`, `in ${partition}`).filter((file) => mayName(file, path));
    const equal = since(sequence + 1, `equal in ${partition}`, "equal in ");
    // A vector holds all the positions that were deleted before it.
    const vectors = positions.filter(isVector);
    return [...(vectors.length > 0 ? vectors : positions), ...equal].map(toDeletes);
  };
}

/** The data file whose rows a delete file names, if they are all of one. */
export function onlyPathIn(file: ContentFile): string | undefined {
  const [lower, upper] = pathBoundsOf(file);
  return file.referenced_data_file ?? (lower && upper?.equals(lower) ? lower.toString() : undefined);
}

function mayName(file: ContentFile, path: string): boolean {
  const [lower, upper] = pathBoundsOf(file);
  return !lower || !upper || (lower.compare(Buffer.from(path)) <= 0 && upper.compare(Buffer.from(path)) >= 0);
}

function pathBoundsOf(file: ContentFile): (Buffer | undefined)[] {
  return [file.lower_bounds, file.upper_bounds].map((bounds) => {
    const bound = valueFor(bounds, DELETED_PATH_ID);
    return bound && bufferOf(bound);
  });
}

function isVector(file: ContentFile): boolean {
  return typeof file.content_offset === "number";
}

function toDeletes(file: ContentFile): Deletes {
  const { file_path: path, content_offset: start, content_size_in_bytes: size, equality_ids: ids } = file;
  checkReadable(file, isVector(file) ? "PUFFIN" : "PARQUET");
  if (isVector(file)) return { kind: "vector", path, start: Number(start), end: Number(start) + Number(size) };
  if (file.content !== EQUALITY_DELETES) return { kind: "positions", path, rows: file.record_count };
  if (!ids?.length)
    throw new FlintworkError(`${path} deletes equal rows, and its manifest does not say by which fields.`);
  return { kind: "equality", path, ids };
}
