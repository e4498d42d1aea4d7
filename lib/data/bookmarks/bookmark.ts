/**
 * A bookmark is one small record, changed only by compare-and-swap, and the objects that it points to.
 *
 *     closed ──take──▶ held ──record the batch──▶ open ──its rows are delivered──▶ closed
 *                       ▲                           │
 *                       └─ the run has ended in any other way, and the next takes over
 *
 * An append is noted in the record before its point of no return. Whoever takes the batch over deletes what those
 * appends published before it reads anything, so a file's rows are in a table once when its batch closes.
 */
import { FlintworkError } from "../../core/errors.ts";
import type { BookmarkHold, InputPattern } from "../../core/holdings.ts";
import type { SharedRecord, SharedStore } from "../../core/ports.ts";
import type { StepIo } from "../../core/runtime.ts";
import { fromStored, toStored } from "../stored.ts";

/** These keep the record far inside a table's item. */
const MAX_APPENDS_BYTES = 100 * 1024;
const MAX_OUTPUTS = 50;

export interface Bookmark {
  /** How many have been closed. */
  readonly batches: number;
  readonly read?: ReadSoFar | undefined;
  readonly closed?:
    | (Batch & { readonly runId: string; readonly at: number; readonly tables?: readonly string[] })
    | undefined;
  readonly open?: OpenBatch | undefined;
  /** The tables that closed batches were appended to, the latest last. */
  readonly tables: readonly string[];
  /** Folders inside its input that its own runs save to. */
  readonly outputs: readonly string[];
  readonly owed?: Owed | undefined;
  /** A bookmark whose batch only some Iceberg tables got, while this one was empty. So it stays until they all have. */
  readonly emptyBeside?: string | undefined;
}

/** `token` names the objects that list the files. */
export interface ReadSoFar {
  readonly token: string;
  readonly files: number;
}

export interface Batch {
  /** That of the hold that chose its files. It names the batch's objects. */
  readonly token: string;
  readonly files: number;
  /** With those of all earlier batches. */
  readonly totalFiles: number;
  /** The first few paths that it was read from. Format 1 has none. */
  readonly input?: readonly InputPattern[];
  /** Some Iceberg tables have its rows, under this token, so its files can no longer change. */
  readonly landedAs?: string | undefined;
  /** Its run only looked at it, or saved it elsewhere, so the next run owes its files nothing. */
  readonly isTrial?: boolean;
}

export interface OpenBatch {
  readonly token: string;
  readonly runId: string;
  /** An earlier holder's, until this one has recorded its own. So are `appends`. */
  readonly batch?: Batch | undefined;
  readonly appends: readonly Append[];
  /** Another bookmark, which the holder is waiting for. */
  readonly waitsFor?: string | undefined;
  /** The batch whose closing closes this one too. */
  readonly leader?: BookmarkHold | undefined;
  /** The tables that it will have fed then. */
  readonly feeds?: readonly string[];
  /** The key of a plan of commits to Iceberg tables, which *seals* it. Nobody takes it until that is done or given up. */
  readonly plan?: string | undefined;
  /** The keys of plans that must not seal it again, though a driver that has stalled may try. */
  readonly withdrawn?: readonly string[];
}

/** A sealed batch's bookmark, and its plan. */
export interface Seal {
  readonly name: string;
  readonly plan: string;
}

export interface Append {
  /** The save's. */
  readonly id: string;
  readonly folder: string;
  /** Where its mark and the bookmark's receipt are: `folder`, or the table that it is a partition of. */
  readonly table?: string;
  /** The number of the receipt that the table gets when the batch closes. Absent if it holds none of the batch's rows. */
  readonly receipt?: number | undefined;
  /** Its files have the program's names, so a later holder replaces them instead of taking them back. */
  readonly isNamed?: boolean;
}

/** What is still to be done for a batch that has closed. The next holder does it if the run could not. */
export interface Owed {
  readonly appends: readonly Append[];
  readonly followers: readonly BookmarkHold[];
  /** The keys of objects that nothing points to any more. */
  readonly litter: readonly string[];
}

export type Store = Pick<StepIo, "shared" | "clock">;

export const NEW_BOOKMARK: Bookmark = { batches: 0, tables: [], outputs: [] };

export const objectKeys = {
  /** The batch's files. */
  files: (name: string, token: string): string => `${name}/${token}.files`,
  /** The hashes of those, and of all earlier batches' files. */
  seen: (name: string, token: string): string => `${name}/${token}.seen`,
  /** The same files' keys and fingerprints. */
  log: (name: string, token: string): string => `${name}/${token}.log`,
  /** The names of the files that a save with the program's own names appended. */
  names: (name: string, save: string): string => `${name}/${save}.names`,
  plan: (name: string, id: string): string => `${name}/${id}.plan`,
};

