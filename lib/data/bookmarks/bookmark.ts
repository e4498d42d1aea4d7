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

/** These limits keep the record well under DynamoDB's item size. */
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
  /**
   * Another bookmark, whose batch reached only some Iceberg tables while this one had nothing new. This one stays empty
   * until all of them have that batch.
   */
  readonly emptyBeside?: string | undefined;
}

/** `token` names the objects that list the files. */
export interface ReadSoFar {
  readonly token: string;
  readonly files: number;
}

export interface Batch {
  /** The token of the hold that chose its files. It names the batch's objects. */
  readonly token: string;
  readonly files: number;
  /** The number of files in this batch and all earlier ones. */
  readonly totalFiles: number;
  /** The first few paths that it was read from. Format 1 has none. */
  readonly input?: readonly InputPattern[];
  /** Some Iceberg tables have its rows, under this token, so its files can no longer change. */
  readonly landedAs?: string | undefined;
  /** Its run only inspected it, or saved it to another table. So the next run need not take the same files. */
  readonly isTrial?: boolean;
}

export interface OpenBatch {
  readonly token: string;
  readonly runId: string;
  /** This is the previous holder's batch until the new holder records its own. The same goes for `appends`. */
  readonly batch?: Batch | undefined;
  readonly appends: readonly Append[];
  /** Another bookmark, which the holder is waiting for. */
  readonly waitsFor?: string | undefined;
  /** The batch whose closing closes this one too. */
  readonly leader?: BookmarkHold | undefined;
  /** The tables that the bookmark will have saved to once this batch closes. */
  readonly feeds?: readonly string[];
  /**
   * The key of a plan of commits to Iceberg tables. It *seals* the batch: no run can take it until the plan is finished
   * or given up.
   */
  readonly plan?: string | undefined;
  /** The keys of withdrawn plans. A stalled driver may still try to seal the batch with one, and must fail. */
  readonly withdrawn?: readonly string[];
}

/** A sealed batch's bookmark, and its plan. */
export interface Seal {
  readonly name: string;
  readonly plan: string;
}

export interface Append {
  /** The id of the save. */
  readonly id: string;
  readonly folder: string;
  /** Where its mark and the bookmark's receipt are: `folder`, or the table that it is a partition of. */
  readonly table?: string;
  /** The number of the receipt that the table gets when the batch closes. Absent if it holds none of the batch's rows. */
  readonly receipt?: number | undefined;
  /** The program chose its files' names, so a later holder replaces them instead of deleting them. */
  readonly isNamed?: boolean;
}

/** Cleanup that remains after a batch has closed. The next holder does it if the run could not. */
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

/** Failures are ignored: nothing points to these objects, so one that stays only wastes space. */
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

/**
 * Updates by compare-and-swap. `change` may be called several times, and returns nothing to make no change. Returns the
 * bookmark that `change` last saw.
 */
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

/** Throws if the run no longer has this hold. */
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

/**
 * Ends a hold, unless the batch is sealed. Neither its run nor a retry can then save or close. The batch stays for the
 * next run.
 */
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

/**
 * Throws if the run has lost its batch. Otherwise records the append in the batch, so that a later holder can take it
 * back.
 */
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
