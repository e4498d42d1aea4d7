// Whether a change can go on top of what others have committed since the run looked at the table.
import type { Blobs } from "../../../core/ports.ts";
import { lostFiles } from "./abandoned-writes.ts";
import { type CheckedChange, replacesAll } from "./change.ts";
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
import { type FileRequest, planFiles } from "./plan-files.ts";
import { readManifestList } from "./read-manifests.ts";

/** Returns the table's new schema, or else the conflict, worded to follow "after the run opened it,". */
export async function rebase(files: Blobs, now: Metadata, change: CheckedChange): Promise<Grown | string> {
  const { metadata: then } = change.base;
  if (!change.isNew && now["table-uuid"] !== then["table-uuid"]) return "it was dropped, and created again";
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
  if (await lostFiles(files, now, change))
    return "expireSnapshots deleted this run's new files, mistaking them for those of a failed run";
  const holds =
    change.watched.every((name) => now.properties[name] === then.properties[name]) &&
    (await rowsHold(files, now, change));
  return holds ? schema : "another writer has changed rows that the run read or replaces";
}

async function rowsHold(files: Blobs, now: Metadata, change: CheckedChange): Promise<boolean> {
  const [then, head] = [change.base.snapshot, currentSnapshot(now)];
  const reads = replacesAll(change) ? [[]] : change.reads;
  const targets = new Set(
    replacesAll(change) ? [] : change.edits.flatMap((edit) => [...edit.removed, ...edit.thinned]),
  );
  if (reads.length + targets.size === 0 || then?.["snapshot-id"] === head?.["snapshot-id"]) return true;
  const found = async (snapshot: Snapshot | undefined, request: FileRequest): Promise<string> => {
    const planned = await planFiles(files, now, await readManifestList(files, snapshot), request);
    return JSON.stringify(planned.map(({ path, deletes }) => [path, deletes.map((each) => each.path).sort()]).sort());
  };
  const agree = async ([before, after]: Span, request: FileRequest): Promise<boolean> =>
    (!before || snapshotWith(now, before["snapshot-id"]) !== undefined) &&
    (await found(before, request)) === (await found(after, request));

  for (const span of changingSpans(now, then))
    for (const limits of reads) if (!(await agree(span, { limits }))) return false;
  // A compaction changes no rows, so it conflicts only with a change to the files that it replaced.
  return targets.size === 0 || agree([then, head], { limits: [], keeps: (path) => targets.has(path) });
}

type Span = readonly [before: Snapshot | undefined, after: Snapshot | undefined];

/** The table's history since a snapshot, less its compactions. */
function changingSpans(now: Metadata, then: Snapshot | undefined): Span[] {
  const line = ancestry(now);
  const newer = line.findIndex((each) => each["parent-snapshot-id"] === then?.["snapshot-id"]) + 1;
  if (newer === 0) return [[then, line[0]]];
  const spans: [Snapshot | undefined, Snapshot][] = [];
  let before = then;
  for (const snapshot of line.slice(0, newer).reverse()) {
    const last = spans.at(-1);
    if (snapshot.summary?.operation !== "replace") {
      if (last && last[1] === before) last[1] = snapshot;
      else spans.push([before, snapshot]);
    }
    before = snapshot;
  }
  return spans;
}
