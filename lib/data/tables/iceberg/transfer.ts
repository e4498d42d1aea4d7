import type { Transfer } from "../../../core/protocol/transfers.ts";
import { type Change, type Edit, replacesAll } from "./change.ts";
import { addedBy, sumOf } from "./summary.ts";

/** What a run's history says of its commit to one table. */
export function transferOf(path: string, change: Change, isDryRun: boolean): Transfer {
  const sum = (count: (edit: Edit) => number | undefined): number => sumOf(change.edits, count);
  const about = { path, ...(isDryRun ? { isDryRun } : { snapshotId: change.edits.at(-1)?.snapshotId.toString() }) };
  const inserted = sum(({ counts }) => counts.inserted);
  if (change.edits.every((edit) => edit.kind === "append" || edit.replacesAll)) {
    const written = {
      rows: inserted,
      files: sum((edit) => addedBy(edit, true).files),
      bytes: sum((edit) => edit.addedBytes),
    };
    return { type: "save", ...about, mode: replacesAll(change) ? "overwrite" : "append", ...written, folders: 0 };
  }
  const [updated, deleted] = [sum(({ counts }) => counts.updated), sum(({ counts }) => counts.deleted)];
  const compacted = sum(({ kind, removed }) => (kind === "compaction" ? removed.length : 0));
  return { type: "change", ...about, inserted, updated, deleted, compacted };
}
