// This type has its own file so that the package's declarations do not need Node's types.

/** One snapshot of a table. */
export interface HistoryEntry {
  /** Its id, which the option `version` takes. */
  readonly version: string;
  readonly parent: string | null;
  readonly committedAt: Date;
  /** `append`, `overwrite`, `delete`, or `replace` for a compaction. */
  readonly operation: string;
  /** The run that made it, if Flintwork did. */
  readonly runId: string | null;
  /** False for a snapshot of another branch, or one that was rolled back. */
  readonly isInMain: boolean;
  /** Iceberg's own counts, such as `added-records`. */
  readonly summary: Readonly<Record<string, string>>;
}
