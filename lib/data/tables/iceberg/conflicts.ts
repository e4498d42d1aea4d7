// Whether a change can go on top of what others have committed since the run looked at the table.
import type { Blobs } from "../../../core/ports.ts";
import type { CheckedChange } from "./change.ts";
import { type Grown, namedAsPartition, reconciled } from "./evolve-schema.ts";
import {
  ancestry,
  currentSnapshot,
  lastColumnIdOf,
  type Metadata,
  type Snapshot,
  schemaOf,
  snapshotWith,
  specOf,
} from "./metadata.ts";
import { planFiles } from "./plan-files.ts";
import type { Limit } from "./pruning.ts";
import { readManifestList } from "./read-manifests.ts";

/** The schema that the table is then to have, or else what stands in the way, to follow "since the run read it,". */
export async function rebase(files: Blobs, now: Metadata, change: CheckedChange): Promise<Grown | string> {
  const { metadata: then } = change.base;
  if (!change.isNew && now["table-uuid"] !== then["table-uuid"]) return "it was dropped, and made again";
  if (now["format-version"] !== 2) return `it has become a table of version ${now["format-version"]}`;
  const spec = specOf(then);
  const same = now["partition-specs"].find((each) => each["spec-id"] === spec["spec-id"]);
  const meaning = (each = spec): string =>
    each.fields.map((f) => [f["source-id"], f["field-id"], f.transform]).join(";");
  if (!same || meaning(same) !== meaning(spec)) return "it was partitioned in another way";
  const current = { fields: schemaOf(now), lastColumnId: lastColumnIdOf(now) };
  const schema = reconciled(current, change.schema, change.isNew ? 0 : lastColumnIdOf(then));
  if (typeof schema === "string") return schema;
  if (namedAsPartition(now, schema)) return "it was partitioned in another way";
  return (await readsHold(files, now, change))
    ? schema
    : "another writer has changed rows that the run read or replaces";
}

async function readsHold(files: Blobs, now: Metadata, change: CheckedChange): Promise<boolean> {
  const [then, head] = [change.base.snapshot, currentSnapshot(now)];
  const reads = change.replacesAll ? [[]] : change.reads;
  if (reads.length === 0 || then?.["snapshot-id"] === head?.["snapshot-id"]) return true;
  // Compaction changes no row. It stands in the way only of removing the files that it has replaced.
  const line = ancestry(now);
  const newer = line.findIndex((each) => each["parent-snapshot-id"] === then?.["snapshot-id"]) + 1;
  const isCompaction = newer > 0 && line.slice(0, newer).every(({ summary }) => summary?.operation === "replace");
  if (isCompaction && (change.replacesAll || change.removed.length === 0)) return true;
  if (then && !snapshotWith(now, then["snapshot-id"])) return false;
  const found = async (snapshot: Snapshot | undefined, limits: readonly Limit[]): Promise<string> => {
    const planned = await planFiles(files, now, await readManifestList(files, snapshot), { limits });
    return JSON.stringify(planned.map(({ path, deletes }) => [path, deletes.map((each) => each.path).sort()]).sort());
  };
  for (const limits of reads) if ((await found(then, limits)) !== (await found(head, limits))) return false;
  return true;
}
