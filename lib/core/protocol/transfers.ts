/** What a run has read through bookmarks or written, for its history. */
export type Transfer =
  /** `takenFrom` is the run that had left the batch open. */
  | {
      readonly type: "batch";
      readonly bookmark: string;
      readonly files: number;
      readonly bytes: number;
      readonly takenFrom?: string;
      /** Its reader does not ask for every new file. */
      readonly isLimited?: true;
    }
  /** The run succeeded, and left the batch for the next. */
  | { readonly type: "open batch"; readonly bookmark: string; readonly why: string }
  /** A commit to an Iceberg table that did more than add rows or replace them all. */
  | {
      readonly type: "change";
      readonly path: string;
      readonly inserted: number;
      readonly updated: number;
      readonly deleted: number;
      /** How many files compaction replaced. */
      readonly compacted: number;
      readonly isDryRun?: boolean;
    }
  /** What `expireSnapshots` dropped and deleted. */
  | { readonly type: "expiry"; readonly path: string; readonly snapshots: number; readonly files: number }
  | {
      readonly type: "save";
      readonly path: string;
      readonly mode: "create" | "overwrite" | "append";
      readonly rows: number;
      readonly files: number;
      readonly bytes: number;
      /** How many `partitionBy` folders were written to. */
      readonly folders: number;
      /** Nothing was published. */
      readonly isDryRun?: boolean;
    };
