/**
 * One append may hold rows of several batches, so a run's batches close together or not at all. The first is the
 * *leader*: the others are pointed to it, and then its closing is the point of no return. Whoever finds a follower open
 * asks the leader, and the leader takes no new batch until its followers have closed.
 */
import { FlintworkError } from "../../core/errors.ts";
import type { BookmarkHold } from "../../core/holdings.ts";
import { fromStored } from "../stored.ts";
import {
  type Append,
  type Bookmark,
  dropObjects,
  listKeys,
  type OpenBatch,
  type Owed,
  objectKeys,
  readBookmark,
  revoke,
  revoked,
  type Seal,
  type Store,
  takenOver,
  updateBookmark,
  updateHeld,
} from "./bookmark.ts";
import { ReadList } from "./read-list.ts";

/** A run that saves to a new folder each time, beside a known table, must not grow the record for ever. */
const MAX_TABLES = 100;

/** A batch that is to close, and the tables that it has fed. */
export interface Closing extends BookmarkHold {
  readonly tables: readonly string[];
}

/** `plan` is what the batches were sealed with, if they were. Safe to repeat, even late. */
export function closeBatches(store: Store, closing: readonly Closing[], plan?: string): Promise<void> {
  const holds = closing.slice(1).map(({ name, token }) => ({ name, token }));
  return lead(store, closing, plan, (name, bookmark) => closed(store, name, bookmark, holds));
}

/** From here on the batches are closed by whoever carries the plan out. Safe to repeat, even late. */
export function sealBatches(store: Store, closing: readonly Closing[], plan: string): Promise<void> {
  return lead(store, closing, plan, (_, { open }) => ({ open: open && { ...open, plan } }));
}

/** Withdraws a plan that has changed no table, and restores the holds. Safe to repeat, even late. */
export async function withdrawPlan(store: Store, [leader]: readonly Closing[], plan: string): Promise<void> {
  if (!leader) return;
  await updateBookmark(store, leader.name, (bookmark) => {
    const { open } = bookmark;
    if (open?.plan !== plan) return undefined;
    return { ...bookmark, open: { ...open, plan: undefined, withdrawn: [...(open.withdrawn ?? []), plan] } };
  });
  await dropObjects(store.shared, [plan]);
}

/**
 * Gives up a plan that cannot be carried out, and the holds with it. The leader is last, as it keeps the others sealed.
 * `empty` names the run's bookmarks that had nothing new.
 */
export async function unsealBatches(
  store: Store,
  { closing, empty }: { readonly closing: readonly Closing[]; readonly empty: readonly string[] },
  plan: string,
  hasLanded: boolean,
): Promise<void> {
  if (!closing[0] || (await readBookmark(store.shared, closing[0].name)).open?.plan !== plan) return;
  const emptyBeside = closing[0].name;
  for (const name of hasLanded ? empty : []) await updateBookmark(store, name, (own) => ({ ...own, emptyBeside }));
  for (const { name, token } of closing.toReversed()) {
    await updateBookmark(store, name, (bookmark) => {
      const { open } = bookmark;
      if (open?.token !== token || !open.batch) return undefined;
      const landedAs = open.batch.landedAs ?? (hasLanded ? token : undefined);
      return { ...bookmark, open: revoked({ ...open, batch: { ...open.batch, landedAs } }) };
    });
  }
  await dropObjects(store.shared, [plan]);
}

/** Points the followers to the leader, and then changes the leader. */
async function lead(
  store: Store,
  [first, ...followers]: readonly Closing[],
  plan: string | undefined,
  change: (name: string, prepared: Bookmark) => Partial<Bookmark>,
): Promise<void> {
  if (!first) return;
  const leader = { name: first.name, token: first.token };
  const prepared = (open: OpenBatch, { name, tables }: Closing): OpenBatch => {
    if (open.plan && open.plan !== plan) throw sealedError(name, open);
    if (plan && open.withdrawn?.includes(plan))
      throw new FlintworkError(`A commit of the bookmark ${name} was given up. Start a new run.`);
    return { ...open, feeds: tables };
  };
  try {
    for (const hold of followers)
      await updateHeld(store, hold, (open) => ({ open: { ...prepared(open, hold), leader } }));
    await updateHeld(store, leader, (open, bookmark) =>
      change(leader.name, { ...bookmark, open: prepared(open, first) }),
    );
  } catch (error) {
    if (!(await hasClosed(store, leader))) throw error;
  }
}

export function sealedError(name: string, { runId }: Pick<OpenBatch, "runId">): FlintworkError {
  return new FlintworkError(
    `Run ${runId} has begun to commit a batch of the bookmark ${name} to Iceberg tables. ` +
      "Start a new run, which will finish that commit first.",
  );
}

