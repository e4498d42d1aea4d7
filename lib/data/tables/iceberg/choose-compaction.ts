// Which files a compaction rewrites, and in which tasks.
import { inParallel } from "../../../core/in-parallel.ts";
import type { Blobs } from "../../../core/ports.ts";
import { RUN_LABEL } from "./commit.ts";
import { DATA, type Manifest } from "./manifest-schemas.ts";
import { partitionersOf } from "./partitioning.ts";
import { type PlannedFile, planFiles } from "./plan-files.ts";
import type { Limit } from "./pruning.ts";
import { PARALLEL_MANIFESTS, readManifest } from "./read-manifests.ts";
import { sumOf } from "./summary.ts";
import { manifestsOf, type TableView } from "./table-view.ts";
import { textOf } from "./values.ts";

/** Bounds the time that one task spends opening tiny files. */
const MAX_FILES_PER_TASK = 512;
/** A file of this share of the target size is large enough. */
const LARGE = 0.75;

export interface Compaction {
  /** The paths of the data files that each task rewrites. */
  readonly tasks: readonly (readonly string[])[];
  /** Delete files that then apply to nothing. */
  readonly deleteFiles: readonly string[];
  /** The manifests still have entries of removed files, which may hold erased values. */
  readonly hasTraces: boolean;
}

export async function chooseCompaction(
  files: Blobs,
  view: TableView,
  limits: readonly Limit[],
  targetBytes: number,
): Promise<Compaction> {
  const manifests = await manifestsOf(files, view);
  const plan = (within: readonly Limit[]): Promise<PlannedFile[]> =>
    planFiles(files, view.metadata, manifests, { limits: within, keeps: (path) => !view.removed.has(path) });
  const candidates = await plan(limits);
  const tasks = packed(binsOf(candidates, targetBytes), targetBytes).map((bins) => bins.flat().map(({ path }) => path));

  const deleteManifests = manifests.filter(({ content }) => content !== DATA);
  const rewritten = new Set(tasks.flat());
  const all = limits.length > 0 && deleteManifests.length > 0 ? await plan([]) : candidates;
  const needed = new Set(
    all.flatMap(({ path, deletes }) => (rewritten.has(path) ? [] : deletes.map((each) => each.path))),
  );
  const pathsIn = async (manifest: Manifest): Promise<string[]> => {
    const entries = await readManifest(files, manifest, partitionersOf(view.metadata, manifest.partition_spec_id));
    return entries.map(({ data_file }) => data_file.file_path);
  };
  const deleteFiles = (await inParallel(deleteManifests, pathsIn, PARALLEL_MANIFESTS)).flat();
  return {
    tasks,
    deleteFiles: deleteFiles.filter((path) => !needed.has(path) && !view.removed.has(path)),
    hasTraces: hasTraces(view, manifests),
  };
}

/** Each bin becomes about one file. Neighbours in time share one, which keeps its bounds narrow. */
function binsOf(files: readonly PlannedFile[], targetBytes: number): PlannedFile[][] {
  const partitions = new Map<string, PlannedFile[][]>();
  for (const file of files.toSorted((a, b) => a.sequence - b.sequence)) {
    if (file.deletes.length === 0 && file.size >= LARGE * targetBytes) continue;
    const key = [file.specId, ...file.partition.map(textOf)].join();
    if (!partitions.get(key)?.push([file])) partitions.set(key, [[file]]);
  }
  return [...partitions.values()]
    .flatMap((singles) => packed(singles, targetBytes).map((bin) => bin.flat()))
    .filter((bin) => bin.length > 1 || bin.some(({ deletes }) => deletes.length > 0));
}

/** Joins neighbouring groups for as long as one task can take them. */
function packed(groups: readonly PlannedFile[][], targetBytes: number): PlannedFile[][][] {
  const packs: PlannedFile[][][] = [];
  let [bytes, count] = [Infinity, 0];
  for (const group of groups) {
    const size = sumOf(group, (file) => file.size);
    if (bytes + size > targetBytes || count + group.length > MAX_FILES_PER_TASK) {
      packs.push([]);
      [bytes, count] = [0, 0];
    }
    packs.at(-1)?.push(group);
    [bytes, count] = [bytes + size, count + group.length];
  }
  return packs;
}

/**
 * Removed files' entries may hold erased values. Those left by Flintwork's own compactions do not count: they hold only
 * values of rows that still exist.
 */
function hasTraces({ snapshot, removed, added }: TableView, manifests: readonly Manifest[]): boolean {
  const { operation, [RUN_LABEL]: runId } = snapshot?.summary ?? {};
  if (removed.size > 0 || !snapshot) return removed.size + added.length > 0;
  if (operation === "replace" && runId) return false;
  return operation !== "append" || manifests.some(({ deleted_files_count }) => deleted_files_count);
}
