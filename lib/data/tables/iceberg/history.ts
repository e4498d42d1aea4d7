import { RUN_LABEL } from "./commit.ts";
import { ancestry, type Metadata } from "./metadata.ts";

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

/** Oldest first. */
export function historyOf(metadata: Metadata): HistoryEntry[] {
  const main = new Set(ancestry(metadata));
  return metadata.snapshots
    .toSorted(
      (a, b) => (a["sequence-number"] ?? 0) - (b["sequence-number"] ?? 0) || a["timestamp-ms"] - b["timestamp-ms"],
    )
    .map((snapshot) => {
      const { operation = "overwrite", ...summary } = snapshot.summary ?? {};
      return {
        version: String(snapshot["snapshot-id"]),
        parent: snapshot["parent-snapshot-id"]?.toString() ?? null,
        committedAt: new Date(snapshot["timestamp-ms"]),
        operation,
        runId: summary[RUN_LABEL] ?? null,
        isInMain: main.has(snapshot),
        summary,
      };
    });
}