/** The objects that list what had been read as of a token. */
export function listKeys(name: string, list: Pick<ReadSoFar, "token"> | undefined): string[] {
  return list ? [objectKeys.seen(name, list.token), objectKeys.log(name, list.token)] : [];
}

export function batchKeys(name: string, batch: Batch | undefined): string[] {
  return batch ? [objectKeys.files(name, batch.token), ...listKeys(name, batch)] : [];
}

/** Nothing points to them any more, so one that stays is only litter. */
export async function dropObjects(shared: SharedStore, keys: readonly string[]): Promise<void> {
  if (keys.length > 0) await shared.deleteObjects(keys).catch(() => {});
}

export function bookmarkIn(record: SharedRecord | undefined): Bookmark {
  if (!record) return NEW_BOOKMARK;
  const stored = fromStored<Partial<Bookmark>>(record.body, `The bookmark ${record.name}`);
  // In format 1 the last batch named what had been read.
  const read = stored.closed && { token: stored.closed.token, files: stored.closed.totalFiles };
  return { ...NEW_BOOKMARK, read, ...stored };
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
  change: (open: OpenBatch, bookmark: Bookmark) => Partial<Bookmark> | undefined,
): Promise<Bookmark> {
  return updateBookmark(store, name, (bookmark) => {
    if (bookmark.open?.token !== token) throw takenOver(name, bookmark);
    const changed = change(bookmark.open, bookmark);
    return changed && { ...bookmark, ...changed };
  });
}

/** Ends a hold, unless it is sealed, so that neither its run nor a retry can save or close. The batch stays for the next run. */
export async function revoke(store: Store, { name, token }: BookmarkHold): Promise<Bookmark> {
  return updateBookmark(store, name, (bookmark) =>
    bookmark.open?.token === token && !bookmark.open.plan ? { ...bookmark, open: revoked(bookmark.open) } : undefined,
  );
}

export function revoked({ runId, batch, appends }: OpenBatch): OpenBatch | undefined {
  return batch || appends.length > 0 ? { token: "", runId, batch, appends } : undefined;
}

export function takenOver(name: string, { open, closed }: Bookmark): FlintworkError {
  const latest = open?.runId ?? closed?.runId;
  // A revoked hold keeps the id of its run, which may be this one.
  const how = open?.token === "" ? " or given up" : latest ? `, most recently by run ${latest}` : " or reset";
  return new FlintworkError(
    `This run's batch of the bookmark ${name} has been taken over${how}. ` +
      "This run cannot save anything more, because its files now belong to a later run.",
  );
}

/** Lets a save go on only if its run still has the batch, and notes an append in it. */
export async function joinBatch(store: Store, hold: BookmarkHold, append?: Append): Promise<void> {
  await updateHeld(store, hold, (open) => {
    if (!append || open.appends.some(({ id }) => id === append.id)) return undefined;
    const appends = [...open.appends, append];
    if (toStored(appends).length <= MAX_APPENDS_BYTES) return { open: { ...open, appends } };
    throw new FlintworkError(
      `One batch of the bookmark ${hold.name} cannot have over ${open.appends.length} appends. ` +
        "Save once with partitionBy instead.",
    );
  });
}

/** Keeps a folder inside the bookmark's input out of its batches. */
export async function noteOutput(store: Store, name: string, folder: string): Promise<void> {
  await updateBookmark(store, name, (bookmark) => {
    if (bookmark.outputs.includes(folder)) return undefined;
    if (bookmark.outputs.length < MAX_OUTPUTS) return { ...bookmark, outputs: [...bookmark.outputs, folder] };
    throw new FlintworkError(
      `The bookmark ${name} would read its own output, ${folder}. It already ignores ${MAX_OUTPUTS} output ` +
        "folders, which is the limit. Save to a folder outside its input.",
    );
  });
}

export async function requireObject(shared: SharedStore, name: string, key: string): Promise<Uint8Array> {
  const bytes = await shared.getObject(key);
  if (bytes) return bytes;
  throw new FlintworkError(
    `The bookmark ${name} no longer has its list of files, ${key}. Another run has taken this run's batch over, ` +
      `or the list was deleted. If it was deleted, run "flintwork bookmarks reset ${name}" to read all files again.`,
  );
}
