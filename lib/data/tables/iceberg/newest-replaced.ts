// A retry has its first run's input and arguments, so it may not replace what has been written since that run began.

import { stemOf } from "../../../core/protocol/retries.ts";
import type { Replaced } from "../../../core/protocol/work.ts";
import type { StepIo } from "../../../core/runtime.ts";
import { catalogOf } from "./catalogs/address.ts";
import { replacesAll } from "./change.ts";
import { RUN_LABEL } from "./commit.ts";
import { ancestry } from "./metadata.ts";
import { planFiles } from "./plan-files.ts";
import { readManifestList } from "./read-manifests.ts";
import type { PendingChange } from "./transaction.ts";

/** For a retry, the last commit of another writer whose rows a change may take out. */
export async function newestReplaced(
  io: StepIo,
  { table, change }: PendingChange,
  runId: string,
): Promise<Replaced | undefined> {
  const { snapshot } = change.base;
  const changes = change.edits.filter(({ kind }) => kind === "change");
  const removed = new Set(changes.flatMap((edit) => [...edit.removed, ...edit.thinned]));
  if (stemOf(runId) === runId || !snapshot || (!replacesAll(change) && removed.size === 0)) return undefined;
  const metadata = (await catalogOf(io, table).load())?.metadata;
  if (!metadata) return undefined;
  const going = replacesAll(change)
    ? [{ sequence: Infinity }]
    : await planFiles(io.files, change.base.metadata, await readManifestList(io.files, snapshot), {
        limits: [],
        keeps: (path) => removed.has(path),
      });
  const last = going.reduce((most, { sequence }) => Math.max(most, sequence), -1);
  const newest = ancestry(metadata).find(
    ({ summary = {}, "sequence-number": sequence = 0 }) =>
      sequence <= last && summary.operation !== "replace" && stemOf(summary[RUN_LABEL] ?? "") !== stemOf(runId),
  );
  const key = `Snapshot ${newest?.["snapshot-id"]} of ${table.address.name}`;
  return newest && { key, modifiedAt: newest["timestamp-ms"] };
}
