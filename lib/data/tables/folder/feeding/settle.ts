// A batch's appends become permanent when it closes. If it never closes, the next holder deletes them.

import { isDeepStrictEqual } from "node:util";
import { inParallel, together } from "../../../../core/in-parallel.ts";
import { known } from "../../../../core/known.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { type Append, type Bookmark, dropObjects, readBookmark, updateBookmark } from "../../../bookmarks/bookmark.ts";
import { closeFollower } from "../../../bookmarks/close-batches.ts";
import { ReadList } from "../../../bookmarks/read-list.ts";
import { eachPage } from "../pages.ts";
import { deleteParts } from "../publishing/carry-out-plan.ts";
import { appenderOf } from "../publishing/destination.ts";
import { outlast } from "../publishing/rivals.ts";
import { feedersOf, openMarkKey, receiptKey } from "./feeders.ts";
import { receiptBytes } from "./receipts.ts";

/** Finishes the cleanup for a batch that has closed. Any run may do it, even twice or late. */
export async function settle(io: StepIo, name: string): Promise<void> {
  const bookmark = await readBookmark(io.shared, name);
  const { owed } = bookmark;
  if (!owed) return;
  for (const follower of owed.followers) {
    await closeFollower(io, follower);
    await settle(io, follower.name);
  }
  let outdated: string[];
  try {
    outdated = await writeReceipts(io, name, bookmark, owed.appends);
  } catch (error) {
    // If `owed` has changed, another run has done this cleanup and replaced the list.
    if (isDeepStrictEqual((await readBookmark(io.shared, name)).owed, owed)) throw error;
    return;
  }
  await together(
    outdated.length > 0 && io.files.delete(outdated),
    deleteMarks(io, name, owed.appends),
    dropObjects(io.shared, owed.litter),
  );
  await updateBookmark(io, name, (now) =>
    isDeepStrictEqual(now.owed, owed) ? { ...now, owed: undefined } : undefined,
  );
}

/** Returns the keys of the receipts that these outdate. */
async function writeReceipts(
  { files, shared }: StepIo,
  name: string,
  { batches, tables, outputs, read, closed }: Bookmark,
  appends: readonly Append[],
): Promise<string[]> {
  const numbers = new Map(
    appends.flatMap(({ table, receipt }) => (table && receipt ? [[table, receipt] as const] : [])),
  );
  if (numbers.size === 0) return [];
  const { token, input = [] } = known(closed);
  const [list, feeders] = await together(
    ReadList.load(shared, name, read).then((loaded) => loaded.bytes(shared)),
    inParallel([...numbers.keys()], (table) => feedersOf(files, table)),
  );
  const outdated: string[] = [];
  for (const [index, [table, number]] of [...numbers].entries()) {
    const { receipts = [] } = feeders[index]?.get(name) ?? {};
    // Another home has taken the bookmark over meanwhile, and has taken back this batch's appends.
    if (receipts.some((each) => each.number >= number && each.token !== token)) continue;
    const header = { batches, tables, outputs, input, files: known(read).files };
    await files.put(receiptKey(table, name, number, token), receiptBytes(header, list));
    outdated.push(...receipts.flatMap((each) => (each.number < number ? each.key : [])));
  }
  return outdated;
}

export async function deleteMarks({ files }: StepIo, name: string, appends: readonly Append[]): Promise<void> {
  const keys = appends.flatMap(({ table, id, isNamed }) => (table && !isNamed ? [openMarkKey(table, name, id)] : []));
  if (keys.length > 0) await files.delete(keys);
}

/**
 * Deletes the files that an earlier holder of the batch appended. No later file has their ids, so a late deletion is
 * harmless.
 */
export async function takeBack(steps: Steps, name: string, appends: readonly Append[]): Promise<void> {
  for (const append of appends) await outlast(steps, append);
  const ids = new Set<string | undefined>(appends.map(({ id }) => id));
  const unnamed = appends.filter(({ isNamed }) => !isNamed);
  const paths = [...new Set(unnamed.map(({ folder }) => folder))];
  for (const folder of paths) {
    await eachPage(
      (fn) => steps.step("take back appends", [], fn),
      folder,
      (blobs, { files }) => {
        const parts = blobs.filter(({ key }) => ids.has(appenderOf(key)));
        return deleteParts(
          files,
          folder,
          parts.map(({ key }) => ({ name: key.slice(folder.length) })),
        );
      },
    );
  }
  if (paths.length > 0) steps.transferred({ type: "take back", saves: unnamed.map(({ id }) => id), paths });
  if (appends.length > 0) await steps.step("delete open marks", [], (io) => deleteMarks(io, name, appends));
}
