import type { HeldBatch, Scanned } from "../../../core/holdings.ts";
import type { Blobs } from "../../../core/ports.ts";
import { DATA, type Manifest } from "./manifest-schemas.ts";
import { planFiles } from "./plan-files.ts";
import type { Limit } from "./pruning.ts";
import { readManifestList } from "./read-manifests.ts";
import type { TableState } from "./table-state.ts";

/** A table as a run sees it: one state, with the run's own changes on top. */
export interface TableView extends TableState {
  readonly added: readonly Manifest[];
  /** The paths of files. */
  readonly removed: ReadonlySet<string>;
  /** It is a bookmark's batch, and has only the files that its manifests were written to add. */
  readonly addedOnly?: boolean | undefined;
  readonly batch?: HeldBatch | undefined;
  /** Called for each scan, so that the commit can check that its rows have not changed. */
  noteRead(limits: readonly Limit[]): void;
  readonly origin?: Pick<Scanned, "table" | "isUncommitted">;
}

export function unchanged(state: TableState): TableView {
  return { ...state, added: [], removed: new Set(), noteRead() {} };
}

/** Oldest first, so that rows come in the order that they were added, as far as that can be told. */
export async function manifestsOf(
  files: Blobs,
  { snapshot, added }: Pick<TableView, "snapshot" | "added">,
): Promise<Manifest[]> {
  const listed = await readManifestList(files, snapshot);
  return [...listed.sort((a, b) => a.min_sequence_number - b.min_sequence_number), ...added];
}

/** Whether it has no data file. */
export async function isEmpty(files: Blobs, view: TableView): Promise<boolean> {
  const manifests = (await manifestsOf(files, view)).filter(({ content }) => content === DATA);
  const keeps = (path: string): boolean => !view.removed.has(path);
  return (await planFiles(files, view.metadata, manifests, { limits: [], keeps })).length === 0;
}
