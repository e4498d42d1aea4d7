import { FlintworkError } from "../../../../core/errors.ts";
import type { BookmarkHold } from "../../../../core/holdings.ts";
import { inParallel } from "../../../../core/in-parallel.ts";
import type { StepIo, Steps } from "../../../../core/runtime.ts";
import { type BatchFile, filesOf, SeenFiles, storeBatch } from "../../../bookmarks/batch-files.ts";
import {
  type Append,
  type Bookmark,
  dropObjects,
  readBookmark,
  unsettledSaves,
  updateBookmark,
  updateHeld,
} from "../../../bookmarks/bookmark.ts";
import { takeBookmark } from "../../../bookmarks/take-bookmark.ts";
import { deleteParts } from "../publishing/carry-out-plan.ts";
import { appenderOf } from "../publishing/destination.ts";
import { outlast } from "../publishing/rivals.ts";
import type { Sieve } from "./whole-input.ts";

const FILES_PER_STEP = 2000;

/** Takes a bookmark, and records its next batch. `list` gives the input's files, less any that its sieve leaves out. */
export async function readBatch(
  steps: Steps,
  name: string,
  maxFiles: number,
  list: (sieve: Sieve) => Promise<BatchFile[]>,
): Promise<BatchFile[]> {
  steps.mention({ about: [name, maxFiles] });
  const { hold, bookmark } = await takeBookmark(steps, name);
  // Only a driver ever loads it.
  let loaded: SeenFiles | undefined;
  const seenFiles = async ({ shared }: StepIo): Promise<SeenFiles> =>
    (loaded ??= await SeenFiles.load(shared, name, bookmark.closed));

  const listed = await list(async (io) => {
    const seen = await seenFiles(io);
    return (blob) => !seen.has(blob);
  });
  const { chosen, unlisted } = await steps.step("choose batch", [], async (io) => {
    const earlier = await filesOf(io.shared, name, bookmark.open?.batch);
    return choose(listed, earlier, await seenFiles(io), maxFiles);
  });
  const files = [
    ...(await carryOver(steps, name, bookmark, unlisted)),
    ...chosen.map((index) => listed[index] as BatchFile),
  ];

  await takeBack(steps, bookmark.open?.appends ?? []);
  await steps.step("record batch", [], async (io) => {
    await refuseSecondChoice(io, hold);
    if (files.length === 0) await release(io, hold);
    else await record(io, hold, await markUnsettled(io, files), await seenFiles(io));
    await dropObjects(io.shared, name, bookmark.open?.batch);
  });
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  const takenFrom = bookmark.open?.batch && bookmark.open.runId;
  steps.transferred({ type: "batch", bookmark: name, files: files.length, bytes, ...(takenFrom && { takenFrom }) });
  if (files.length === 0) return files;
  // A retry has the batch for as long as no other run has taken it over.
  steps.mention({ again: true });
  await steps.step(
    "hold batch",
    [],
    async (io) =>
      void (await updateHeld(io, hold, (open) =>
        open.runId === steps.runId ? undefined : { ...open, runId: steps.runId },
      )),
  );
  steps.holdings.batches.push(hold);
  steps.closeOnSuccess(hold);
  return files;
}

/** The indexes of the batch's files, of which an open batch's come first, and those of that batch that were not listed. */
function choose(
  listed: readonly BatchFile[],
  earlier: readonly BatchFile[],
  seen: SeenFiles,
  maxFiles: number,
): { chosen: number[]; unlisted: BatchFile[] } {
  const [listedKeys, earlierKeys] = [listed, earlier].map((files) => new Set(files.map(({ key }) => key)));
  const unread = listed.flatMap((file, index) =>
    seen.has(file) ? [] : [{ index, isEarlier: earlierKeys?.has(file.key) }],
  );
  const ranked = [...unread.filter(({ isEarlier }) => isEarlier), ...unread.filter(({ isEarlier }) => !isEarlier)];
  return {
    chosen: ranked
      .slice(0, maxFiles)
      .map(({ index }) => index)
      .sort((a, b) => a - b),
    // The rows of an unsettled file come again, under another name.
    unlisted: earlier.filter(({ key, isUnsettled }) => !isUnsettled && !listedKeys?.has(key)),
  };
}

