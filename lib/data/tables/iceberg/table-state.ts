import { FlintworkError } from "../../../core/errors.ts";
import { currentSnapshot, type Metadata, type Snapshot, schemaOf, snapshotWith, toSnapshotId } from "./metadata.ts";
import type { Schema } from "./schema.ts";

/** One state of a table. A step records it, so its metadata has none of the history. */
export interface TableState {
  readonly metadata: Metadata;
  readonly schema: Schema;
  readonly snapshot: Snapshot | undefined;
}

/** Neither means now. */
export interface Moment {
  /** A snapshot's id, a tag or a branch. */
  readonly version?: string | undefined;
  /** Epoch milliseconds. */
  readonly asOf?: number | undefined;
}

export function stateAt(metadata: Metadata, { version, asOf }: Moment = {}): TableState {
  const ref = version !== undefined && Object.hasOwn(metadata.refs, version) ? metadata.refs[version] : undefined;
  const isNow = asOf === undefined && (version ?? "main") === "main";
  const snapshot = isNow
    ? currentSnapshot(metadata)
    : version === undefined
      ? snapshotAsOf(metadata, Number(asOf))
      : snapshotNamed(metadata, version, ref?.["snapshot-id"]);
  return {
    metadata: { ...metadata, snapshots: [], refs: {}, "snapshot-log": [], "metadata-log": [] },
    // A branch can still be written to, so it has the table's current columns. A tag or an old snapshot has the columns
    // that it was written with.
    schema: schemaOf(metadata, isNow || ref?.type === "branch" ? undefined : snapshot?.["schema-id"]),
    snapshot,
  };
}

function snapshotNamed(metadata: Metadata, version: string, idOfRef?: Snapshot["snapshot-id"]): Snapshot {
  const snapshot = snapshotWith(metadata, idOfRef ?? (/^-?\d+$/.test(version) ? toSnapshotId(BigInt(version)) : null));
  if (snapshot) return snapshot;
  const refs = Object.keys(metadata.refs).slice(0, 20).join(", ") || "none";
  throw new FlintworkError(
    `${metadata.location} has no snapshot, tag or branch "${version}". Its tags and branches: ${refs}.`,
  );
}

/** Uses the snapshot log instead of the ancestry, since a snapshot that was rolled back was once current too. */
function snapshotAsOf(metadata: Metadata, time: number): Snapshot {
  const entry = metadata["snapshot-log"].findLast((each) => each["timestamp-ms"] <= time);
  const snapshot = snapshotWith(metadata, entry?.["snapshot-id"]);
  if (snapshot) return snapshot;
  throw new FlintworkError(
    `${metadata.location} has no snapshot as of ${new Date(time).toISOString()}: it had none yet, or that has expired.`,
  );
}