export async function hasClosed({ shared }: Store, { name, token }: BookmarkHold): Promise<boolean> {
  const { closed, read } = await readBookmark(shared, name);
  return closed?.token === token || (await ReadList.load(shared, name, read)).hasClosed(token);
}

/**
 * Throws if the hold was lost before its batch closed. A retry keeps the batch as long as no other run has taken it.
 */
export async function renewHold(store: Store, hold: BookmarkHold, runId: string): Promise<void> {
  const bookmark = await updateBookmark(store, hold.name, (bookmark) => {
    const { open } = bookmark;
    return open?.token === hold.token && open.runId !== runId ? { ...bookmark, open: { ...open, runId } } : undefined;
  });
  if (bookmark.open?.token !== hold.token && !(await hasClosed(store, hold))) throw takenOver(hold.name, bookmark);
}

/** Detaches appends that hold none of an open batch's rows, so that the next holder does not take them back. */
export async function releaseAppends(store: Store, hold: BookmarkHold, staying: ReadonlySet<string>): Promise<void> {
  await updateHeld(store, hold, (open, { owed }) => {
    const released = open.appends.filter(({ id, isNamed }) => !staying.has(id) && !isNamed);
    if (released.length === 0) return undefined;
    const appends = open.appends.filter((append) => !released.includes(append));
    return { open: { ...open, appends }, owed: owing(owed, { appends: released.map(withoutReceipt) }) };
  });
}

export async function noteTrial(store: Store, { name, token }: BookmarkHold): Promise<void> {
  await updateBookmark(store, name, (bookmark) => {
    const { open } = bookmark;
    if (open?.batch?.token !== token || open.batch.landedAs) return undefined;
    return { ...bookmark, open: { ...open, batch: { ...open.batch, isTrial: true } } };
  });
}

export async function closeFollower(store: Store, { name, token }: BookmarkHold): Promise<void> {
  await updateBookmark(store, name, (bookmark) =>
    bookmark.open?.token === token ? closed(store, name, bookmark, []) : undefined,
  );
}

/**
 * For a batch whose run has ended: closes it if its leader has closed, and otherwise makes sure that the leader never
 * will. Returns whether it has closed, or the seal that will decide that.
 */
export async function followLeader(store: Store, name: string, open: OpenBatch): Promise<boolean | Seal> {
  if (open.plan) return { name, plan: open.plan };
  const { leader } = open;
  const led = leader && (await revoke(store, leader));
  if (leader && led?.open?.token === leader.token && led.open.plan) return { name: leader.name, plan: led.open.plan };
  const isDue = leader ? led?.closed?.token === leader.token : await hadSucceeded(store, open);
  if (isDue) await closeFollower(store, { name, token: open.token });
  return isDue;
}

/** In format 1, a run that had succeeded stored its holds while it closed them one by one. */
async function hadSucceeded({ shared }: Store, { runId, token, batch }: OpenBatch): Promise<boolean> {
  const stored = batch && !batch.input && (await shared.getObject(`_succeeded/${runId}`));
  const holds = stored ? fromStored<{ holds: BookmarkHold[] }>(stored, `The success of run ${runId}`).holds : [];
  return holds.some((hold) => hold.token === token);
}

function closed({ clock }: Store, name: string, bookmark: Bookmark, followers: readonly BookmarkHold[]): Bookmark {
  const { batch, runId, appends, plan, feeds = [] } = bookmark.open as OpenBatch;
  const done = batch as NonNullable<typeof batch>;
  const litter = [
    ...listKeys(name, bookmark.read),
    ...(plan ? [plan] : []),
    ...(bookmark.closed ? [objectKeys.files(name, bookmark.closed.token)] : []),
    ...appends.flatMap(({ id, isNamed }) => (isNamed ? [objectKeys.names(name, id)] : [])),
  ];
  return {
    batches: bookmark.batches + 1,
    read: { token: done.token, files: done.totalFiles },
    closed: { ...done, runId, at: clock.now(), tables: feeds.length > 0 ? feeds : bookmark.closed?.tables },
    open: undefined,
    tables: [...bookmark.tables.filter((table) => !feeds.includes(table)), ...feeds].slice(-MAX_TABLES),
    outputs: bookmark.outputs,
    owed: owing(bookmark.owed, { appends, followers, litter }),
  };
}

export function owing(owed: Owed | undefined, { appends = [], followers = [], litter = [] }: Partial<Owed>): Owed {
  return {
    appends: [...(owed?.appends ?? []), ...appends],
    followers: [...(owed?.followers ?? []), ...followers],
    litter: [...(owed?.litter ?? []), ...litter],
  };
}

export function withoutReceipt(append: Append): Append {
  return { ...append, receipt: undefined };
}
