/**
 * Finds files that Flintwork wrote and no snapshot uses: those of a failed run, a losing attempt, or a commit that lost
 * a race.
 *
 * A write whose run has ended may still be committed, by a retry, a stored plan or a stalled driver. So expiry first
 * lists the writes that it *abandons* in a property of the table, and a commit that finds its own write there fails.
 */
import { inParallel } from "../../../core/in-parallel.ts";
import type { BlobInfo, Blobs } from "../../../core/ports.ts";
import { stemOf } from "../../../core/protocol/retries.ts";
import type { StepIo } from "../../../core/runtime.ts";
import { asFolder } from "../../paths.ts";
import { newToken } from "../../turns.ts";
import type { Change } from "./change.ts";
import { folderFor, keyOf, type Metadata } from "./metadata.ts";
import { partitionersOf } from "./partitioning.ts";
import { readManifest } from "./read-manifests.ts";
import { blobsUnder, keysUnder, noteIn } from "./scratch-files.ts";
import { writeIdStart } from "./unique-ids.ts";

const ABANDONED = "flintwork.abandoned-writes";
/** The property has this many characters from the end of each write's id. */
const ID_END = 12;
/** The most writes that one commit abandons. Expiry repeats for the rest. */
export const MAX_ABANDONED = 2000;
/**
 * How long another stack's or home's writes are left alone, since there is no way to ask whether their run is still
 * active.
 */
const STRANGERS_MS = 3 * 86_400_000;

const UUID = String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}`;
const NAMES = {
  data: new RegExp(`^(${UUID})/[^/]+$`),
  metadata: new RegExp(String.raw`^(?:snap-\d+-1-)?(${UUID})-m[\da-f]{8}-\w+\.avro$`),
};
const TEMPORARY = new RegExp(`/_temporary-([^/]+)-(${UUID})/$`);

export interface FoundWrite {
  readonly id: string;
  readonly files: BlobInfo[];
  /** While its temporary folder is there. `isScratch` says that no commit of it has begun. */
  readonly staged?: { readonly runId: string; readonly folder: string; readonly isScratch: boolean };
}

/**
 * Finds this table's writes. Files are listed before temporary folders, so a write with no temporary folder belongs to
 * a run that has ended.
 */
export async function findWrites(files: Blobs, metadata: Metadata): Promise<FoundWrite[]> {
  const writes = new Map<string, FoundWrite>();
  for (const kind of ["data", "metadata"] as const) {
    const folder = keyOf(folderFor(metadata, kind));
    for (const blob of await blobsUnder(files, folder)) {
      const id = NAMES[kind].exec(blob.key.slice(folder.length))?.[1];
      if (id && !writes.get(id)?.files.push(blob)) writes.set(id, { id, files: [blob] });
    }
  }
  await inParallel(await temporariesIn(files, asFolder(keyOf(metadata.location))), async (folder) => {
    const [, runId = "", id = ""] = TEMPORARY.exec(folder) ?? [];
    if (!id) return;
    const inside = await blobsUnder(files, folder);
    // A dry run writes its files here, and nowhere else.
    const rehearsed = inside.filter(({ key }) => key.startsWith(folder + id));
    const write = writes.get(id) ?? { id, files: rehearsed };
    const isScratch = rehearsed.length > 0 || inside.some(({ key }) => key === noteIn(folder));
    writes.set(id, { ...write, staged: { runId, folder, isScratch } });
  });
  // A run that failed to make the table wrote under the id of its own draft.
  return [...writes.values()].filter(({ id, staged }) => id.startsWith(writeIdStart(metadata)) || staged?.isScratch);
}

async function temporariesIn(files: Blobs, root: string): Promise<string[]> {
  const found: string[] = [];
  for (let more = true; more; ) {
    const page = await files.list(`${root}_temporary-`, found.at(-1)?.replace(/\/$/, "0"), true);
    found.push(...(page.folders ?? []));
    more = page.more && Boolean(page.folders?.length);
  }
  return found;
}

export interface Sweep {
  /** The keys of the files that the table's snapshots have. */
  readonly reached: ReadonlySet<string>;
  /** The run that asks, and the others that hold a snapshot. */
  readonly runId: string;
  readonly holders: readonly string[];
  /** A write that a retry could still commit stays if it is newer than this. */
  readonly olderThan: number;
}

/** The ids of the writes that have stray files and can be abandoned, and of the runs that may still need theirs. */
export async function judgeWrites(
  { shared, clock }: StepIo,
  writes: readonly FoundWrite[],
  { reached, runId, holders, olderThan }: Sweep,
): Promise<{ abandoned: string[]; waitsFor: string[] }> {
  const [abandoned, waitsFor]: [string[], string[]] = [[], []];
  for (const { id, files, staged } of writes) {
    if (files.every(({ key }) => reached.has(key))) continue;
    const newest = files.reduce((most, { modifiedAt = 0 }) => Math.max(most, modifiedAt), 0);
    const isOver = staged?.runId === runId || files.some(({ key }) => reached.has(key));
    if (!isOver && newest >= olderThan) continue;
    const isRetried = staged && holders.some((holder) => stemOf(holder) === stemOf(staged.runId));
    const isInUse =
      !isOver &&
      staged &&
      (isRetried || ((await shared.isRunning(staged.runId)) ?? clock.now() - newest < STRANGERS_MS));
    if (isInUse) waitsFor.push(staged.runId);
    else abandoned.push(id);
  }
  return { abandoned, waitsFor };
}

/**
 * An earlier expiry may still be deleting the writes that it listed, so those that still have files stay on the list.
 */
export function abandoning(
  { clock }: StepIo,
  { properties }: Metadata,
  ids: readonly string[],
  stillThere: readonly string[],
): Record<string, string> {
  if (ids.length === 0) return {};
  const earlier = new Set(properties[ABANDONED]?.split(" "));
  const ends = [...ids.map(endOf), ...stillThere.map(endOf).filter((end) => earlier.has(end))];
  return { [ABANDONED]: [newToken(clock), ...new Set(ends)].join(" ") };
}

export async function deleteStrays(
  files: Blobs,
  writes: readonly FoundWrite[],
  reached: Sweep["reached"],
): Promise<number> {
  const strays = writes.flatMap((write) => write.files.flatMap(({ key }) => (reached.has(key) ? [] : key)));
  // Delete the temporary folder and its mark first, so that a retry writes elsewhere.
  await inParallel(writes, async ({ staged }) => staged?.isScratch && files.deleteFolder(staged.folder));
  await files.delete(strays);
  return strays.length;
}

/** Whether an expiry, since a change's run looked at the table, has taken any of the change's files. */
export async function lostFiles(files: Blobs, now: Metadata, { base, writes, edits }: Change): Promise<boolean> {
  if (now.properties[ABANDONED] === base.metadata.properties[ABANDONED]) return false;
  const named = new Set(now.properties[ABANDONED]?.split(" "));
  if (writes.some(({ folder }) => named.has(endOf(folder.slice(0, -1))))) return true;
  const there = new Set((await inParallel(writes, ({ folder }) => keysUnder(files, keyOf(folder)))).flat());
  for (const manifest of edits.flatMap(({ added }) => added)) {
    if (!(await files.head(keyOf(manifest.manifest_path)))) return true;
    const entries = await readManifest(files, manifest, partitionersOf(now, manifest.partition_spec_id));
    if (entries.some(({ data_file }) => !there.has(keyOf(data_file.file_path)))) return true;
  }
  return false;
}

function endOf(id: string): string {
  return id.slice(-ID_END);
}
