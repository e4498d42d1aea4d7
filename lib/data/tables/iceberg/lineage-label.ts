/**
 * Each of Flintwork's snapshots records the last append and the last change of rows before it. So a bookmark can skip
 * expired snapshots that had nothing for it, such as those of an erasure or a compaction.
 */
import { ancestry, type Metadata, type Snapshot } from "./metadata.ts";

const LABEL = "flintwork.last-append-and-change";

/** Sequence numbers. They may be too high, and never too low. */
export interface Lineage {
  readonly appended: number;
  readonly changed: number;
}

/** What came before a snapshot. Without a label, it assumes that both an append and a change may have. */
export function lineageBefore({ summary, "sequence-number": sequence = 0 }: Snapshot): Lineage {
  const [appended = sequence, changed = sequence] = summary?.[LABEL]?.split(" ").map(Number) ?? [];
  return { appended, changed };
}

/** The label of a snapshot that follows the table's, and then these. */
export function lineageLabel(metadata: Metadata, newer: readonly Snapshot[]): Record<string, string> {
  const line = [...newer.toReversed(), ...ancestry(metadata)];
  const oldest = line.at(-1);
  const before = oldest?.["parent-snapshot-id"] === undefined ? { appended: 0, changed: 0 } : lineageBefore(oldest);
  const last = (isOne: (snapshot: Snapshot) => boolean): number | undefined => line.find(isOne)?.["sequence-number"];
  return { [LABEL]: `${last(isAppend) ?? before.appended} ${last(isChange) ?? before.changed}` };
}

export function isAppend({ summary }: Snapshot): boolean {
  return summary?.operation === "append";
}

/** It deletes or replaces rows. */
export function isChange(snapshot: Snapshot): boolean {
  return !isAppend(snapshot) && snapshot.summary?.operation !== "replace";
}
