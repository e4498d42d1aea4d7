// A snapshot's summary, by whose operation other writers judge conflicts and readers find what is new.
import type { Edit } from "./change.ts";
import { type ContentFile, DATA, EQUALITY_DELETES, type Manifest, POSITION_DELETES } from "./manifest-schemas.ts";
import type { Snapshot } from "./metadata.ts";
import { filesIn } from "./read-manifests.ts";

export function sumOf<T>(items: readonly T[], count: (item: T) => number | null | undefined): number {
  return items.reduce((total, item) => total + (count(item) ?? 0), 0);
}

/** The files and records that an edit adds, of data or else of deletes. */
export function addedBy({ added }: Edit, isData: boolean): { files: number; rows: number } {
  const own = added.filter(({ content }) => (content === DATA) === isData);
  return { files: sumOf(own, (each) => each.added_files_count), rows: sumOf(own, (each) => each.added_rows_count) };
}

/** `gone` are the files that the snapshot removes, and `manifests` all that it has. */
export function summaryOf(
  edit: Edit,
  gone: readonly ContentFile[],
  manifests: readonly Manifest[],
  parent: Snapshot | undefined,
): Record<string, string> {
  const [rows, deletes] = [addedBy(edit, true), addedBy(edit, false)];
  const goneOf = (content: number): ContentFile[] => gone.filter((file) => file.content === content);
  const goneRecords = (content: number): number => sumOf(goneOf(content), (file) => file.record_count);
  const goneBytes = sumOf(gone, (file) => file.file_size_in_bytes);
  const counts = {
    "added-data-files": rows.files,
    "added-records": rows.rows,
    "added-delete-files": deletes.files,
    "added-position-delete-files": deletes.files,
    "added-position-deletes": deletes.rows,
    "added-files-size": edit.addedBytes,
    "deleted-data-files": goneOf(DATA).length,
    "deleted-records": goneRecords(DATA),
    "removed-delete-files": gone.length - goneOf(DATA).length,
    "removed-position-deletes": goneRecords(POSITION_DELETES),
    "removed-equality-deletes": goneRecords(EQUALITY_DELETES),
    "removed-files-size": goneBytes,
  };
  const data = manifests.filter(({ content }) => content === DATA);
  const left = (name: string, less: number): number =>
    parent && !edit.replacesAll ? Number(parent.summary?.[name]) - less : 0;
  const totals = {
    "total-data-files": sumOf(data, filesIn),
    "total-delete-files": sumOf(manifests, filesIn) - sumOf(data, filesIn),
    "total-records": sumOf(data, (each) => Number(each.added_rows_count) + Number(each.existing_rows_count)),
    "total-files-size": left("total-files-size", goneBytes) + edit.addedBytes,
    "total-position-deletes": left("total-position-deletes", goneRecords(POSITION_DELETES)) + deletes.rows,
    "total-equality-deletes": left("total-equality-deletes", goneRecords(EQUALITY_DELETES)),
  };
  const shown = [
    ...Object.entries(counts).filter(([, count]) => count > 0),
    ...Object.entries(totals).filter(([, count]) => !Number.isNaN(count)),
  ];
  const changes = gone.length + deletes.files === 0 ? "append" : rows.files > 0 ? "overwrite" : "delete";
  const operation = edit.kind === "compaction" ? "replace" : changes;
  return { operation, ...Object.fromEntries(shown.map(([name, count]) => [name, String(count)])) };
}
