// Which of a table's snapshots `expireSnapshots` drops.
import { ancestry, currentSnapshot, type Metadata, type Snapshot, type SnapshotId, snapshotWith } from "./metadata.ts";

const DEFAULT_AGE_MS = 5 * 86_400_000;

/** What a program asked for. Times are epoch milliseconds. */
export interface Retention {
  readonly olderThan: number | undefined;
  readonly keepLast: number | undefined;
  /** The snapshots that the run's calls before this one made. They count as made when its body began. */
  readonly earlier: readonly SnapshotId[];
  readonly beganAt: number;
  /** How many its later calls made, which `keepLast` does not count. */
  readonly later: number;
}

/** With only `keepLast`, age does not matter. With neither option, the table's properties decide. */
export function cutOffOf({ properties }: Metadata, { olderThan, keepLast, beganAt }: Retention): number {
  const age = Number(properties["history.expire.max-snapshot-age-ms"] ?? DEFAULT_AGE_MS);
  return olderThan ?? (keepLast === undefined ? beganAt - age : Infinity);
}

export function dueSnapshots(metadata: Metadata, retention: Retention): Snapshot[] {
  const { keepLast = Number(metadata.properties["history.expire.min-snapshots-to-keep"]) || 1, beganAt } = retention;
  const cutOff = cutOffOf(metadata, retention);
  const timeOf = (snapshot: Snapshot | undefined): number =>
    snapshot && retention.earlier.includes(snapshot["snapshot-id"])
      ? Math.max(beganAt - 1, timeOf(snapshotWith(metadata, snapshot["parent-snapshot-id"])))
      : (snapshot?.["timestamp-ms"] ?? 0);
  const kept = new Set([...namedSnapshots(metadata), ...ancestry(metadata).slice(0, keepLast + retention.later)]);
  for (const ref of Object.values(metadata.refs).filter(({ type }) => type === "branch")) {
    const { "min-snapshots-to-keep": least = 0, "max-snapshot-age-ms": age = -Infinity } = ref;
    for (const [index, each] of ancestry(metadata, snapshotWith(metadata, ref["snapshot-id"])).entries())
      if (index < Math.max(least, keepLast) || timeOf(each) >= beganAt - age) kept.add(each);
  }
  return metadata.snapshots.filter((each) => !kept.has(each) && timeOf(each) < cutOff);
}

/** The current one, and those of tags and branches. */
export function namedSnapshots(metadata: Metadata): Snapshot[] {
  const named = Object.values(metadata.refs).map((ref) => snapshotWith(metadata, ref["snapshot-id"]));
  return [currentSnapshot(metadata), ...named].filter((each) => each !== undefined);
}
