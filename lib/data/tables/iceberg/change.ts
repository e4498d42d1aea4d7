import type { Grown } from "./evolve-schema.ts";
import type { Manifest } from "./manifest-schemas.ts";
import { lastColumnIdOf, type Metadata, type SnapshotId, schemaOf, toJson } from "./metadata.ts";
import type { Limit } from "./pruning.ts";
import type { Schema } from "./schema.ts";
import type { TableState } from "./table-state.ts";

/** All that a run has done to one table since it last committed, as plain data. It becomes one snapshot. */
export interface Change {
  /** The table as the run found it, or the draft of a new one. */
  readonly base: TableState;
  readonly isNew: boolean;
  readonly snapshotId: SnapshotId;
  /** What its files were written with. */
  readonly schema: Grown;
  /** Manifests of new files. */
  readonly added: readonly Manifest[];
  readonly addedBytes: number;
  /** The paths of data files: the base's, or its own. */
  readonly removed: readonly string[];
  /** None of the base's files stays. */
  readonly replacesAll: boolean;
  readonly writes: readonly Write[];
}

/** A change, with what must still be true for it to be committed. */
export interface CheckedChange extends Change {
  /** The limits of each of the run's scans of the table. Each must find the files that it found. */
  readonly reads: readonly (readonly Limit[])[];
}

/** One `append` or `overwrite`. */
export interface Write {
  /** Its data files are all in here, and no others. */
  readonly folder: string;
  /** What its manifests' paths start with. */
  readonly manifests: string;
  /** While this file is there, the others are scratch data. */
  readonly note: string | undefined;
}

export function emptyChange(base: TableState, isNew: boolean, snapshotId: SnapshotId): Change {
  const schema = { fields: base.schema, lastColumnId: lastColumnIdOf(base.metadata) };
  return { base, isNew, snapshotId, schema, added: [], addedBytes: 0, removed: [], replacesAll: false, writes: [] };
}

export function changesNothing({ isNew, added, removed, replacesAll, base }: Change): boolean {
  return !isNew && added.length === 0 && removed.length === 0 && !(replacesAll && base.snapshot);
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
