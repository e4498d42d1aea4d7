/**
 * Drops old snapshots, and deletes the files that the table no longer needs. It follows the run's commit, in three steps,
 * each safe to repeat: choose, commit the smaller metadata, and delete what that metadata does not reach.
 */
import { FlintworkError } from "../../../core/errors.ts";
import { inParallel } from "../../../core/in-parallel.ts";
import type { Blobs } from "../../../core/ports.ts";
import type { StepIo, Steps } from "../../../core/runtime.ts";
import { Waiting } from "../../turns.ts";
import { abandoning, deleteStrays, findWrites, judgeWrites, MAX_ABANDONED } from "./abandoned-writes.ts";
import { catalogOf, mayTidy, noTable, type TableRef } from "./catalogs/address.ts";
import type { Loaded } from "./catalogs/catalog.ts";
import { holdsOn } from "./held-snapshots.ts";
import { keyOf, type Metadata, type Snapshot, type Statistics, snapshotWith } from "./metadata.ts";
import { partitionersOf } from "./partitioning.ts";
import { PARALLEL_MANIFESTS, readManifest, readManifestList } from "./read-manifests.ts";
import { cutOffOf, dueSnapshots, namedSnapshots } from "./retention.ts";
import { checkWritable } from "./stage-write.ts";
import type { PendingExpiry } from "./transaction.ts";

/**
 * How many times it checks, over a few seconds, for runs that hold snapshots. Most runs are short, so waiting often
 * helps.
 */
const LOOKS = 4;
const MAX_LOST_RACES = 20;

interface Choice {
  readonly uuid: string | undefined;
  readonly snapshots: readonly Snapshot[];
  readonly statistics: readonly Statistics[];
  /** Writes' ids: those to abandon, and all that have files which no snapshot has. */
  readonly abandoned: readonly string[];
  readonly stray: readonly string[];
  /** The runs that some files are kept for. */
  readonly waitsFor: readonly string[];
  readonly isPartial: boolean;
}

export function checkExpirable(metadata: Metadata, table: TableRef): void {
  const { name, catalog } = table.address;
  checkWritable(metadata, table);
  if (catalog === "s3tables")
    throw new FlintworkError(
      `S3 Tables expires the snapshots of ${name} by itself. Set how soon in the table's maintenance settings.`,
    );
  if (metadata.properties["gc.enabled"]?.toLowerCase() === "false")
    throw new FlintworkError(
      `${name} has gc.enabled set to false, so none of its files may be deleted. ` +
        "That property means that another table may share them.",
    );
}

export async function expire(steps: Steps, expiry: PendingExpiry): Promise<void> {
  const { table } = expiry;
  const { name } = table.address;
  const [dropped, waiting] = [{ snapshots: 0, files: 0 }, new Waiting()];
  for (;;) {
    const choice = await steps.step("choose snapshots", [], (io) => choose(io, steps.runId, expiry), waiting.for(name));
    if (choice.waitsFor.length > 0 && waiting.tries + 1 < LOOKS) {
      waiting.pause();
      continue;
    }
    if (choice.snapshots.length + choice.abandoned.length > 0) {
      await steps.step("drop snapshots", [], (io) => drop(io, table, choice), { atomic: true });
      const done = await steps.step("delete files", [], (io) => deleteFiles(io, steps.runId, table, choice), {
        atomic: true,
      });
      dropped.snapshots += done.snapshots;
      dropped.files += done.files;
      waiting.goOn();
      if (choice.isPartial) continue;
    }
    steps.transferred({ type: "expiry", path: name, ...dropped });
    if (choice.waitsFor.length === 0) return;
    const runs = [...new Set(choice.waitsFor)].slice(0, 5).join(", ");
    return steps.warn(
      "expiry",
      `Some old files of ${name} were kept for runs that may still be running: ${runs}. ` +
        "Expire again after they end.",
    );
  }
}

async function load(io: StepIo, table: TableRef): Promise<Loaded> {
  return (await catalogOf(io, table).load()) ?? noTable(table);
}

async function choose(io: StepIo, runId: string, { table, retention }: PendingExpiry): Promise<Choice> {
  const writes = mayTidy(table.address) ? await findWrites(io.files, (await load(io, table)).metadata) : [];
  const { metadata } = await load(io, table);
  checkExpirable(metadata, table);
  const holds = (await holdsOn(io, table)).filter((hold) => hold.runId !== runId);
  const holdersOf = (snapshot: Snapshot): string[] =>
    holds.flatMap((hold) => (hold.sequence <= (snapshot["sequence-number"] ?? 0) ? hold.runId : []));
  const due = dueSnapshots(metadata, retention);
  const reached = await reachedFrom(io.files, metadata, writes.length > 0 ? metadata.snapshots : []);
  const holders = holds.map((hold) => hold.runId);
  const judged = await judgeWrites(io, writes, { reached, runId, holders, olderThan: cutOffOf(metadata, retention) });
  return {
    uuid: metadata["table-uuid"],
    snapshots: due.flatMap((each) => (holdersOf(each).length > 0 ? [] : { ...each, summary: undefined })),
    statistics: statisticsOf(metadata),
    abandoned: judged.abandoned.slice(0, MAX_ABANDONED),
    stray: writes.flatMap(({ id, files }) => (files.every(({ key }) => reached.has(key)) ? [] : id)),
    waitsFor: [...new Set([...due.flatMap(holdersOf), ...judged.waitsFor])],
    isPartial: judged.abandoned.length > MAX_ABANDONED,
  };
}

