import type { Signal } from "../../core/alarm.ts";
import { inParallel } from "../../core/in-parallel.ts";
import type { Platform } from "../../core/ports.ts";
import type { HistoryEvent, RunFact, SchedulerFact } from "../../core/protocol/facts.ts";
import { objects, partitions, runStream, SCHEDULER_STREAM, type Stream } from "../layout.ts";
import { decodeRecord } from "../record-format.ts";
import { listKeys, Records, requireBlob } from "../records.ts";
import { isUnbroken, readEntries, type SnapshotPointer, snapshotKey } from "./entries.ts";
import { type HistoryEntry, historyByRun } from "./history.ts";

interface Reading {
  readonly entries: HistoryEntry[];
  /** The last entry read. */
  readonly cursor: number;
}

/** Follows one run's history, live or finished. The scheduler's last word on a run is `RunRemoved`. */
export class HistoryReader {
  private cursors: readonly number[] = [];

  constructor(
    private readonly platform: Platform,
    private readonly runId: string,
    private readonly streams: readonly Stream[] = [runStream(runId), SCHEDULER_STREAM],
  ) {}

  /** The events since the last call, by time. Each journal's stay in their order. */
  async read(): Promise<HistoryEvent[]> {
    const readings = await Promise.all(
      this.streams.map((stream, index) => this.readStream(stream, this.cursors[index])),
    );
    this.cursors = readings.map((reading) => reading.cursor);
    const [driver = [], scheduler = []] = readings.map((reading) => reading.entries.flatMap((entry) => entry.events));
    return mergeByTime(driver, scheduler);
  }

  /** Waits `ms`, or less where the table can tell that a run has started or ended. */
  changed(ms: number, signal?: Signal): Promise<void> {
    return this.platform.table.changed(partitions.runs, ms, signal);
  }

  private async readStream(stream: Stream, cursor?: number): Promise<Reading> {
    const tail = cursor === undefined ? undefined : await this.readTail(stream, cursor);
    if (tail?.whole) return tail;

    const pointer = await new Records(this.platform).get<SnapshotPointer>(snapshotKey(stream));
    const archived = pointer ? await this.readArchives(stream, cursor ?? 0, pointer.sequence) : [];
    const rest = await this.readTail(stream, Math.max(cursor ?? 0, pointer?.sequence ?? 0));
    return { entries: [...archived, ...rest.entries], cursor: rest.cursor };
  }

  private async readTail(stream: Stream, after: number): Promise<Reading & { readonly whole: boolean }> {
    const stored = await readEntries<RunFact | SchedulerFact>(this.platform, stream, after + 1);
    const entries = historyByRun(stream, stored).get(this.runId) ?? [];
    return { entries, cursor: stored.at(-1)?.sequence ?? after, whole: isUnbroken(stored, after + 1) };
  }

  /** Archives overlap when a function died between writing one and its snapshot. */
  private async readArchives(stream: Stream, after: number, through: number): Promise<HistoryEntry[]> {
    const { blobs } = this.platform;
    const keys = await listKeys(blobs, objects.history(this.runId, stream));
    const archives = await inParallel(keys, async (key) =>
      decodeRecord<HistoryEntry[]>(await requireBlob(blobs, key), "historyEntry"),
    );
    const bySequence = new Map(archives.flat().map((entry) => [entry.sequence, entry]));
    return [...bySequence.values()]
      .filter(({ sequence }) => sequence > after && sequence <= through)
      .sort((a, b) => a.sequence - b.sequence);
  }
}

function mergeByTime(first: readonly HistoryEvent[], second: readonly HistoryEvent[]): HistoryEvent[] {
  const merged: HistoryEvent[] = [];
  let taken = 0;
  for (const event of first) {
    for (let other = second[taken]; other && other.at < event.at; other = second[++taken]) merged.push(other);
    merged.push(event);
  }
  return merged.concat(second.slice(taken));
}
