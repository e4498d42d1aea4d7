/**
 * A bookmark is one small record, changed only by compare-and-swap, and the objects that it points to.
 *
 *     closed ──take──▶ held ──record the batch──▶ open ──the run succeeds──▶ closed
 *                       ▲                           │
 *                       └─ the run has ended in any other way, and the next takes over
 *
 * An append is noted in the record before its point of no return. Whoever takes the batch over deletes what those
 * appends published before it reads anything, so a file's rows are in a table once when its batch closes.
 */
import { FlintworkError } from "../../core/errors.ts";
import type { BookmarkHold } from "../../core/holdings.ts";
import type { SharedRecord, SharedStore } from "../../core/ports.ts";
import type { StepIo } from "../../core/runtime.ts";
import { fromStored, toStored } from "../stored.ts";

/** This keeps the record far inside a table's item. */
const MAX_APPENDS_BYTES = 200 * 1024;

export interface Bookmark {
  /** How many have been closed. */
  readonly batches: number;
  readonly closed?: (Batch & { readonly runId: string; readonly at: number }) | undefined;
  readonly open?: OpenBatch | undefined;
}

export interface Batch {
  /** That of the hold that chose its files. It names the batch's objects. */
  readonly token: string;
  readonly files: number;
  /** With those of all earlier batches. */
  readonly totalFiles: number;
}

export interface OpenBatch {
  readonly token: string;
  readonly runId: string;
  /** An earlier holder's, until this one has recorded its own. So are `appends`. */
  readonly batch?: Batch | undefined;
  readonly appends: readonly Append[];
  /** Another bookmark, which the holder is waiting for. */
  readonly waitsFor?: string | undefined;
}

export interface Append {
  /** The save's. */
  readonly id: string;
  readonly folder: string;
}

type Store = Pick<StepIo, "shared" | "clock">;

export const NEW_BOOKMARK: Bookmark = { batches: 0 };

export const objectKeys = {
  /** The batch's files. */
  files: (name: string, token: string): string => `${name}/${token}.files`,
  /** The hashes of those, and of all earlier batches' files. */
  seen: (name: string, token: string): string => `${name}/${token}.seen`,
  /** The holds of a run that has succeeded, while it closes them. */
  succeeded: (runId: string): string => `_succeeded/${runId}`,
};

export function bookmarkIn(record: SharedRecord | undefined): Bookmark {
  return record ? fromStored<Bookmark>(record.body, `The bookmark ${record.name}`) : NEW_BOOKMARK;
}

export async function readBookmark(shared: SharedStore, name: string): Promise<Bookmark> {
  return bookmarkIn(await shared.get(name));
}

/** Whether a run other than this one has the bookmark, and is still going on. */
export async function isBusy(shared: SharedStore, { open }: Bookmark, runId: string): Promise<boolean> {
  return open !== undefined && open.runId !== runId && (await shared.isRunning(open.runId)) === true;
}

/** `change` may be called again, and returns nothing to leave the bookmark alone. Gives what it was last shown. */
export async function updateBookmark(
  { shared, clock }: Store,
  name: string,
  change: (bookmark: Bookmark, version: number) => Bookmark | undefined,
): Promise<Bookmark> {
  for (;;) {
    const record = await shared.get(name);
    const [before, version] = [bookmarkIn(record), record?.version ?? 0];
    const after = change(before, version);
    if (!after) return before;
    if (await shared.putIfNewer({ name, version: version + 1, body: toStored(after) }, clock.uniqueId())) return before;
  }
}

/** Throws unless the hold stands. */
export function updateHeld(
  store: Store,
  { name, token }: BookmarkHold,
  change: (open: OpenBatch) => OpenBatch | undefined,
): Promise<Bookmark> {
  return updateBookmark(store, name, (bookmark) => {
    if (bookmark.open?.token !== token) throw takenOver(name, bookmark);
    const open = change(bookmark.open);
    return open && { ...bookmark, open };
  });
}

function takenOver(name: string, { open, closed }: Bookmark): FlintworkError {
  const latest = open?.runId ?? closed?.runId;
  return new FlintworkError(
    `This run's batch of the bookmark ${name} has been taken over${latest ? `, most recently by run ${latest}` : " or reset"}. ` +
      "Its files are a later run's to read, so this run can save nothing more.",
  );
}

/** Lets a save go on only if its run still has its batches, and notes an append in each. */
export async function joinBatches(store: Store, holds: readonly BookmarkHold[], append?: Append): Promise<void> {
  for (const hold of holds) {
    await updateHeld(store, hold, (open) => {
      if (!append || open.appends.some(({ id }) => id === append.id)) return undefined;
      const appends = [...open.appends, append];
      if (toStored(appends).length <= MAX_APPENDS_BYTES) return { ...open, appends };
      throw new FlintworkError(
        `One batch of the bookmark ${hold.name} cannot have over ${open.appends.length} appends. Use partitionBy, to save once.`,
      );
    });
  }
}

/** The saves whose files may yet be taken back. */
export async function unsettledSaves(shared: SharedStore): Promise<string[]> {
  return (await shared.list()).flatMap((record) => bookmarkIn(record).open?.appends.map(({ id }) => id) ?? []);
}

/** For a run that has succeeded. It is safe to repeat, even late. */
export async function closeBatches(store: Store, runId: string, holds: readonly BookmarkHold[]): Promise<void> {
  const { shared } = store;
  // One append may hold rows of several batches, so they close together or not at all.
  if (holds.length > 1) {
    for (const { name, token } of holds) {
      const { open, closed } = await readBookmark(shared, name);
      if (open?.token !== token && closed?.token !== token && !(await shared.getObject(objectKeys.succeeded(runId))))
        return;
    }
    await shared.putObject(objectKeys.succeeded(runId), toStored({ holds }));
  }
  for (const hold of holds) await closeBatch(store, runId, hold);
  if (holds.length > 1) await shared.deleteObjects([objectKeys.succeeded(runId)]);
}

/** Closes the batches of a run that succeeded, and stopped between one and the next. */
export async function finishClosing(store: Store, { runId, token }: OpenBatch): Promise<boolean> {
  const stored = await store.shared.getObject(objectKeys.succeeded(runId));
  const holds = stored ? fromStored<{ holds: BookmarkHold[] }>(stored, `The success of run ${runId}`).holds : [];
  if (!holds.some((hold) => hold.token === token)) return false;
  await closeBatches(store, runId, holds);
  return true;
}

async function closeBatch(store: Store, runId: string, { name, token }: BookmarkHold): Promise<void> {
  const { open, closed } = await updateBookmark(store, name, ({ batches, open }) => {
    if (open?.token !== token || open.batch?.token !== token) return undefined;
    return { batches: batches + 1, closed: { ...open.batch, runId, at: store.clock.now() } };
  });
  if (open?.token === token && open.batch?.token === token) await dropObjects(store.shared, name, closed);
}

/** Nothing points to them any more, so one that stays is only litter. */
export async function dropObjects(shared: SharedStore, name: string, ...batches: (Batch | undefined)[]): Promise<void> {
  const keys = batches.flatMap((batch) =>
    batch ? [objectKeys.files(name, batch.token), objectKeys.seen(name, batch.token)] : [],
  );
  if (keys.length > 0) await shared.deleteObjects(keys).catch(() => {});
}
