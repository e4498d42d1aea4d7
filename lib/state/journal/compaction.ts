import { inParallel } from "../../core/in-parallel.ts";
import type { Platform } from "../../core/ports.ts";
import type { RunFact, SchedulerFact } from "../../core/protocol/facts.ts";
import { objects, padded, type Stream } from "../layout.ts";
import { encodeRecord } from "../record-format.ts";
import { listKeys, Records } from "../records.ts";
import { entryKey, readEntries, type SnapshotPointer, snapshotKey } from "./entries.ts";
import { historyByRun } from "./history.ts";

/**
 * Longer than any function runs. Otherwise a stalled function could write an entry at a sequence number that was
 * dropped.
 */
const DROP_AFTER_MS = 35 * 60_000;

/** Copies the runs' history out, takes a snapshot, and drops what old snapshots cover. Returns the snapshot's size. */
export async function compact(
  platform: Platform,
  stream: Stream,
  { state, sequence }: { readonly state: unknown; readonly sequence: number },
): Promise<number> {
  const { blobs, clock } = platform;
  const records = new Records(platform);
  const snapshot = encodeRecord(state);
  const previous = await records.get<SnapshotPointer>(snapshotKey(stream));
  const from = (previous?.sequence ?? 0) + 1;
  if (from > sequence) return snapshot.length;

  const entries = await readEntries<RunFact | SchedulerFact>(platform, stream, from);
  const covered = entries.filter((entry) => entry.sequence <= sequence);
  await inParallel([...historyByRun(stream, covered)], ([runId, history]) =>
    blobs.put(`${objects.history(runId, stream)}${padded(from)}-${padded(sequence)}`, encodeRecord(history)),
  );

  const taken = previous?.taken ?? [];
  const old = taken.filter(({ at }) => at < clock.now() - DROP_AFTER_MS);
  const pointer: SnapshotPointer = {
    sequence,
    key: `${stream.folder}${padded(sequence)}-snapshot`,
    taken: [...taken.slice(old.length), { sequence, at: clock.now() }],
  };
  await blobs.put(pointer.key, snapshot);
  const claim = { version: sequence, writer: "snapshot", permanent: stream.name === "cluster" };
  await records.putIfNewer(snapshotKey(stream), pointer, claim);

  const keepFrom = old.at(-1)?.sequence;
  if (keepFrom !== undefined) await dropBefore(platform, stream, keepFrom);
  return snapshot.length;
}

async function dropBefore({ table, blobs }: Platform, stream: Stream, keepFrom: number): Promise<void> {
  const [oldest] = await table.query(stream.entries, { limit: 1 });
  const first = Number(oldest?.sk ?? keepFrom);
  if (first >= keepFrom) return;
  await table.delete(Array.from({ length: keepFrom - first }, (_, index) => entryKey(stream, first + index)));
  const keys = await listKeys(blobs, stream.folder);
  await blobs.delete(keys.filter((key) => key < stream.folder + padded(keepFrom)));
}