/**
 * An open batch's files that this run's paths do not reach are still read if their rows are about to be taken back, or
 * if they were named one by one, as an event names its object. Others may be what a mended path was meant to leave out.
 */
async function carryOver(
  steps: Steps,
  name: string,
  { open }: Bookmark,
  unlisted: readonly BatchFile[],
): Promise<BatchFile[]> {
  const hasAppended = open !== undefined && open.appends.length > 0;
  const owed = unlisted.filter(({ key, rootLength }) => hasAppended || rootLength === key.length);
  const pages: BatchFile[][] = [];
  for (let from = 0; from < owed.length; from += FILES_PER_STEP) {
    const find = ({ files }: StepIo): Promise<BatchFile[][]> =>
      inParallel(owed.slice(from, from + FILES_PER_STEP), async ({ key, rootLength }) => {
        const found = await files.head(key);
        if (found || !hasAppended) return found ? [{ ...found, rootLength }] : [];
        throw new FlintworkError(
          `${key} is gone. It is in the open batch of the bookmark ${name}, whose rows must be appended anew. ` +
            "Put it back or, to do without its rows, put a file with no rows in its place.",
        );
      });
    pages.push((await steps.step("find open batch", [], find)).flat());
  }
  return pages.flat();
}

/** Deletes what the appends of a batch's earlier holder have published. No later file has their ids, so it may come late. */
async function takeBack(steps: Steps, appends: readonly Append[]): Promise<void> {
  for (const append of appends) await outlast(steps, append);
  const ids = new Set<string | undefined>(appends.map(({ id }) => id));
  for (const folder of new Set(appends.map((append) => append.folder))) {
    let after: string | undefined;
    do {
      const from = after;
      after = await steps.step("take back appends", [], async ({ files }) => {
        const { blobs, more } = await files.list(folder, from);
        const parts = blobs.filter(({ key }) => ids.has(appenderOf(key)));
        await deleteParts(
          files,
          folder,
          parts.map(({ key }) => ({ name: key.slice(folder.length) })),
        );
        return more ? blobs.at(-1)?.key : undefined;
      });
    } while (after !== undefined);
  }
}

/** Mended code may keep the hold and choose other files, which would no longer be those whose rows were appended. */
async function refuseSecondChoice({ shared }: StepIo, { name, token }: BookmarkHold): Promise<void> {
  const { open } = await readBookmark(shared, name);
  if (open?.batch?.token !== token || open.appends.length === 0) return;
  throw new FlintworkError(
    `This retry reads the bookmark ${name} with other paths or options, and the batch has already been appended. ` +
      "Start a new run, which takes the batch over and replaces those rows.",
  );
}

async function markUnsettled({ shared }: StepIo, files: readonly BatchFile[]): Promise<readonly BatchFile[]> {
  if (!files.some(({ key }) => appenderOf(key))) return files;
  const unsettled = new Set<string | undefined>(await unsettledSaves(shared));
  return files.map((file) => (unsettled.has(appenderOf(file.key)) ? { ...file, isUnsettled: true } : file));
}

async function record(io: StepIo, hold: BookmarkHold, files: readonly BatchFile[], seen: SeenFiles): Promise<void> {
  const batch = await storeBatch(io.shared, hold.name, hold.token, files, seen);
  await updateHeld(io, hold, (open) =>
    open.batch?.token === hold.token ? undefined : { ...open, batch, appends: [] },
  );
}

/** With nothing to read there is nothing to close, so the next run need not wait for this one. */
async function release(io: StepIo, { name, token }: BookmarkHold): Promise<void> {
  await updateBookmark(io, name, ({ open, ...rest }) => (open?.token === token ? rest : undefined));
}
