// Every refusal that a run of a fed table may meet, and what has to be true for it.
import type { Cloud } from "../world/cloud.ts";
import type { FeedModel } from "./feed-model.ts";
import type { Inboxes } from "./inboxes.ts";
import { bookmarkOf, bookmarksOf, dayOf, erases, type Plan } from "./plan.ts";
import { isHalfWritten, openAppendsIn } from "./stored-tables.ts";
import { INPUT_CHANGED } from "./table-audit.ts";

/** What others have done since a run began. */
export type Happening =
  "an upload changed" | "rows were added" | "files were deleted" | "its bookmark was taken" | "it gave up its batch";

export interface Situation {
  readonly cloud: Cloud;
  readonly model: FeedModel;
  readonly inboxes: Inboxes;
  /** The one that the story is about. */
  readonly table: string;
  /** The bookmarks are lost, and have yet to be taken over. */
  readonly isLost: boolean;
}

export interface Refusal {
  readonly name: string;
  readonly says: RegExp;
  readonly isOfRetry?: boolean;
}

/** Those that a run has cause to meet at this moment. */
export function refusalsNow(situation: Situation, plan: Plan, since: ReadonlySet<Happening>): Refusal[] {
  const { cloud, model, inboxes, table, isLost } = situation;
  const ingest = plan.type === "ingest" ? plan : undefined;
  const inputs = "inboxes" in plan ? plan.inboxes : [table];
  const [readsTable, uploads] = [inputs.includes(table), inboxes.in(inputs)];
  const isDownstream = ingest && readsTable;
  const isBackfill = plan.type === "rebuild" && plan.backfill;
  const isInPlace = plan.type === "compact" || plan.type === "erase";
  const read = uploads.filter(({ tag }) => model.delivered.has(tag));
  const hasGrown = read.some(({ tag, now }) => model.delivered.get(tag)?.at(-1)?.length !== now.rows.length);
  const ids = model.idsIn(table);
  const emptiesDay =
    plan.type === "erase" &&
    ids.some((id) => erases(plan, id)) &&
    ids.every((id) => dayOf(id) !== plan.day || erases(plan, id));
  const isTroubled = cloud.around.faults.struck.length > 0 || cloud.around.reached.has("a lasting error");

  const causes: [applies: unknown, name: string, says: RegExp, isOfRetry?: boolean][] = [
    [ingest?.only === "count" && !ingest.commits, "a bare count", /only counted/],
    [ingest?.only === "overwrite", "an overwrite from a batch", /with rows of one batch/],
    [
      ingest && !ingest.only && !ingest.commits && bookmarksOf(plan).some((name) => model.isStranger(name, ingest)),
      "a save to another table",
      /saved it to \S+ and not to/,
    ],
    [plan.isDryRun && ingest?.commits === 2, "a dry run's second batch", /A dry run cannot go on/],
    [isLost, "a bookmark that its table does not know", /bookmarks take-over/],
    [
      isLost && !readsTable && inputs.some((inbox) => table.startsWith(inbox)),
      "its own output",
      /would repeat those rows/,
    ],
    [ingest && !ingest.changed && hasGrown, "a grown file", /has changed or been replaced since/],
    [
      bookmarksOf(plan).length > 0 && since.has("an upload changed") && read.some(({ mishaps }) => mishaps.length > 1),
      "a file that changed again while it was being recognised",
      /cannot tell whether|may have changed since/,
    ],
    [
      isBackfill && since.has("an upload changed") && read.some(({ mishaps }) => mishaps.includes("move")),
      "a backfill of a file that moved meanwhile",
      /no longer finds/,
    ],
    [isBackfill && hasGrown, "a backfill of a grown file", /may have changed since/],
    [
      ingest && uploads.some(({ mishaps }) => mishaps.includes("move")),
      "a file of an open batch that has moved",
      /is gone\. It is in the open batch/,
    ],
    [
      isDownstream && model.rewritten.has(table),
      "a table that was rewritten under a bookmark",
      /may have read only some of those rows|has changed or been replaced since|is gone\. It is in the open batch/,
    ],
    [plan.type === "rebuild" && !plan.backfill, "a rebuild without backfill", /backfill: true }, which reads only/],
    [
      isBackfill && inputs.some((inbox) => !read.some((each) => bookmarkOf(each.inbox) === bookmarkOf(inbox))),
      "a backfill of nothing",
      /has processed no files/,
    ],
    [emptiesDay && plan.partitionBy && !plan.namesDay, "an erasure that leaves a partition", /has no rows for it/],
    [
      (isInPlace || plan.type === "rebuild") && openAppendsIn(cloud, table).length > 0,
      "an overwrite of an open batch",
      /that is still open/,
    ],
    [isInPlace && since.has("rows were added"), "an overwrite of unread rows", /would lose those rows/],
    [isInPlace && since.has("files were deleted"), "an overwrite from files that have gone", /could bring back/],
    [readsTable && isTroubled && isHalfWritten(cloud, table), "a read of a half-written table", /is half written/],
    [since.has(readsTable ? "files were deleted" : "an upload changed"), "an input that changed", INPUT_CHANGED],
    [since.has("its bookmark was taken"), "a retry whose batch was taken", /taken over|no longer has its list/, true],
    [since.has("it gave up its batch"), "a retry whose batch was given up", /or given up/, true],
    [since.has("files were deleted"), "a retry whose files were replaced", /does not hold what this save staged/, true],
    [
      (isInPlace || isBackfill) && since.has("rows were added"),
      "a retry after a newer run",
      /older rows in place of a newer run's/,
      true,
    ],
  ];
  return causes.flatMap(([applies, name, says, isOfRetry]) => (applies ? { name, says, isOfRetry } : []));
}
