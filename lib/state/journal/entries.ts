import { inParallel } from "../../core/in-parallel.ts";
import type { Item, ItemKey, Platform } from "../../core/ports.ts";
import { padded, type Stream } from "../layout.ts";
import { Records } from "../records.ts";
import type { Entry } from "./round.ts";

export interface StoredEntry<Fact, Command = unknown> extends Entry<Fact, Command> {
  readonly sequence: number;
}

/** An entry that has not been decoded yet. */
interface FoundEntry {
  readonly item: Item;
  readonly sequence: number;
}

/** Points to the latest snapshot. */
export interface SnapshotPointer {
  readonly sequence: number;
  readonly key: string;
  /** The snapshots whose entries have not been dropped yet, oldest first. */
  readonly taken: readonly { readonly sequence: number; readonly at: number }[];
}

export function entryKey(stream: Stream, sequence: number): ItemKey {
  return { pk: stream.entries, sk: padded(sequence) };
}

export function snapshotKey(stream: Stream): ItemKey {
  return { pk: stream.head, sk: "snapshot" };
}

export async function readEntries<Fact, Command = unknown>(
  platform: Platform,
  stream: Stream,
  from: number,
): Promise<StoredEntry<Fact, Command>[]> {
  return openEntries(platform, await findEntries(platform, stream, from));
}

export async function findEntries({ table }: Platform, stream: Stream, from: number): Promise<FoundEntry[]> {
  const items = await table.query(stream.entries, { from: padded(from) });
  return items.map((item) => ({ item, sequence: Number(item.sk) }));
}

export function openEntries<Fact, Command>(
  platform: Platform,
  found: readonly FoundEntry[],
): Promise<StoredEntry<Fact, Command>[]> {
  const records = new Records(platform);
  return inParallel(found, async ({ item, sequence }) => ({
    ...(await records.open<Entry<Fact, Command>>(item, "entry")),
    sequence,
  }));
}

/** Whether `entries` count up from `from` with none left out. */
export function isUnbroken(entries: readonly { readonly sequence: number }[], from: number): boolean {
  return entries.every((entry, index) => entry.sequence === from + index);
}
