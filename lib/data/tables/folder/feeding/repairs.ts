// What `flintwork bookmarks` can change. Each takes the bookmark as a run does, so a failed run can no longer be retried.
import { FlintworkError } from "../../../../core/errors.ts";
import type { BookmarkHold } from "../../../../core/holdings.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import {
  type Append,
  type Bookmark,
  batchKeys,
  dropObjects,
  listKeys,
  NEW_BOOKMARK,
  revoke,
  revoked,
  updateHeld,
} from "../../../bookmarks/bookmark.ts";
import { closeFollower, hasClosed } from "../../../bookmarks/close-batches.ts";
import { ReadList, type ReadListBytes, storeList } from "../../../bookmarks/read-list.ts";
import { linesOf } from "../../../bookmarks/recognise.ts";
import { takeBookmark } from "../../../bookmarks/take-bookmark.ts";
import { asFolder, resolvePath, tableOf } from "../../../paths.ts";
import { dropPlan, finishPlan } from "../../iceberg/commit-plan.ts";
import { HOW_TO_MOVE } from "../../iceberg/stamps.ts";
import { matcherOf, patternOf } from "../listing/input-pattern.ts";
import { listAll } from "../listing/list-input.ts";
import { marksIn } from "../publishing/marks.ts";
import { outlast } from "../publishing/rivals.ts";
import { type Feeder, feedersOf, receiptKey } from "./feeders.ts";
import { type Receipt, readOpenMark, readReceipt, receiptBytes } from "./receipts.ts";
import { deleteMarks, settle, takeBack } from "./settle.ts";

/** A command has no record of its steps, and may use `io` between them. */
export interface Command {
  readonly steps: Steps;
  readonly io: StepIo;
}

/** A bookmark's new read list, and what else changes with it. */
interface Repair {
  readonly list: ReadListBytes;
  readonly files: number;
  readonly rest?: Partial<Bookmark>;
}

/** Forgets every file. What its runs have appended stays, even for a batch that is open. */
export async function reset({ steps, io }: Command, name: string): Promise<void> {
  // Drop a commit that cannot be finished, or it would block the bookmark for ever.
  const { hold, bookmark } = await takeBookmark(steps, name, (seal) =>
    finishPlan(steps, seal).catch(() => dropPlan(io, seal)),
  );
  const { open, owed, closed, read } = bookmark;
  // Wait for interrupted appends. Otherwise one could add its open mark after the marks are deleted.
  for (const append of open?.appends ?? []) await outlast(steps, append);
  for (const follower of owed?.followers ?? []) await closeFollower(io, follower);
  await deleteMarks(
    io,
    name,
    [open, owed].flatMap((each) => each?.appends ?? []),
  );
  await updateHeld(io, hold, () => ({
    ...NEW_BOOKMARK,
    read: undefined,
    closed: undefined,
    open: undefined,
    owed: undefined,
  }));
  const keys = [batchKeys(name, closed), batchKeys(name, open?.batch), listKeys(name, read), owed?.litter ?? []];
  await dropObjects(io.shared, keys.flat());
}

/** Makes the bookmark read the matching files again. Returns how many there were. */
export async function forget(command: Command, name: string, path: string): Promise<number> {
  const { steps, io } = command;
  const { files } = await listAll(steps, path, { allowEmpty: true }, { asFiles: true });
  let count = 0;
  await repair(command, name, async (list, { read }) => {
    const rest = await list.without(io.shared, matcherOf([patternOf(path, steps.cwd)]), files);
    count = rest.keys.size;
    if (count === 0) throw new FlintworkError(`The bookmark ${name} has read no file that matches ${path}.`);
    return { list: rest, files: Math.max(0, (read?.files ?? 0) - count) };
  });
  return count;
}

/** Makes the bookmark skip the matching files, in their current versions. Returns how many of them were unread. */
export async function markRead(command: Command, name: string, path: string): Promise<number> {
  const { steps, io } = command;
  const { files } = await listAll(steps, path, {}, { asFiles: true });
  let count = 0;
  await repair(command, name, async (list, { read }) => {
    const unread = files.filter((file) => !list.find(file));
    count = unread.length;
    return { list: await list.with(io.shared, await linesOf(steps, unread)), files: (read?.files ?? 0) + count };
  });
  return count;
}

/**
 * Copies into this home or stack the state of the bookmark that last wrote to a table, and takes back the appends that
 * it left open. The tables get a new receipt, so the other bookmark can no longer write to them. Returns how many files
 * it has read.
 */
