import { FlintworkError } from "../../core/errors.ts";
import { type BookmarkHold, heldBatches } from "../../core/holdings.ts";
import type { StepIo, Steps } from "../../core/runtime.ts";
import { newToken, Waiting } from "../turns.ts";
import { type Bookmark, bookmarkIn, isBusy, readBookmark, type Seal, updateBookmark, updateHeld } from "./bookmark.ts";
import { followLeader } from "./close-batches.ts";

/** A bookmark that nobody is working on, as it stood at `version`. */
interface Free {
  readonly version: number;
  readonly token: string;
}

/**
 * Waits until the bookmark is free, and returns the hold with the bookmark as the last holder left it.
 * Looking and taking are two steps, so that a driver that repeats the second one late takes nothing.
 * `onSealed` is given a batch that a run has left sealed, and must close it, give it up, or throw.
 */
export async function takeBookmark(
  steps: Steps,
  name: string,
  onSealed: (seal: Seal) => Promise<void>,
): Promise<{ hold: BookmarkHold; bookmark: Bookmark }> {
  const others = heldBatches(steps.holdings);
  for (const waiting = new Waiting(); ; waiting.pause()) {
    // A run that holds other bookmarks has to look for itself, to find a deadlock.
    const wait = {
      delaySeconds: waiting.delaySeconds,
      untilFree: others.length === 0 ? name : undefined,
      waitsFor: { type: "bookmark", name },
    } as const;
    const free = await steps.step("wait for bookmark", [name], (io) => look(io, steps.runId, name, others), wait);
    if (free && "plan" in free) {
      await onSealed(free);
      continue;
    }
    const bookmark = free && (await steps.step("take bookmark", [], (io) => take(io, steps.runId, name, free)));
    if (free && bookmark) return { hold: { name, token: free.token }, bookmark };
  }
}

async function look(
  io: StepIo,
  runId: string,
  name: string,
  others: readonly BookmarkHold[],
): Promise<Free | Seal | undefined> {
  const record = await io.shared.get(name);
  const bookmark = bookmarkIn(record);
  const { open } = bookmark;
  const mustWait = await isBusy(io.shared, bookmark, runId);
  const waitsFor = mustWait ? name : undefined;
  for (const hold of others) {
    await updateHeld(io, hold, (held) => (held.waitsFor === waitsFor ? undefined : { open: { ...held, waitsFor } }));
  }
  if (mustWait && others.length > 0) await refuseDeadlock(io, runId, name);
  const end = mustWait || (open && (await followLeader(io, name, open)));
  if (end) return end === true ? undefined : end;
  return { version: record?.version ?? 0, token: newToken(io.clock) };
}

async function take(io: StepIo, runId: string, name: string, { version, token }: Free): Promise<Bookmark | undefined> {
  let isTaken = false;
  const before = await updateBookmark(io, name, (bookmark, found) => {
    const { batch, appends = [] } = bookmark.open ?? {};
    // A retry may have kept a token that already names a batch. Using it again would delete that batch's lists as if
    // they were another run's.
    isTaken = found === version || (bookmark.open?.token === token && batch?.token !== token);
    return found === version ? { ...bookmark, open: { token, runId, batch, appends } } : undefined;
  });
  return isTaken ? before : undefined;
}

/** Of runs that wait for each other's bookmarks, the one with the greatest id gives up. */
async function refuseDeadlock({ shared }: StepIo, runId: string, name: string): Promise<void> {
  const holders: string[] = [];
  for (let next: string | undefined = name; next !== undefined; ) {
    const { open }: Bookmark = await readBookmark(shared, next);
    if (!open || open.runId > runId || holders.includes(open.runId)) return;
    if (open.runId === runId) {
      throw new FlintworkError(
        `Deadlock: this run holds the bookmark ${next} and waits for ${name}, while run ${holders.at(-1)} waits ` +
          `for ${next}. Programs that share bookmarks must read them in the same order.`,
      );
    }
    holders.push(open.runId);
    next = open.waitsFor;
  }
}
