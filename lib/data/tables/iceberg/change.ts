import type { Grown } from "./evolve-schema.ts";
import type { Manifest } from "./manifest-schemas.ts";
import { lastColumnIdOf, type Metadata, type SnapshotId, schemaOf, toJson } from "./metadata.ts";
import type { Limit } from "./pruning.ts";
import type { Schema } from "./schema.ts";
import type { TableState } from "./table-state.ts";

/** All that a run has done to one table since it last committed, as plain data. It becomes one commit. */
export interface Change {
  /** The table as the run found it, or the draft of a new one. */
  readonly base: TableState;
  readonly isNew: boolean;
  /** What its files were written with. */
  readonly schema: Grown;
  readonly edits: readonly Edit[];
  readonly writes: readonly Write[];
  /** The table's properties that it sets. */
  readonly properties: Readonly<Record<string, string>>;
  /** The names of properties that must still be as the run found them. */
  readonly watched: readonly string[];
  /**
   * It adds to another table's deleted keys. That is harmless if it is done twice, or if the other table's commit then
   * fails.
   */
  readonly isCompanion?: boolean;
}

/** It becomes one snapshot, so that a reader of what is new can tell appended rows from rewritten ones. */
export interface Edit {
  readonly snapshotId: SnapshotId;
  readonly kind: "append" | "change" | "compaction";
  /** Manifests of new data files and delete files. */
  readonly added: readonly Manifest[];
  readonly addedBytes: number;
  readonly counts: { readonly inserted?: number; readonly updated?: number; readonly deleted?: number };
  /** The paths of the files that go. */
  readonly removed: readonly string[];
  /** The paths of the data files that stay, but lose some rows. */
  readonly thinned: readonly string[];
  /** None of the table's files stays. Only a change's first edit can say so. */
  readonly replacesAll: boolean;
}

/** A change, with what must still be true for it to be committed. */
export interface CheckedChange extends Change {
  /** The limits of each of the run's scans of the table. At commit, each scan must still find the same rows. */
  readonly reads: readonly (readonly Limit[])[];
}

/** The files of one call, such as `append` or `merge`. */
export interface Write {
  /** Its data files and delete files are all in here, and no others. */
  readonly folder: string;
  /** What its manifests' paths start with. */
  readonly manifests: string;
  /** While this file is there, the others are scratch data. */
  readonly note: string | undefined;
}

export function emptyChange(base: TableState, isNew: boolean): Change {
  const schema = { fields: base.schema, lastColumnId: lastColumnIdOf(base.metadata) };
  return { base, isNew, schema, edits: [], writes: [], properties: {}, watched: [] };
}

export function replacesAll({ edits }: Change): boolean {
  return edits[0]?.replacesAll ?? false;
}

/** An append that follows another joins its snapshot, whose id it must have. */
export function withEdit(change: Change, edit: Edit, write: Write): Change {
  if (edit.replacesAll) return { ...change, edits: [edit], writes: [write] };
  const last = change.edits.at(-1);
  const edits =
    last?.snapshotId === edit.snapshotId
      ? change.edits.with(-1, {
          ...last,
          added: [...last.added, ...edit.added],
          addedBytes: last.addedBytes + edit.addedBytes,
          counts: { inserted: (last.counts.inserted ?? 0) + (edit.counts.inserted ?? 0) },
        })
      : [...change.edits, edit];
  return { ...change, edits, writes: [...change.writes, write] };
}

/** The table's metadata with a change's schema and properties. */
export function metadataOf({ base, schema, properties }: Change): Metadata {
  return { ...withSchema(base.metadata, schema), properties: { ...base.metadata.properties, ...properties } };
}

/** Gives the same metadata if its current schema is that one already. */
export function withSchema(metadata: Metadata, { fields, lastColumnId }: Grown): Metadata {
  const current = schemaOf(metadata);
  if (toJson(current.fields) === toJson(fields.fields)) return metadata;
  const id = Math.max(...metadata.schemas.map((each) => each["schema-id"])) + 1;
  const schema: Schema = { ...current, fields: fields.fields, "schema-id": id };
  return {
    ...metadata,
    schemas: [...metadata.schemas, schema],
    "current-schema-id": id,
    "last-column-id": lastColumnId,
  };
}
