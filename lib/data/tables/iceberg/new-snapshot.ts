// Writes the manifests and the manifest lists that put a change on top of a table's current snapshot.
import { inParallel } from "../../../core/in-parallel.ts";
import { known } from "../../../core/known.ts";
import type { StepIo } from "../../../core/runtime.ts";
import { newToken } from "../../turns.ts";
import type { CheckedChange, Edit } from "./change.ts";
import { lineageLabel } from "./lineage-label.ts";
import { type ContentFile, DATA, DELETED, type Entry, EXISTING, type Manifest } from "./manifest-schemas.ts";
import { currentSnapshot, type Metadata, type Snapshot } from "./metadata.ts";
import { partitionersOf } from "./partitioning.ts";
import { onlyPathIn } from "./plan-files.ts";
import { type Limit, manifestMayMatch } from "./pruning.ts";
import { filesIn, PARALLEL_MANIFESTS, readManifest, readManifestList } from "./read-manifests.ts";
import { summaryOf } from "./summary.ts";
import { MAX_ENTRIES, type ManifestPlace, PENDING, writeManifestList, writeManifests } from "./write-manifests.ts";

/**
 * A commit merges exactly this many manifests of similar size. That bounds the cost of a commit, rewrites each entry
 * only a few times, and leaves few small manifests.
 */
const FAN_IN = 8;

export interface NewSnapshots {
  /** Each is the parent of the next. */
  readonly snapshots: readonly Snapshot[];
  /** The files that were written for them, which serve no other attempt. */
  readonly written: readonly string[];
}

/** `metadata` has the schema that the snapshots are to have. */
export async function newSnapshots(
  { files, clock }: StepIo,
  metadata: Metadata,
  change: CheckedChange,
  labels: Readonly<Record<string, string>>,
): Promise<NewSnapshots> {
  // They are named as the write's other manifests are, so that expiry can tell whose they were.
  const prefix = `${known(change.writes.at(-1)).manifests}${newToken(clock, 8)}-`;
  const [snapshots, written]: [Snapshot[], string[]] = [[], []];
  const noted = (path: string): string => known(written[written.push(path) - 1]);
  // Readers refuse a log that goes backwards, and another writer's clock may be ahead.
  const time = Math.max(Math.floor(clock.now()), metadata["last-updated-ms"] + 1);
  for (const edit of change.edits) {
    const { snapshotId } = edit;
    const place = { files, metadata, snapshotId, nextPath: () => noted(`${prefix}${written.length}.avro`) };
    const parent = snapshots.at(-1) ?? currentSnapshot(metadata);
    const removal = new Removal(place, edit, change.reads);
    const kept = await inParallel(await readManifestList(files, parent), removal.from, PARALLEL_MANIFESTS);
    const manifests = await merged(place, [...edit.added, ...kept.flat()]);
    const snapshot: Snapshot = {
      "sequence-number": metadata["last-sequence-number"] + snapshots.length + 1,
      "snapshot-id": snapshotId,
      "parent-snapshot-id": parent?.["snapshot-id"],
      "timestamp-ms": time,
      summary: {
        ...summaryOf(edit, removal.gone, manifests, parent),
        "engine-name": "flintwork",
        ...labels,
        ...lineageLabel(metadata, snapshots),
      },
      "manifest-list": noted(`${prefix.replace(/[^/]*$/, `snap-${snapshotId}-1-$&`)}list.avro`),
      "schema-id": metadata["current-schema-id"],
    };
    await writeManifestList(files, snapshot, manifests);
    snapshots.push(snapshot);
  }
  return { snapshots, written };
}

/** Takes an edit's files out of its parent's manifests. */
class Removal {
  readonly gone: ContentFile[] = [];
  private readonly paths: ReadonlySet<string>;

  constructor(
    private readonly place: ManifestPlace,
    private readonly edit: Edit,
    private readonly reads: readonly (readonly Limit[])[],
  ) {
    this.paths = new Set(edit.removed);
  }

  readonly from = async (manifest: Manifest): Promise<Manifest[]> => {
    const { place, edit, paths } = this;
    const spec = partitionersOf(place.metadata, manifest.partition_spec_id);
    const isCompaction = edit.kind === "compaction";
    // Other edits remove a file only after a scan has found it.
    const mayLose =
      edit.replacesAll ||
      (paths.size > 0 && (isCompaction || this.reads.some((limits) => manifestMayMatch(manifest, spec, limits))));
    // Rewrite a manifest in two more cases. A version 1 list may lack counts that version 2 requires. And the entry of
    // a file that was removed earlier may hold, in its bounds, values that were meant to be erased.
    const isOutdated = Number.isNaN(filesIn(manifest)) || (isCompaction && Boolean(manifest.deleted_files_count));
    if (!mayLose && !isOutdated) return [manifest];
    const entries = await readManifest(place.files, manifest, spec);
    const goes = ({ data_file: file }: Entry): boolean =>
      edit.replacesAll || paths.has(file.file_path) || (file.content !== DATA && paths.has(onlyPathIn(file) ?? ""));
    if (!entries.some(goes) && !isOutdated) return [manifest];
    const rewritten = entries.map((entry): Entry => {
      if (!goes(entry)) return { ...entry, status: EXISTING };
      this.gone.push(entry.data_file);
      const data_file = { ...entry.data_file, lower_bounds: null, upper_bounds: null };
      return { ...entry, status: DELETED, snapshot_id: BigInt(place.snapshotId), data_file };
    });
    return writeManifests(place, manifest.partition_spec_id, rewritten);
  };
}

/** Leaves out this snapshot's own manifests, in which incremental readers look for what it added. */
async function merged(place: ManifestPlace, manifests: readonly Manifest[]): Promise<Manifest[]> {
  const { "default-spec-id": specId, properties } = place.metadata;
  const tiers = new Map<string, Manifest[]>();
  for (const each of properties["commit.manifest-merge.enabled"] === "false" ? [] : manifests) {
    const isOld = each.sequence_number !== PENDING && each.partition_spec_id === specId;
    if (!isOld || filesIn(each) >= MAX_ENTRIES / 2) continue;
    const tier = `${Math.floor(Math.log2(filesIn(each)) / Math.log2(FAN_IN))} ${each.content}`;
    tiers.set(tier, [...(tiers.get(tier) ?? []), each]);
  }
  const full = [...tiers.keys()].sort().find((tier) => known(tiers.get(tier)).length >= FAN_IN);
  if (!full) return [...manifests];
  const group = known(tiers.get(full))
    .sort((a, b) => a.min_sequence_number - b.min_sequence_number)
    .slice(0, FAN_IN);
  const spec = partitionersOf(place.metadata, specId);
  const entries = (await inParallel(group, (each) => readManifest(place.files, each, spec))).flat();
  const joined = await writeManifests(
    place,
    specId,
    entries.map((entry) => ({ ...entry, status: EXISTING })),
  );
  return [...manifests.filter((each) => !group.includes(each)), ...joined];
}