/** A snapshot that has become a tag's or the current one meanwhile stays. */
async function drop(io: StepIo, table: TableRef, choice: Choice): Promise<void> {
  const { name } = table.address;
  for (let attempt = 0; attempt < MAX_LOST_RACES; attempt++) {
    const base = await load(io, table);
    const { metadata } = base;
    if (metadata["table-uuid"] !== choice.uuid) throw new FlintworkError(`${name} was dropped, and created again.`);
    const named = namedSnapshots(metadata);
    const going = choice.snapshots.flatMap((each) => snapshotWith(metadata, each["snapshot-id"]) ?? []);
    const expired = new Set(going.flatMap((each) => (named.includes(each) ? [] : each["snapshot-id"])));
    const properties = abandoning(io, metadata, choice.abandoned, choice.stray);
    if (expired.size + choice.abandoned.length === 0) return;
    if (await catalogOf(io, table).commit(base, { expired, properties })) return;
  }
  throw new FlintworkError(
    `The catalog of ${name} refused ${MAX_LOST_RACES} times to drop snapshots. The run's changes were committed.`,
  );
}

async function deleteFiles(
  io: StepIo,
  runId: string,
  table: TableRef,
  choice: Choice,
): Promise<{ snapshots: number; files: number }> {
  const { files } = io;
  const { metadata } = await load(io, table);
  const dropped = choice.snapshots.filter((each) => !snapshotWith(metadata, each["snapshot-id"]));
  if (metadata["table-uuid"] !== choice.uuid) return { snapshots: 0, files: 0 };
  // A run may have begun to read one of them just before the commit.
  const held = Math.min(...(await holdsOn(io, table)).flatMap((hold) => (hold.runId === runId ? [] : hold.sequence)));
  const isHeld = (snapshot: Snapshot): boolean => (snapshot["sequence-number"] ?? 0) >= held;
  const kept = await reachedFrom(files, metadata, metadata.snapshots);
  for (const key of await reachedFrom(files, metadata, dropped.filter(isHeld), "some may be gone")) kept.add(key);
  for (const each of statisticsOf(metadata)) kept.add(keyOf(each["statistics-path"]));

  const reached = await reachedFrom(files, metadata, dropped, "some may be gone");
  const old = [...choice.statistics.map((each) => keyOf(each["statistics-path"])), ...reached].filter(
    (key) => !kept.has(key),
  );
  // Delete data files, then manifests, then manifest lists. A second try can then still find whatever is left.
  for (const isNext of [/(?<!\.avro)$/, /\/(?!snap-)[^/]*\.avro$/, /\/snap-[^/]*\.avro$/])
    await files.delete(old.filter((key) => isNext.test(key)));
  const abandoned = new Set(choice.abandoned);
  const writes = abandoned.size > 0 ? (await findWrites(files, metadata)).filter(({ id }) => abandoned.has(id)) : [];
  return { snapshots: dropped.length, files: old.length + (await deleteStrays(files, writes, kept)) };
}

function statisticsOf(metadata: Metadata): Statistics[] {
  const all = [...(metadata.statistics ?? []), ...(metadata["partition-statistics"] ?? [])];
  return all.map((each) => ({ "snapshot-id": each["snapshot-id"], "statistics-path": each["statistics-path"] }));
}

/** The keys of the snapshots' lists, manifests and live files. */
async function reachedFrom(
  files: Blobs,
  metadata: Metadata,
  snapshots: readonly Snapshot[],
  isLenient?: "some may be gone",
): Promise<Set<string>> {
  const keys = new Set<string>();
  const visit = async (location: string | undefined): Promise<boolean> => {
    if (location === undefined) return true;
    const key = keyOf(location);
    return keys.size < keys.add(key).size && (!isLenient || (await files.head(key)) !== undefined);
  };
  const follow = async (snapshot: Snapshot): Promise<void> => {
    if (!(await visit(snapshot["manifest-list"]))) return;
    for (const manifest of await readManifestList(files, snapshot, "empty ones too")) {
      if (!(await visit(manifest.manifest_path))) continue;
      const entries = await readManifest(files, manifest, partitionersOf(metadata, manifest.partition_spec_id));
      for (const { data_file } of entries) keys.add(keyOf(data_file.file_path));
    }
  };
  await inParallel(snapshots, follow, PARALLEL_MANIFESTS);
  return keys;
}
