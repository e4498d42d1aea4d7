/**
 * A table knows the bookmarks that feed it by small hidden files beside its `_SUCCESS`, which any home or stack finds.
 *
 * - An *open mark* arrives with each append of a batch, and goes when the batch closes or the append is taken back.
 * - A *receipt* is written when a batch closes, and says all that the bookmark had read by then.
 *
 * Each has a name of its own and is never changed, so a driver that writes or deletes one late does no harm.
 */

import { PermanentError } from "../../../../core/errors.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import type { StepIo } from "../../../../core/runtime.ts";
import { shortHash } from "../../../../core/short-hash.ts";
import { bookmarkIn } from "../../../bookmarks/bookmark.ts";
import { folderOf, tableOf } from "../../../paths.ts";
import { pagesOf } from "../pages.ts";
import { appenderOf } from "../publishing/destination.ts";

export interface ReceiptName {
  readonly key: string;
  readonly number: number;
  /** That of the batch. */
  readonly token: string;
}

export interface Feeder {
  /** The newest first. */
  readonly receipts: ReceiptName[];
  readonly open: { readonly key: string; readonly save: string }[];
}

const PREFIX = "_bookmark.";
const FILE = /\/_bookmark\.([^/]+)\.(?:receipt-(\d+)-(\w+)|open-([\da-f]{16})-[\w-]+)$/;

export function receiptKey(table: string, name: string, number: number, token: string): string {
  return `${table}${PREFIX}${name}.receipt-${number}-${token}`;
}

/**
 * The key includes a hash of its table. An S3 replica keeps marks that the original has deleted, and must not take them
 * for its own.
 */
export function openMarkKey(table: string, name: string, save: string): string {
  return `${table}${PREFIX}${name}.open-${save}-${shortHash(table)}`;
}

export function feedersPrefix(table: string): string {
  return table + PREFIX;
}

export function isFeederFile(key: string): boolean {
  return FILE.test(key);
}

/** By the bookmark's name. */
export async function feedersOf(files: Blobs, table: string): Promise<Map<string, Feeder>> {
  const feeders = new Map<string, Feeder>();
  for await (const blobs of pagesOf(files, feedersPrefix(table))) {
    for (const { key } of blobs) {
      const [, name, number, token = "", save = ""] = FILE.exec(key) ?? [];
      if (name === undefined) continue;
      const feeder = feeders.get(name) ?? { receipts: [], open: [] };
      feeders.set(name, feeder);
      if (number !== undefined) feeder.receipts.push({ key, number: Number(number), token });
      else if (key === openMarkKey(table, name, save)) feeder.open.push({ key, save });
    }
  }
  for (const { receipts } of feeders.values()) receipts.sort((a, b) => b.number - a.number);
  return feeders;
}

/** Of the saves that appended these files, those that may yet be taken back, and the bookmarks whose batches they are in. */
export async function unsettledAmong(
  { files, shared }: StepIo,
  appended: readonly BlobInfo[],
): Promise<Map<string, string[]>> {
  const saves = new Set(appended.map(({ key }) => appenderOf(key)));
  const unsettled = new Map<string, string[]>();
  const note = (save: string, name: string): void => {
    if (saves.has(save)) unsettled.set(save, [...new Set(unsettled.get(save)).add(name)].sort());
  };
  const tables = new Set([...new Set(appended.map(({ key }) => folderOf(key)))].map(tableOf));
  const feedersIn = (table: string): Promise<Map<string, Feeder>> =>
    feedersOf(files, table).catch((error) => {
      // The run may have access to only one partition, and not to the table's folder.
      if (error instanceof PermanentError) return new Map();
      throw error;
    });
  for (const feeders of await inParallel([...tables], feedersIn)) {
    for (const [name, { open }] of feeders) for (const { save } of open) note(save, name);
  }
  // The bookmarks' own records cover a run without that access, and appends of format 1, which have no marks.
  for (const record of await shared.list()) {
    for (const { id } of bookmarkIn(record).open?.appends ?? []) note(id, record.name);
  }
  return unsettled;
}
