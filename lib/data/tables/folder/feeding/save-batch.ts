// The checks and records that tie a save to bookmarks: those whose rows it holds, and those that write to its table.

import { FlintworkError } from "../../../../core/errors.ts";
import { batchesIn, type HeldBatch, type Read } from "../../../../core/holdings.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { joinBatch, noteOutput, objectKeys, readBookmark, requireObject } from "../../../bookmarks/bookmark.ts";
import { hasClosed } from "../../../bookmarks/close-batches.ts";
import { tableOf } from "../../../paths.ts";
import { fromStored, toStored } from "../../../stored.ts";
import { matcherOf, rootOf } from "../listing/input-pattern.ts";
import { appenderOf, type Destination, type StagedFile } from "../publishing/destination.ts";
import { type Feeder, feedersOf, openMarkKey } from "./feeders.ts";
import { hasData, refuseOtherFeeders, refuseRebuild, refuseUntiedRebuild } from "./rebuild-rules.ts";
import type { OpenMark } from "./receipts.ts";

export interface BatchSave {
  readonly id: string;
  readonly folder: string;
  readonly destination: Destination;
  readonly files: readonly StagedFile[];
  readonly reads: readonly Read[];
  /** Its files can be taken back, or replaced by name, if its run's batches do not close. */
  readonly joins: boolean;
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

/**
 * A new output made from a batch is taken back with the batch, like an append. Otherwise the next run would make a
 * second copy.
 */
export function joinsBatches({ append, overwrite, named }: Destination, reads: readonly Read[]): boolean {
  const rows = reads.filter(({ isIndirect }) => !isIndirect);
  return append || (!overwrite && !named && carriedBy(rows).some(({ kind }) => kind === "new files"));
}

/** Makes sure that a bookmark never reads the files that a save makes from its batch. */
export async function keepOutOfInput(steps: Steps, { folder, destination, files, reads }: BatchSave): Promise<void> {
  // Records that come from no file could be an audit line or new input. Nothing shows which, so every batch is checked.
  const [isMadeUp, carried] = [reads.every(({ isIndirect }) => isIndirect), carriedBy(reads)];
  for (const batch of isMadeUp ? steps.holdings.batches : carried) {
    const { name, input, kind, tables } = batch;
    const matches = matcherOf(input);
    if (!files.some((file) => matches(folder + file.name))) continue;
    const output = [tableOf(folder), folder].find((each) => !input.some((path) => rootOf(path).startsWith(each)));
    const isItsOwn = carried.includes(batch) || tables.includes(tableOf(folder));
    // A backfill may rewrite its input in place, or add to it.
    if (kind === "backfill" && (output === undefined || !isItsOwn)) continue;
    if (output === undefined || !isItsOwn || !(destination.append || destination.overwrite)) {
      throw new FlintworkError(
        `The bookmark ${name} would read its own output, ${folder}, in its next run. Save outside its input. ` +
          "If these files are meant as new input, save them before you read the bookmark.",
      );
    }
    if (!steps.conf["run.dryRun"]) await steps.step("note output", [], (io) => noteOutput(io, name, output));
    // A bookmark learns of the folder only now, and another run may have saved there before.
    const given = reads.flatMap(({ scan }) => (scan.batch?.name === name ? scan.files : []));
    const own = destination.append && given.find(({ key }) => key.startsWith(output));
    if (!own) continue;
    throw new FlintworkError(
      `This batch of the bookmark ${name} holds ${own.key}, so appending it to ${folder} would repeat those rows. ` +
        "This save has changed nothing. Start a new run. The bookmark ignores that folder from now on, unless this " +
        "was a dry run.",
    );
  }
}

/** Throws if the save would add rows that a bookmark has already written to the table, or will write later. */
export async function askTable(steps: Steps, save: BatchSave, existing: readonly BlobInfo[]): Promise<Consent> {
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
      if (isRebuild) await refuseRebuild(io, table, name, feeder, reads);
      if (!carried.some((batch) => batch.name === name) || !(await isStranger(io, name, feeder))) continue;
      if (await hasData(io.files, table)) throw strangerError(table, name);
      // The table has been emptied, so its receipts are stale. Left in place, they would look valid as soon as it had
      // rows again.
      const stale = [...[...feeders.values()].flatMap(({ receipts }) => receipts), ...feeder.open];
      if (!steps.conf["run.dryRun"]) await io.files.delete(stale.map(({ key }) => key));
    }
    if (isRebuild && existing.some(({ key }) => appenderOf(key))) await refuseUntiedRebuild(io, table, reads);
    if (isRebuild && existing.length > 0) refuseOtherFeeders(table, feeders, carried);
    const next = (name: string): number => (feeders.get(name)?.receipts[0]?.number ?? 0) + 1;
    const replaceable = destination.named ? await namesAppended(io, steps, folder, carried) : [];
    // A new folder that is not a partition of a table gets no later batches, so it needs no receipt.
    const fed = destination.append || table !== folder ? carried : [];
    return { receipts: new Map(fed.map(({ name }) => [name, next(name)])), replaceable };
  });
}

/**
 * Throws if the run has lost a batch. Records an append in each batch, and returns the open marks to publish with it.
 */
export async function joinBatches(
  io: StepIo,
  batches: readonly HeldBatch[],
  { id, folder, destination, files, joins }: BatchSave,
  { receipts }: Consent,
): Promise<Map<string, Uint8Array>> {
  const [table, isNamed] = [tableOf(folder), destination.named];
  const marks = new Map<string, Uint8Array>();
  for (const batch of batches) {
    const { name, token, kind, input } = batch;
    const receipt = receipts.get(name);
    const append = joins && kind === "new files" ? { id, folder, table, receipt, isNamed } : undefined;
    if (append && isNamed) {
      await io.shared.putObject(objectKeys.names(name, id), toStored({ names: files.map((file) => file.name) }));
    }
    await joinBatch(io, batch, append);
    if (append && !isNamed)
      marks.set(openMarkKey(table, name, id), toStored({ token, input: receipt ? input : [] } satisfies OpenMark));
  }
  return marks;
}

async function isStranger(io: StepIo, name: string, { receipts, open }: Feeder): Promise<boolean> {
  const bookmark = await readBookmark(io.shared, name);
  const own = new Set([bookmark.open, bookmark.owed].flatMap((each) => each?.appends ?? []).map(({ id }) => id));
  const newest = receipts.filter(({ number }) => number === receipts[0]?.number);
  const isKnown = await Promise.all(newest.map(({ token }) => hasClosed(io, { name, token })));
  return !isKnown.every(Boolean) || !open.every(({ save }) => own.has(save));
}

function strangerError(table: string, name: string): Error {
  return new FlintworkError(
    `${table} has rows from another bookmark named ${name}. That one belongs to another stack or FLINTWORK_HOME, ` +
      "or is this one before a reset. This save could repeat those rows, so it has changed nothing. " +
      `To continue from where that bookmark stopped, run "flintwork bookmarks take-over ${name} ${table}".`,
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
