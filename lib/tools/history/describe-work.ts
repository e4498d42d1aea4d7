import type { ErrorInfo } from "../../core/errors.ts";
import type { Transfer } from "../../core/protocol/transfers.ts";
import type { RetryView } from "./run-view.ts";
import { type Sentence, textOf } from "./sentence.ts";
import { formatBytes, formatCount, plural } from "./units.ts";
import { type TransferView, titleOf } from "./views.ts";

const MAX_KEPT_LISTED = 12;

const VERBS = { create: "Saved", overwrite: "Saved", append: "Appended" };

export function describeTransfer(transfer: TransferView): Sentence {
  const { isReused, undoneBy } = transfer;
  const done = describeDone(transfer);
  if (undoneBy && transfer.type === "save") {
    const rows = plural(transfer.rows, "row");
    return [
      "Run ",
      { runId: undoneBy },
      ` removed the ${rows} that this run had written to ${transfer.path}, because their batch was unfinished`,
    ];
  }
  return [
    isReused ? `Done before this retry: ${done.charAt(0).toLowerCase()}${done.slice(1)}` : done,
    ...(transfer.type === "batch" && transfer.takenFrom
      ? [", including the unfinished batch of run ", { runId: transfer.takenFrom }]
      : []),
    ...(undoneBy ? [". Run ", { runId: undoneBy }, " later took over this batch"] : []),
  ];
}

function describeDone(transfer: Transfer): string {
  const snapshot = "snapshotId" in transfer && transfer.snapshotId ? `, in snapshot ${transfer.snapshotId}` : "";
  switch (transfer.type) {
    case "batch":
      if (transfer.files === 0) return `The bookmark ${transfer.bookmark} had no new files`;
      return `Took ${filesIn(transfer)} from the bookmark ${transfer.bookmark}`;
    case "open batch":
      return `The bookmark ${transfer.bookmark} did not advance, because ${transfer.why}. The next run reads this batch again`;
    case "take back":
      return `Removed the rows of an unfinished batch from ${transfer.paths.join(" and ")}`;
    case "expiry":
      return `Expired ${plural(transfer.snapshots, "snapshot")} of ${transfer.path}, and deleted ${plural(transfer.files, "file")}`;
    case "change": {
      const { path, compacted, isDryRun } = transfer;
      const rows = (["inserted", "updated", "deleted"] as const).flatMap((what) =>
        transfer[what] > 0 ? `${plural(transfer[what], "row")} ${what}` : [],
      );
      const parts = [...rows, ...(compacted > 0 ? [`${plural(compacted, "file")} compacted`] : [])];
      return `${isDryRun ? "Would have changed" : "Changed"} ${path}: ${parts.join(", ") || "only its metadata"}${snapshot}`;
    }
    case "save": {
      const { mode, rows, folders, path, isDryRun } = transfer;
      const verb = isDryRun ? `Would have ${VERBS[mode].toLowerCase()}` : VERBS[mode];
      const spread = folders > 0 ? ` in ${plural(folders, "folder")}` : "";
      return `${verb} ${plural(rows, "row")} to ${path}${mode === "overwrite" ? " with overwrite" : ""}, as ${filesIn(transfer)}${spread}${snapshot}`;
    }
  }
}

function filesIn({ files, bytes }: { readonly files: number; readonly bytes: number }): string {
  return `${plural(files, "file")} (${formatBytes(bytes)})`;
}

/** Whether it changed an Iceberg table. */
export function isCommit(transfer: Transfer): boolean {
  return transfer.type === "change" || transfer.type === "expiry" || "snapshotId" in transfer;
}

/** What a run that succeeded has done, or left undone, that its program could not tell: expiry, a dry run's saves, and open batches. */
export function closingLines(transfers: readonly Transfer[]): string[] {
  return transfers
    .filter((each) => each.type === "open batch" || each.type === "expiry" || ("isDryRun" in each && each.isDryRun))
    .map((each) => textOf(describeTransfer(each)));
}

/** With the same arguments, a run that was refused would be refused again. */
export function isWorthRetrying({ error }: { readonly error?: ErrorInfo }): boolean {
  return error !== undefined && error.name !== "UsageError" && error.name !== "RetryError";
}

/** What a retry did not do again, and whose work that is. The lines of the list are indented. */
export function describeKept(retry: RetryView): string[] {
  const times = new Map<string, number>();
  for (const { type, name, callSite, tasks } of retry.kept) {
    const what = titleOf({ name: type === "step" ? `sc.once("${name}")` : name, callSite });
    const line = tasks ? `${formatCount(tasks.kept)} of ${plural(tasks.total, "task")} of ${what}` : what;
    times.set(line, (times.get(line) ?? 0) + 1);
  }
  const expired = retry.hasExpired
    ? [`The temporary files of run ${retry.of} had expired, so its unfinished jobs started over.`]
    : [];
  if (times.size === 0) return [...expired, `Reused no work from run ${retry.of}.`];
  const lines = [...times].map(([line, count]) => `  ${line}${count > 1 ? ` (${count} times)` : ""}`);
  // The last are those of the stage that failed.
  const leftOut = lines.splice(MAX_KEPT_LISTED / 2, Math.max(0, lines.length - MAX_KEPT_LISTED)).length;
  if (leftOut > 0) lines.splice(MAX_KEPT_LISTED / 2, 0, `  and ${leftOut} more`);
  const changes = retry.hasNewCode ? "the code or the input" : "the input";
  return [
    ...expired,
    `Reused from run ${retry.of}:`,
    ...lines,
    `Later changes to ${changes} do not affect reused work.`,
  ];
}
