// What a save owes to the bookmarks whose rows it holds, and to those that feed its table.

import { FlintworkError } from "../../../../core/errors.ts";
import { batchesIn, type HeldBatch, type Read } from "../../../../core/holdings.ts";
import type { Blobs } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { joinBatch, noteOutput, objectKeys, readBookmark, requireObject } from "../../../bookmarks/bookmark.ts";
import { hasClosed } from "../../../bookmarks/close-batches.ts";
import { isHidden, tableOf } from "../../../paths.ts";
import { fromStored, toStored } from "../../../stored.ts";
import { matcherOf, rootOf } from "../listing/input-pattern.ts";
import { pagesOf } from "../pages.ts";
import type { Destination, StagedFile } from "../publishing/destination.ts";
import { type Feeder, feedersOf, openMarkKey } from "./feeders.ts";
import { type OpenMark, readOpenMark, readReceipt } from "./receipts.ts";

export interface BatchSave {
  readonly id: string;
  readonly folder: string;
  readonly destination: Destination;
  readonly files: readonly StagedFile[];
  readonly reads: readonly Read[];
}

/** What a table and its bookmarks allow a save. */
export interface Consent {
  /** By bookmark, the number of the table's next receipt. */
  readonly receipts: ReadonlyMap<string, number>;
  /** The files that an earlier holder of the batch appended under the program's own names. */
  readonly replaceable: readonly string[];
}

/** The batches whose rows a save may hold. Those that have closed can only have reached it through the body. */
export function carriedBy(reads: readonly Read[]): HeldBatch[] {
  return batchesIn(reads).filter(({ isClosed }) => !isClosed);
}

/** Sees that no bookmark is later given the files that a save makes of its batch. */
export async function keepOutOfInput(steps: Steps, { folder, destination, files, reads }: BatchSave): Promise<void> {
  for (const { name, input, kind } of carriedBy(reads)) {
    const matches = matcherOf(input);
    if (kind === "backfill" || !files.some((file) => matches(folder + file.name))) continue;
    const output = [tableOf(folder), folder].find((each) => !input.some((path) => rootOf(path).startsWith(each)));
    if (output === undefined || !(destination.append || destination.overwrite)) {
      throw new FlintworkError(
        `The bookmark ${name} would read its own output, ${folder}, in its next run. Save outside its input.`,
      );
    }
    if (!steps.conf["run.dryRun"]) await steps.step("note output", [], (io) => noteOutput(io, name, output));
    // A bookmark learns of the folder only now, and another run may have saved there before.
    const given = reads.flatMap(({ scan }) => (scan.batch?.name === name ? scan.files : []));
    const own = destination.append && given.find(({ key }) => key.startsWith(output));
    if (!own) continue;
    throw new FlintworkError(
      `This batch of the bookmark ${name} holds ${own.key}, so appending it to ${folder} would repeat those rows. ` +
        "This save has changed nothing. Start a new run: once a real one has come this far, the bookmark leaves that folder out.",
    );
  }
}

/** Throws if the save would give its table rows that a bookmark has given it, or is going to. */
export async function askTable(steps: Steps, save: BatchSave): Promise<Consent> {
  const { folder, destination, reads } = save;
  const [table, carried] = [tableOf(folder), carriedBy(reads)];
  const isChecked = destination.overwrite !== "all";
  const isRebuild =
    destination.overwrite &&
    !destination.named &&
    reads.some(({ scan }) => scan.files.some(({ key }) => !key.startsWith(table)));
  if (!isChecked || (carried.length === 0 && !isRebuild)) return { receipts: new Map(), replaceable: [] };
  return steps.step("check bookmarks", [], async (io) => {
    const feeders = await feedersOf(io.files, table);
    for (const [name, feeder] of feeders) {
      if (carried.some((batch) => batch.name === name)) await refuseStranger(io, table, name, feeder);
      if (isRebuild) await refuseRebuild(io, table, name, feeder, reads);
    }
    const next = (name: string): number => (feeders.get(name)?.receipts[0]?.number ?? 0) + 1;
    const replaceable = destination.named ? await namesAppended(io, steps, folder, carried) : [];
    return { receipts: new Map(carried.map(({ name }) => [name, next(name)])), replaceable };
  });
}

