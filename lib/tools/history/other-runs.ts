import type { BookmarkHold } from "../../core/holdings.ts";
import type { RunSummary } from "../../core/protocol/runs.ts";
import type { Interruptible } from "./run-clock.ts";
import type { TransferView } from "./views.ts";

/** What a run's own history cannot tell: what other runs have done, and where its bookmarks stand. */
export interface OtherRuns {
  /** Newest first. */
  summaries(): Promise<readonly Interruptible<RunSummary>[]>;
  lookUp(runId: string): Promise<Interruptible<RunSummary> | undefined>;
  transfersOf(runId: string): Promise<readonly TransferView[]>;
  readonly bookmarks: {
    /** The run that is working on the bookmark, if one is. */
    holderOf(name: string): Promise<string | undefined>;
    /** Whether the hold has ended without its batch closing. */
    isLost(hold: BookmarkHold): Promise<boolean>;
  };
}
