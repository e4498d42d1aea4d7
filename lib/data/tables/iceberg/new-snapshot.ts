// Writes the manifests and the manifest list that put a change on top of a table's current snapshot.
import { inParallel } from "../../../core/in-parallel.ts";
import type { StepIo } from "../../../core/runtime.ts";
import type { CheckedChange } from "./change.ts";
import { ADDED, type ContentFile, DATA, DELETED, type Entry, EXISTING, type Manifest } from "./manifest-schemas.ts";
import { currentSnapshot, folderFor, type Metadata, type Snapshot } from "./metadata.ts";
import { partitionersOf } from "./partitioning.ts";
import { manifestMayMatch } from "./pruning.ts";
import { filesIn, PARALLEL_MANIFESTS, readManifest, readManifestList } from "./read-manifests.ts";
import { newUuid } from "./unique-ids.ts";
import { MAX_ENTRIES, type ManifestPlace, PENDING, writeManifestList, writeManifests } from "./write-manifests.ts";

/**
 * A commit merges this many manifests of about one size, and no more. So its cost is bounded, an entry is rewritten
 * a few times in its life, and a table has few manifests that are not full.
 */
const FAN_IN = 8;

export interface NewSnapshot {
  readonly snapshot: Snapshot;
  /** The files that were written for it, which serve no other attempt. */
  readonly written: readonly string[];
}

/** `metadata` has the schema that the snapshot is to have. */
export async function newSnapshot(
  { files, clock }: StepIo,
  metadata: Metadata,
  change: CheckedChange,
  labels: Readonly<Record<string, string>>,
): Promise<NewSnapshot> {
  const { snapshotId } = change;
  const [folder, uuid] = [folderFor(metadata, "metadata"), newUuid(clock)];
  const list = `${folder}snap-${snapshotId}-1-${uuid}.avro`;
  const written = [list];
  const nextPath = (): string => {
    const path = `${folder}${uuid}-m${written.length}.avro`;
    written.push(path);
    return path;
  };
  const place = { files, metadata, snapshotId, nextPath };
  const parent = currentSnapshot(metadata);
  const tally = new Tally(change);
  const all = [...change.added, ...(await readManifestList(files, parent))];
  const kept = await inParallel(all, (each) => withoutRemoved(place, each, change, tally), PARALLEL_MANIFESTS);
  const manifests = await merged(place, kept.flat());
  const snapshot: Snapshot = {
    "sequence-number": metadata["last-sequence-number"] + 1,
    "snapshot-id": snapshotId,
    "parent-snapshot-id": parent?.["snapshot-id"],
    // Readers refuse a log that goes backwards, and another writer's clock may be ahead.
    "timestamp-ms": Math.max(Math.floor(clock.now()), metadata["last-updated-ms"] + 1),
    summary: { ...tally.summary(manifests, parent), "engine-name": "flintwork", ...labels },
    "manifest-list": list,
    "schema-id": metadata["current-schema-id"],
  };
  await writeManifestList(files, snapshot, manifests);
  return { snapshot, written };
}

async function withoutRemoved(
  place: ManifestPlace,
  manifest: Manifest,
  change: CheckedChange,
  tally: Tally,
): Promise<Manifest[]> {
  const spec = partitionersOf(place.metadata, manifest.partition_spec_id);
  const isOwn = manifest.sequence_number === PENDING;
  const losesAll = change.replacesAll && !isOwn;
  // A file is removed only after a scan has found it.
  const mayLose =
    tally.removed.size > 0 &&
    manifest.content === DATA &&
    change.reads.some((limits) => manifestMayMatch(manifest, spec, limits));
  // A list of version 1 may lack the counts that version 2 must have.
  const lacksCounts = Number.isNaN(filesIn(manifest));
  if (!losesAll && !mayLose && !lacksCounts) return [manifest];
  const entries = await readManifest(place.files, manifest, spec);
  const goes = (entry: Entry): boolean => losesAll || tally.removed.has(entry.data_file.file_path);
  if (!entries.some(goes) && !lacksCounts) return [manifest];
  const rewritten = entries.flatMap((entry): Entry[] => {
    if (!goes(entry)) return [{ ...entry, status: isOwn ? ADDED : EXISTING }];
    tally.remove(entry.data_file, isOwn);
    // Bounds would keep values that were meant to be erased.
    const data_file = { ...entry.data_file, lower_bounds: null, upper_bounds: null };
    return isOwn ? [] : [{ ...entry, status: DELETED, snapshot_id: BigInt(place.snapshotId), data_file }];
  });
  return writeManifests(place, manifest.partition_spec_id, rewritten);
}

