import { RUN_LABEL } from "./commit.ts";
import type { HistoryEntry } from "./history-entry.ts";
import { ancestry, type Metadata } from "./metadata.ts";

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