export async function takeOver(command: Command, name: string, path: string): Promise<number> {
  const { steps, io } = command;
  const named = tableOf(asFolder(resolvePath(path, steps.cwd)));
  const feederOf = async (table: string): Promise<Feeder | undefined> => (await feedersOf(io.files, table)).get(name);
  if (!(await feederOf(named)))
    throw new FlintworkError(
      `${named} is not a plain folder that was fed by a bookmark ${name}. Check the name and the path. ${HOW_TO_MOVE}`,
    );
  const receiptOf = async (table: string): Promise<Receipt[]> => {
    const [newest] = (await feederOf(table))?.receipts ?? [];
    return newest ? [await readReceipt(io.files, newest.key)] : [];
  };
  const siblings = (await receiptOf(named))[0]?.tables ?? [];
  // A copied table's receipt lists the original and its sibling tables. Those must not be taken over.
  const tables = siblings.includes(named) ? siblings : [named];
  // A table that got no rows of the last batches has an older receipt.
  const [latest] = (await Promise.all(tables.map(receiptOf))).flat().sort((a, b) => b.batches - a.batches);
  const { batches = 0, files = 0, outputs = [], list = await ReadList.load(io.shared, name, undefined) } = latest ?? {};
  const fed = latest?.tables.includes(named) ? latest.tables : [named];

  await repair(command, name, async (_, { open }, hold) => {
    const repaired = {
      list: await list.bytes(io.shared),
      files,
      rest: { batches, outputs, tables: fed, open: undefined },
    };
    // Send receipts first, so that the other home cannot close a batch whose appends are being taken back.
    await sendReceipts(io, hold, repaired, { batches, outputs, tables: fed }, "to all");
    await takeBack(steps, name, open?.appends ?? []);
    for (const table of fed) {
      // Wait for interrupted appends, which have not added their open marks yet.
      for (const { save } of await marksIn(io.files, table)) await outlast(steps, { id: save, folder: table });
      for (const { key, save } of (await feederOf(table))?.open ?? []) {
        const appends: Append[] = [{ id: save, folder: table, table }];
        const isClosed = list.hasClosed((await readOpenMark(io.files, key))?.token ?? "");
        await (isClosed ? deleteMarks(io, name, appends) : takeBack(steps, name, appends));
      }
    }
    return repaired;
  });
  return files;
}

async function repair(
  { steps, io }: Command,
  name: string,
  change: (list: ReadList, bookmark: Bookmark, hold: BookmarkHold) => Promise<Repair>,
): Promise<void> {
  const { hold, bookmark } = await takeBookmark(steps, name, (seal) => finishPlan(steps, seal));
  try {
    await settle(io, name);
    const repaired = await change(await ReadList.load(io.shared, name, bookmark.read), bookmark, hold);
    const { files, rest } = repaired;
    await storeList(io.shared, name, hold.token, await sealed(io, repaired, hold));
    await updateHeld(io, hold, (open) => ({ read: { token: hold.token, files }, open: revoked(open), ...rest }));
    await dropObjects(io.shared, listKeys(name, bookmark.read));
    // Update the tables' receipts, so that a later take-over includes this change.
    if (!rest) await sendReceipts(io, hold, repaired, bookmark, "to its own");
  } finally {
    await revoke(io, hold);
  }
}

/** The list with the repair's own token, by which the bookmark knows the receipts that it sends. */
function sealed({ shared }: StepIo, { list }: Repair, { token }: BookmarkHold): Promise<ReadListBytes> {
  return new ReadList(list.hashes, async () => list.log).with(shared, [], token);
}

async function sendReceipts(
  io: StepIo,
  hold: BookmarkHold,
  repaired: Repair,
  { batches, outputs, tables }: Pick<Bookmark, "batches" | "outputs" | "tables">,
  which: "to all" | "to its own",
): Promise<void> {
  const { name, token } = hold;
  for (const table of tables) {
    const feeder = (await feedersOf(io.files, table)).get(name);
    const [newest] = feeder?.receipts ?? [];
    const isOwn = newest !== undefined && (await hasClosed(io, { name, token: newest.token }));
    if (!feeder || (which === "to its own" && !isOwn)) continue;
    const input = newest ? (await readReceipt(io.files, newest.key)).input : [];
    const bytes = receiptBytes(
      { batches, files: repaired.files, outputs, input, tables },
      await sealed(io, repaired, hold),
    );
    await io.files.put(receiptKey(table, name, (newest?.number ?? 0) + 1, token), bytes);
    await io.files.delete(feeder.receipts.map(({ key }) => key));
  }
}
