// A batch closes when its rows were delivered. Otherwise it stays open, and the next run takes it.
import { type EndedUse, type HeldBatch, type Holdings, heldBatches, type Read } from "../../core/holdings.ts";

export type Verdict =
  | { readonly type: "delivered" }
  /** `isTrial`: the run never tried to deliver it. */
  | { readonly type: "left open"; readonly why: string; readonly isTrial: boolean }
  /** These two verdicts fail the run. */
  | { readonly type: "only counted" }
  | { readonly type: "saved elsewhere"; readonly table: string; readonly insteadOf: string };

/** What becomes of each batch of new files when the body has returned. */
export function verdictsOf(holdings: Holdings): Map<HeldBatch, Verdict> {
  const batches = heldBatches(holdings).filter(({ kind }) => kind === "new files");
  const verdicts = new Map(batches.map((batch) => [batch, verdictOf(holdings, batch)]));
  // An append with rows of an open batch will be taken back. Every other batch with rows in that append must stay open
  // too, or those rows would be lost.
  for (let isSettled = false; !isSettled; ) {
    isSettled = true;
    for (const [id, open] of stayingAppends(holdings, verdicts)) {
      const isTied = (batch: HeldBatch): boolean =>
        batch.restsOn.includes(id) || Boolean(holdings.saves.get(id)?.carries.includes(batch));
      for (const batch of batches.filter((each) => isTied(each) && verdicts.get(each)?.type === "delivered")) {
        verdicts.set(batch, leftOpen(`it shares an append with the bookmark ${open.name}, which stays open`));
        isSettled = false;
      }
    }
  }
  return verdicts;
}

/** By id, the appends that hold rows of a batch that does not close, and one such batch. */
export function stayingAppends({ saves }: Holdings, verdicts: ReadonlyMap<HeldBatch, Verdict>): Map<string, HeldBatch> {
  const stays = (batch: HeldBatch): boolean => (verdicts.get(batch)?.type ?? "delivered") !== "delivered";
  return new Map(
    [...saves].flatMap(([id, { isJoined, carries }]) => {
      const open = isJoined ? carries.find(stays) : undefined;
      return open ? [[id, open] as const] : [];
    }),
  );
}

/** The tables that the run has appended a batch to. Records that the body made tie the bookmark to no table. */
export function tablesFedBy(holdings: Holdings, batch: HeldBatch): string[] {
  const tables = usesOf(holdings, batch).flatMap(({ purpose, reads, hasFailed }) => {
    const to = purpose.type === "save" && !hasFailed ? purpose.to : undefined;
    return to?.isAppend && reads.some((read) => !read.isIndirect) ? [to.table] : [];
  });
  return [...new Set(tables)];
}

function verdictOf(holdings: Holdings, batch: HeldBatch): Verdict {
  const uses = usesOf(holdings, batch);
  const failed = writeToRedo(holdings, batch, uses);
  if (failed) return leftOpen(`${failed} failed`);
  const done = uses.filter(({ hasFailed }) => !hasFailed);
  const hasFailure = done.length < uses.length;
  if (done.some(({ isEmpty, reads }) => isEmpty && reads.some(isAll))) return { type: "delivered" };
  const whole = done.flatMap(({ purpose, reads }) => {
    const all = reads.filter(({ isPartial }) => !isPartial);
    return all.length > 0 ? [{ purpose, reads: all }] : [];
  });

  if (batch.tables.length > 0) {
    const saves = whole.flatMap(({ purpose, reads }) =>
      purpose.type === "save" && purpose.to ? [{ ...purpose.to, reads }] : [],
    );
    // A test run of a program with two outputs may redirect only one of them, so a new table in place of a known one
    // counts too.
    const added = tablesFedBy(holdings, batch).find((table) => !batch.tables.includes(table));
    const insteadOf = batch.lastTables.find((last) => !saves.some(({ table }) => table === last));
    if (added && insteadOf) return { type: "saved elsewhere", table: added, insteadOf };
    if (saves.some(({ table }) => batch.tables.includes(table))) return { type: "delivered" };
    const elsewhere = saves.find(({ reads }) => reads.some(({ isIndirect }) => !isIndirect));
    if (elsewhere) return { type: "saved elsewhere", table: elsewhere.table, insteadOf: batch.tables.join(" or ") };
    return leftOpen(`the run did not save all of it to ${batch.tables.join(" or ")}`, !hasFailure);
  }
  const delivers = ({ purpose, reads }: (typeof whole)[number]): boolean =>
    purpose.type === "count"
      ? reads.some(({ isCalled }) => isCalled)
      : purpose.type !== "plan" && purpose.type !== "peek";
  if (whole.some(delivers)) return { type: "delivered" };
  if (whole.some(({ purpose }) => purpose.type === "count")) return { type: "only counted" };
  if (hasFailure) return leftOpen("the action that read it failed");
  return leftOpen(
    done.some(({ purpose }) => purpose.type !== "plan") ? "the run read only a part of it" : "no action read its rows",
    true,
  );
}

/**
 * A failed save or `foreach` keeps the batch open until it is redone. It must be redone on the same RDD or table, or on
 * one with every row, since a different filter may have kept different rows. An append that failed while publishing
 * counts too, because its rows may still arrive.
 */
function writeToRedo({ saves }: Holdings, batch: HeldBatch, uses: readonly EndedUse[]): string | undefined {
  const placeOf = ({ purpose }: EndedUse): string | undefined =>
    purpose.type === "save" ? purpose.to?.destination : undefined;
  let failed: EndedUse[] = [];
  for (const use of uses.filter(({ purpose }) => purpose.type === "save" || purpose.type === "effect")) {
    const redoes = (earlier: EndedUse): boolean =>
      earlier.purpose.type === use.purpose.type &&
      (placeOf(earlier) ?? placeOf(use)) === placeOf(use) &&
      (earlier.subject === use.subject || use.reads.some(isAll));
    failed = use.hasFailed ? [...failed, use] : failed.filter((earlier) => !redoes(earlier));
  }
  const [first] = failed;
  if (first?.purpose.type === "effect") return "a foreach of it";
  if (first) return placeOf(first) === undefined ? "a save of it" : `its save to ${placeOf(first)}`;
  const isCutShort = [...saves.values()].some(
    ({ state, isJoined, carries }) => state === "failed" && isJoined && carries.includes(batch),
  );
  return isCutShort ? "the publishing of one of its appends" : undefined;
}

/** The actions that a batch's rows led to, each with only its reads of that batch. */
export function usesOf({ uses }: Holdings, batch: HeldBatch): EndedUse[] {
  return uses.flatMap((use) => {
    const reads = use.reads.filter(({ scan }) => scan.batch === batch);
    return reads.length > 0 ? [{ ...use, reads }] : [];
  });
}

function isAll({ isPartial, isFiltered }: Read): boolean {
  return !isPartial && !isFiltered;
}

function leftOpen(why: string, isTrial = false): Verdict {
  return { type: "left open", why, isTrial };
}
