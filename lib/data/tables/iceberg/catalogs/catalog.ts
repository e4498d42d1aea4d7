import type { Metadata, Snapshot } from "../metadata.ts";
import type { Schema } from "../schema.ts";

/** Says which metadata is a table's current one, and changes that atomically. One serves one table, in one step. */
export interface Catalog {
  /** Absent if there is no such table. */
  load(): Promise<Loaded | undefined>;
  /** Where a new table's files go. Absent if the catalog decides, in `create`. */
  place(): Promise<string | undefined>;
  /** Makes the table before anything is written to it, unless it is there. Only a catalog with no `place` has this. */
  create?(draft: Metadata): Promise<void>;
  /**
   * Applies an update to what was loaded, or to the draft of a new table, unless the table has changed since.
   * After `false` or an error it may have been applied all the same: a repeated request loses to the first.
   */
  commit(base: Loaded, update: Update): Promise<boolean>;
}

export interface Loaded {
  readonly metadata: Metadata;
  /** The metadata's file. A draft has none. */
  readonly file?: string | undefined;
  /** What else the catalog needs to commit on top of it. */
  readonly version?: unknown;
}

export interface Update {
  /** It becomes the head of `main`. */
  readonly snapshot: Snapshot;
  /** A new current schema. */
  readonly schema?: Schema | undefined;
  readonly lastColumnId: number;
  readonly properties: Readonly<Record<string, string>>;
}

const MAX_PREVIOUS_FILES = 100;

/** For the catalogs whose clients write the metadata. */
export function updated({ metadata, file }: Loaded, { snapshot, schema, lastColumnId, properties }: Update): Metadata {
  const { "snapshot-id": id, "timestamp-ms": time } = snapshot;
  const previous = file === undefined ? [] : [{ "timestamp-ms": metadata["last-updated-ms"], "metadata-file": file }];
  const most = Number(metadata.properties["write.metadata.previous-versions-max"]) || MAX_PREVIOUS_FILES;
  return {
    ...metadata,
    "last-sequence-number": snapshot["sequence-number"] ?? 0,
    "last-updated-ms": time,
    "last-column-id": lastColumnId,
    schemas: schema ? [...metadata.schemas, schema] : metadata.schemas,
    "current-schema-id": schema?.["schema-id"] ?? metadata["current-schema-id"],
    properties: { ...metadata.properties, ...properties },
    "current-snapshot-id": id,
    snapshots: [...metadata.snapshots, snapshot],
    refs: { ...metadata.refs, main: { ...metadata.refs.main, "snapshot-id": id, type: "branch" } },
    "snapshot-log": [...metadata["snapshot-log"], { "timestamp-ms": time, "snapshot-id": id }],
    "metadata-log": [...metadata["metadata-log"], ...previous].slice(-most),
  };
}
