import { FlintworkError } from "../../../core/errors.ts";
import type { Platform } from "../../../core/ports.ts";
import { closeBatches } from "../../../data/bookmarks/close-batches.ts";
import { HistoryReader } from "../../../state/journal/history-reader.ts";
import { runStream } from "../../../state/layout.ts";
import { sharedStoreOf } from "../../../state/shared-store.ts";

/** Engine 2 closed a run's batches only after it had succeeded, which is too late for it to start again. */
export async function closeOlderBatches(platform: Platform, runId: string): Promise<void> {
  const history = await new HistoryReader(platform, runId, [runStream(runId)]).read();
  const closing = history.flatMap((event) => (event.type === "BatchHeld" ? [{ ...event.hold, tables: [] }] : []));
  try {
    await closeBatches({ shared: sharedStoreOf(platform), clock: platform.clock }, closing);
  } catch (error) {
    // Engine 2 had begun to close them, and the next run finishes that.
    if (!(error instanceof FlintworkError)) throw error;
  }
}
