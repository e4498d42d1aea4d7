import type { HistoryEvent } from "../../core/protocol/facts.ts";
import type { LogLine } from "../../core/protocol/runs.ts";
import type { BookmarkInfo } from "../client/bookmarks.ts";
import type { OtherRuns } from "../history/other-runs.ts";
import type { ListedRun } from "./api.ts";

/** All that the UI needs from a master. */
export interface UiSource {
  /** Newest first. Unless it is read `afresh`, a stack's may still have runs that were removed a few minutes ago. */
  list(afresh: boolean): Promise<readonly ListedRun[]>;
  readonly bookmarks: OtherRuns["bookmarks"] & { list(): Promise<readonly BookmarkInfo[]> };
  /** Nothing for a run that does not exist. */
  summary(runId: string): Promise<ListedRun | undefined>;
  /** A new reader, whose `read` gives the events since its last call. */
  history(runId: string): { read(): Promise<readonly HistoryEvent[]> };
  /** The lines of the log objects that are not yet in `seenKeys`, to which it adds them. */
  taskLogs(runId: string, seenKeys: Set<string>): Promise<readonly LogLine[]>;
  /** The start of what a run that has succeeded returned, as text. */
  result(runId: string): Promise<string>;
  cancel(runId: string): Promise<void>;
}
