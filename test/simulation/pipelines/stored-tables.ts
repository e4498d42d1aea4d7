// A look at the bucket from outside.
import { gunzipSync } from "node:zlib";
import type { BlobInfo } from "../../../lib/core/ports.ts";
import { type Bookmark, bookmarkIn, objectKeys } from "../../../lib/data/bookmarks/bookmark.ts";
import { fromStored } from "../../../lib/data/stored.ts";
import { objects, partitions } from "../../../lib/state/layout.ts";
import type { StoredBlob } from "../world/bucket-service.ts";
import type { Cloud } from "../world/cloud.ts";

const OPEN_MARK = /^(.*)\/_publishing-(run-\d+|last-\d+)[\w.-]*-[\da-f]{16}$/;
const BATCH_MARK = /\/_bookmark\.[^/]+\.open-([\da-f]{16})-/;

/** If this is the mark of a publish past its point of no return, its table and the first run of its line. */
export function publishOf(key: string): { table: string; runId: string } | undefined {
  const [, table, runId] = OPEN_MARK.exec(key) ?? [];
  return table && runId ? { table, runId } : undefined;
}

export function isHalfWritten({ files }: Cloud, table: string): boolean {
  return files.under(`${table}/_publishing-`).some(({ key }) => publishOf(key));
}

/** The appends that the table says are in open batches. */
export function openAppendsIn({ files }: Cloud, table: string): string[] {
  return files.under(`${table}/_bookmark.`).flatMap(({ key }) => BATCH_MARK.exec(key)?.[1] ?? []);
}

export const isData = (key: string): boolean => !key.includes("/_");

export function idsOf({ bytes }: Pick<StoredBlob, "bytes">): string[] {
  const lines = Buffer.from(bytes).toString().split("\n");
  return lines.slice(0, -1).map((line) => JSON.parse(line).id);
}

/** Sorted. `less` are saves to leave out. */
export function idsIn({ files }: Cloud, table: string, less: readonly string[] = []): string[] {
  const parts = files.under(`${table}/`).filter(({ key }) => isData(key) && !less.some((save) => key.includes(save)));
  return parts.flatMap(idsOf).sort();
}

/** The rows that a publish is about to move in. */
export function stagedIds({ files }: Cloud, mark: string): string[] {
  const read = <T>(key: string): T => fromStored<T>(files.find(key)?.bytes ?? new Uint8Array(), key);
  const { moves } = read<{ moves: { key: string }[] }>(read<{ plan: string }>(mark).plan);
  return moves.flatMap(({ key }) => idsOf(files.find(key) as StoredBlob)).sort();
}

export function bookmarksIn({ table }: Cloud): Map<string, Bookmark> {
  const records = table.items().filter(({ pk }) => pk === partitions.bookmarks);
  return new Map(records.map(({ sk, body }) => [sk, bookmarkIn({ name: sk, version: 0, body })]));
}

export function filesOfBatch({ blobs }: Cloud, name: string, token: string): BlobInfo[] | undefined {
  const list = blobs.find(objects.bookmarks + objectKeys.files(name, token));
  return list && fromStored<{ files: BlobInfo[] }>(gunzipSync(list.bytes), list.key).files;
}

/** Those of `ids` that `others` do not match one for one. */
export function beyond(ids: readonly string[], others: readonly string[]): string[] {
  const left = [...others];
  return ids.filter((id) => !left.includes(id) || !left.splice(left.indexOf(id), 1));
}

export function checkHolds(
  { around }: Cloud,
  table: string,
  ids: readonly string[],
  expected: readonly string[],
): void {
  const [lost, extra] = [beyond(expected, ids), beyond(ids, expected)];
  around.check(lost.length + extra.length === 0, () => `${table} has lost [${lost}], and should not hold [${extra}]`);
}
