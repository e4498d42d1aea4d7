// How a run's batches end: when its body has returned, or at `sc.commit()`.
import { FlintworkError, UsageError } from "../../core/errors.ts";
import { batchesIn, type HeldBatch, type Holdings, heldBatches, type Read } from "../../core/holdings.ts";
import type { Steps } from "../../core/runtime.ts";
import { revoke } from "../bookmarks/bookmark.ts";
import { closeBatches, releaseAppends } from "../bookmarks/close-batches.ts";
import { stayingAppends, tablesFedBy, type Verdict, verdictsOf } from "../bookmarks/delivery.ts";
import { settle, takeBack } from "./folder/feeding/settle.ts";
import { rootOf } from "./folder/listing/input-pattern.ts";
import { outlast } from "./folder/publishing/rivals.ts";

type Verdicts = ReadonlyMap<HeldBatch, Verdict>;

export function hasUncommitted(holdings: Holdings): boolean {
  return heldBatches(holdings).length > 0;
}

/** Closes the batches whose rows were delivered, and leaves the others for the next run. */
export async function commitAtEnd(steps: Steps): Promise<void> {
  const verdicts = verdictsOf(steps.holdings);
  for (const [batch, verdict] of verdicts) {
    if (verdict.type === "saved elsewhere") await refuseElsewhere(steps, batch, verdict.table);
    if (verdict.type !== "only counted") continue;
    throw new FlintworkError(
      `This run only counted its batch of the bookmark ${batch.name}, which is still open. If that is all that its ` +
        "rows are for, call await sc.commit() after the count. To look without using them up, use --dry-run.",
    );
  }
  await conclude(steps, verdicts);
  for (const [{ name }, verdict] of verdicts) {
    if (verdict.type === "left open") steps.transferred({ type: "open batch", bookmark: name, why: verdict.why });
  }
}

/** Closes every batch, whatever was done with it. Readers that come later get the next. */
export async function commitNow(steps: Steps): Promise<void> {
  const { holdings } = steps;
  const open = heldBatches(holdings).filter(({ kind }) => kind === "new files");
  await conclude(steps, new Map(open.map((batch) => [batch, { type: "delivered" }])));
  for (const batch of holdings.batches) batch.isClosed = true;
  for (const save of holdings.saves.values()) save.isJoined = false;
  holdings.bookmarks.clear();
  // A dry run's bookmarks have not moved, so a loop that reads until nothing is left would never end.
  if (steps.conf["run.dryRun"]) holdings.unpublished.push(...open.flatMap(({ input }) => input.map(rootOf)));
}

/** No later run could make up for a failure to write rows whose batch has closed. */
export function refuseClosed(reads: readonly Read[]): void {
  const closed = batchesIn(reads.filter(({ isIndirect }) => !isIndirect)).find(({ isClosed }) => isClosed);
  if (!closed) return;
  throw new FlintworkError(
    `sc.commit() has closed this batch of the bookmark ${closed.name}, so no later run would make up for a failure ` +
      "to write its rows. Write them before the commit.",
  );
}

async function conclude(steps: Steps, verdicts: Verdicts): Promise<void> {
  const { holdings } = steps;
  const held = heldBatches(holdings);
  if (held.length === 0 || steps.conf["run.dryRun"]) return;
  const staying = new Set(stayingAppends(holdings, verdicts).keys());
  const isDelivered = (batch: HeldBatch): boolean => verdicts.get(batch)?.type === "delivered";
  const closing = held.filter(isDelivered).map((batch) => {
    return { name: batch.name, token: batch.token, tables: tablesFedBy(holdings, batch) };
  });
  // An append that was cut short brings its marks when it is finished, and nobody would delete them later.
  for (const [id, { state, isJoined, folder }] of holdings.saves) {
    if (state === "failed" && isJoined && !staying.has(id)) await outlast(steps, { id, folder });
  }
  // This is the point of no return, and a run that has been cancelled does not come to it.
  await steps.step("close batches", [], async (io) => {
    await closeBatches(io, closing);
    for (const batch of held.filter((each) => !isDelivered(each))) {
      await (batch.kind === "backfill" ? revoke(io, batch) : releaseAppends(io, batch, staying));
    }
  });
  for (const { name } of held) await steps.step("settle batch", [], (io) => settle(io, name), { atomic: true });
}

/** A save to another table is allowed beside one to a known table, so it can be refused only now, and is taken back. */
async function refuseElsewhere(steps: Steps, { name, tables }: HeldBatch, table: string): Promise<never> {
  for (const batch of steps.conf["run.dryRun"] ? [] : heldBatches(steps.holdings)) {
    const { open } = await steps.step("give up batch", [], (io) => revoke(io, batch));
    const own = open?.appends.filter(({ id }) => steps.holdings.saves.has(id)) ?? [];
    await takeBack(steps, batch.name, own);
  }
  throw new UsageError(
    `The bookmark ${name} feeds ${tables.join(" and ")}, and this run saved its batch only to ${table}. Its appends ` +
      "have been taken back, and its files are left for the next run. To try a program out, use --dry-run or another " +
      "bookmark. To feed this table from now on, call await sc.commit() after the save.",
  );
}