/** Leaves out this snapshot's own manifests, in which incremental readers look for what it added. */
async function merged(place: ManifestPlace, manifests: readonly Manifest[]): Promise<Manifest[]> {
  const { "default-spec-id": specId, properties } = place.metadata;
  const tiers: Manifest[][] = [];
  for (const each of properties["commit.manifest-merge.enabled"] === "false" ? [] : manifests) {
    const isOld = each.sequence_number !== PENDING && each.content === DATA && each.partition_spec_id === specId;
    if (!isOld || filesIn(each) >= MAX_ENTRIES / 2) continue;
    const tier = Math.floor(Math.log2(filesIn(each)) / Math.log2(FAN_IN));
    tiers[tier] = [...(tiers[tier] ?? []), each];
  }
  const full = tiers.find((tier) => tier?.length >= FAN_IN);
  if (!full) return [...manifests];
  const group = full.sort((a, b) => a.min_sequence_number - b.min_sequence_number).slice(0, FAN_IN);
  const spec = partitionersOf(place.metadata, specId);
  const entries = (await inParallel(group, (each) => readManifest(place.files, each, spec))).flat();
  const joined = await writeManifests(
    place,
    specId,
    entries.map((entry) => ({ ...entry, status: EXISTING })),
  );
  return [...manifests.filter((each) => !group.includes(each)), ...joined];
}

/** Counts what a snapshot removes, for its summary. */
class Tally {
  readonly removed: ReadonlySet<string>;
  private readonly gone = { dataFiles: 0, records: 0, deleteFiles: 0, bytes: 0, ownBytes: 0 };

  constructor(private readonly change: CheckedChange) {
    this.removed = new Set(change.removed);
  }

  remove({ content, record_count, file_size_in_bytes }: ContentFile, isOwn: boolean): void {
    this.gone[isOwn ? "ownBytes" : "bytes"] += file_size_in_bytes;
    if (isOwn) return;
    this.gone[content === DATA ? "dataFiles" : "deleteFiles"]++;
    if (content === DATA) this.gone.records += record_count;
  }

  summary(manifests: readonly Manifest[], parent: Snapshot | undefined): Record<string, string> {
    const { gone, change } = this;
    const data = manifests.filter(({ content }) => content === DATA);
    const own = data.filter(({ sequence_number }) => sequence_number === PENDING);
    const sum = (of: readonly Manifest[], count: (each: Manifest) => number | null | undefined): number =>
      of.reduce((total, each) => total + (count(each) ?? 0), 0);
    const before = (name: string): number => (parent && !change.replacesAll ? Number(parent.summary?.[name]) : 0);
    const addedFiles = sum(own, (each) => each.added_files_count);
    const addedBytes = change.addedBytes - gone.ownBytes;
    const counts = {
      "added-data-files": addedFiles,
      "added-records": sum(own, (each) => each.added_rows_count),
      "added-files-size": addedBytes,
      "deleted-data-files": gone.dataFiles,
      "deleted-records": gone.records,
      "removed-delete-files": gone.deleteFiles,
      "removed-files-size": gone.bytes,
    };
    const totals = {
      "total-data-files": sum(data, filesIn),
      "total-delete-files": sum(manifests, filesIn) - sum(data, filesIn),
      "total-records": sum(data, (each) => Number(each.added_rows_count) + Number(each.existing_rows_count)),
      "total-files-size": before("total-files-size") + addedBytes - (change.replacesAll ? 0 : gone.bytes),
      "total-position-deletes": before("total-position-deletes"),
      "total-equality-deletes": before("total-equality-deletes"),
    };
    const shown = [
      ...Object.entries(counts).filter(([, count]) => count > 0),
      ...Object.entries(totals).filter(([, count]) => !Number.isNaN(count)),
    ];
    const operation = gone.dataFiles + gone.deleteFiles === 0 ? "append" : addedFiles > 0 ? "overwrite" : "delete";
    return { operation, ...Object.fromEntries(shown.map(([name, count]) => [name, String(count)])) };
  }
}