/** Lets a save go on only if its run still has its batches. An append joins each, and gives the marks that it must bring. */
export async function joinBatches(
  io: StepIo,
  batches: readonly HeldBatch[],
  { id, folder, destination, files }: BatchSave,
  { receipts }: Consent,
): Promise<Map<string, Uint8Array>> {
  const [table, isNamed] = [tableOf(folder), destination.named];
  const marks = new Map<string, Uint8Array>();
  for (const batch of batches) {
    const { name, token, kind, input } = batch;
    const receipt = receipts.get(name);
    const append = destination.append && kind === "new files" ? { id, folder, table, receipt, isNamed } : undefined;
    if (append && isNamed) {
      await io.shared.putObject(objectKeys.names(name, id), toStored({ names: files.map((file) => file.name) }));
    }
    await joinBatch(io, batch, append);
    if (append && !isNamed)
      marks.set(openMarkKey(table, name, id), toStored({ token, input: receipt ? input : [] } satisfies OpenMark));
  }
  return marks;
}

async function refuseStranger(io: StepIo, table: string, name: string, { receipts, open }: Feeder): Promise<void> {
  const bookmark = await readBookmark(io.shared, name);
  const own = new Set([bookmark.open, bookmark.owed].flatMap((each) => each?.appends ?? []).map(({ id }) => id));
  const newest = receipts.filter(({ number }) => number === receipts[0]?.number);
  const isKnown = await Promise.all(newest.map(({ token }) => hasClosed(io, { name, token })));
  if ((isKnown.every(Boolean) && open.every(({ save }) => own.has(save))) || !(await hasData(io.files, table))) return;
  throw new FlintworkError(
    `${table} has rows from a bookmark ${name} that this run's does not know of: that of another home or stack, or ` +
      "this one before a reset. This save could repeat them, so it has changed nothing. To go on from where that one " +
      `stopped, run "flintwork bookmarks take-over ${name} ${table}".`,
  );
}

/** A rebuild from a bookmark's input holds files that the bookmark has yet to deliver, and will. */
async function refuseRebuild(
  { files }: StepIo,
  table: string,
  name: string,
  { receipts: [newest], open }: Feeder,
  reads: readonly Read[],
): Promise<void> {
  const scans = new Set(reads.map(({ scan }) => scan).filter(({ batch }) => batch?.name !== name));
  const scanned = [...scans].flatMap((scan) => scan.files.filter(({ key }) => !key.startsWith(table)));
  if (scanned.length === 0) return;
  const receipt = newest && (await readReceipt(files, newest.key));
  const marks = await Promise.all(open.map(({ key }) => readOpenMark(files, key)));
  const matches = matcherOf([...marks, receipt].flatMap((each) => each?.input ?? []));
  const file = scanned.find((each) => matches(each.key) || receipt?.list.find(each));
  if (!file || !(await hasData(files, table))) return;
  throw new FlintworkError(
    `The bookmark ${name} feeds ${table} from files such as ${file.key}, so an overwrite with their rows could hold ` +
      "some that it will append again. Nothing was changed. Read them with " +
      `bookmark: { name: "${name}", backfill: true }, which gives only the files that it has delivered.`,
  );
}

async function namesAppended(
  { shared }: StepIo,
  { holdings }: Steps,
  folder: string,
  batches: readonly HeldBatch[],
): Promise<string[]> {
  const lists: string[][] = [];
  for (const { name } of batches) {
    for (const append of (await readBookmark(shared, name)).open?.appends ?? []) {
      if (!append.isNamed || append.folder !== folder || holdings.saves.has(append.id)) continue;
      const key = objectKeys.names(name, append.id);
      lists.push(fromStored<{ names: string[] }>(await requireObject(shared, name, key), key).names);
    }
  }
  return lists.flat();
}

/** A table that has been emptied starts afresh, whatever hidden files are left. */
async function hasData(files: Blobs, table: string): Promise<boolean> {
  for await (const blobs of pagesOf(files, table)) {
    if (blobs.some(({ key, size }) => size > 0 && !key.slice(table.length).split("/").some(isHidden))) return true;
  }
  return false;
}
