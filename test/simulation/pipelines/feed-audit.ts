import { known } from "../../../lib/core/known.ts";
import type { RunSummary } from "../../../lib/core/protocol/runs.ts";
import type { Bookmark } from "../../../lib/data/bookmarks/bookmark.ts";
import { partitions } from "../../../lib/state/layout.ts";
import { firstOf } from "../retry.ts";
import type { Cloud } from "../world/cloud.ts";
import { FeedModel } from "./feed-model.ts";
import { type Happening, type Refusal, refusalsNow, type Situation } from "./feed-refusals.ts";
import type { Arrival, Inboxes } from "./inboxes.ts";
import { bookmarksOf, type Ingested, type IngestPlan, type Plan, tablesOf } from "./plan.ts";
import {
  beyond,
  bookmarksIn,
  checkHolds,
  filesOfBatch,
  idsIn,
  isData,
  isHalfWritten,
  openAppendsIn,
  publishOf,
  stagedIds,
} from "./stored-tables.ts";
import type { TableAudit } from "./table-audit.ts";

/** A run and its retries. */
interface Line {
  readonly plan: Plan;
  /** As it began: the table's version, the runs that had succeeded, and the uploads that were there. */
  readonly version: number;
  readonly after: ReadonlySet<string>;
  readonly arrivals: readonly Arrival[];
  readonly since: Set<Happening>;
  readonly refusals: Map<string, Refusal>;
}

/** For tables that bookmarks feed. It tells the model what it sees committed, and holds all else to the model. */
export class FeedAudit implements TableAudit, Situation {
  readonly model: FeedModel;
  readonly table: string;
  isLost = false;
  private readonly lines = new Map<string, Line>();
  private readonly succeeded = new Set<string>();
  private readonly overwritten = new Set<string>();
  /** By token. */
  private readonly closed = new Set<string>();

  constructor(
    readonly cloud: Cloud,
    readonly inboxes: Inboxes,
    private readonly ingest: IngestPlan,
  ) {
    this.table = ingest.table;
    this.model = new FeedModel(ingest.table);
    cloud.files.watchers.push((key, bytes) => key.includes("/_temporary") || this.fileChanged(key, Boolean(bytes)));
    cloud.table.watchers.push(({ pk, sk }) => pk === partitions.bookmarks && this.bookmarkChanged(sk));
    inboxes.onMishap.push(({ inbox }) =>
      this.happen("an upload changed", ({ plan }) => "inboxes" in plan && plan.inboxes.includes(inbox)),
    );
  }

  /** Even with nothing new, the last run shows that nothing comes again. */
  readonly isUnfinished = true;

  begin(runId: string, plan: Plan): void {
    this.lines.set(runId, {
      plan,
      version: this.model.versionsOf(this.table).length - 1,
      after: new Set(this.succeeded),
      arrivals: this.inboxes.in("inboxes" in plan ? plan.inboxes : []),
      since: new Set(),
      refusals: new Map(),
    });
    this.review();
  }

  refusalsOf(runId: string): RegExp[] {
    // A fault may have struck since a file last changed.
    this.review();
    return this.causesOf(runId).map(({ says }) => says);
  }

  checkEnding({ id, status, error }: RunSummary, result: unknown): void {
    const { around } = this.cloud;
    const line = known(this.lines.get(firstOf(id)));
    const { plan } = line;
    const refusal = this.causesOf(id).find(({ says }) => says.test(error?.message ?? ""));
    if (refusal) around.reached.add(`a refusal of ${refusal.name}`);
    if (status !== "succeeded") return;
    this.succeeded.add(firstOf(id));
    if (plan.type === "read") this.checkRead(id, line, result as string[]);
    else if (plan.isDryRun) around.reached.add("a dry run");
    else if (plan.type === "ingest") this.checkIngest(id, line, plan, result as Ingested);
    else around.check(this.overwritten.has(firstOf(id)), () => `${id} succeeded, and published nothing`);
  }

  /** Each table is half written and says so, or is the model's but for the appends that bookmarks say are open. */
  checkAtRest(): void {
    const { cloud, model } = this;
    const open = [...bookmarksIn(cloud).values()].flatMap(({ open }) => (this.isOpen(open) ? open.appends : []));
    for (const table of new Set([this.table, ...model.tables])) {
      if (isHalfWritten(cloud, table)) cloud.around.reached.add("a publish left cut short");
      else if (!this.isLost) {
        const less = open.map(({ id }) => id);
        checkHolds(cloud, table, idsIn(cloud, table, less), model.idsIn(table));
      }
    }
  }

  checkAtEnd(): void {
    const { cloud, model, ingest } = this;
    const isRead = ({ tag, now }: Arrival): unknown =>
      model.delivered.get(tag)?.some(({ length }) => ingest.changed !== "append" || length === now.rows.length);
    const unread = this.inboxes.arrivals.filter((arrival) => !isRead(arrival));
    cloud.around.check(unread.length === 0, () => `no run has delivered ${unread[0]?.now.key}`);
    for (const table of tablesOf(ingest)) {
      // A last run with no rows to add has no cause to finish another's overwrite.
      if (isHalfWritten(cloud, table) && model.rewritten.has(table)) continue;
      cloud.around.check(!isHalfWritten(cloud, table), () => `${table} is still half written`);
      checkHolds(cloud, table, idsIn(cloud, table), model.idsIn(table));
      cloud.around.check(openAppendsIn(cloud, table).length === 0, () => `${table} still hides an append from readers`);
    }
  }

  /** The bookmarks have been lost, or have been taken over since. */
  setLost(isLost: boolean): void {
    this.isLost = isLost;
    if (!isLost)
      for (const [name, { tables }] of bookmarksIn(this.cloud)) this.model.fed.set(name, tables.map(unslashed));
    this.happen("its bookmark was taken", ({ plan }) => bookmarksOf(plan).length > 0);
  }

  /** A follower whose leader has closed only looks open. */
  private isOpen(open: Bookmark["open"]): open is NonNullable<typeof open> {
    return open !== undefined && !this.closed.has(open.token);
  }

  private causesOf(runId: string): Refusal[] {
    const { refusals } = known(this.lines.get(firstOf(runId)));
    return [...refusals.values()].filter(({ isOfRetry }) => !isOfRetry || runId !== firstOf(runId));
  }

  private happen(what: Happening, to: (line: Line, runId: string) => unknown = () => true): void {
    for (const [runId, line] of this.lines) if (to(line, runId)) line.since.add(what);
    this.review();
  }

  private review(): void {
    for (const [runId, { plan, since, refusals }] of this.lines) {
      if (this.succeeded.has(runId)) continue;
      for (const refusal of refusalsNow(this, plan, since)) refusals.set(refusal.name, refusal);
    }
  }

  private fileChanged(key: string, exists: boolean): void {
    const { cloud, model, table } = this;
    const publish = exists ? publishOf(key) : undefined;
    if (publish) this.published(publish.runId, key);
    if (!key.startsWith(`${table}/`)) return;
    if (isData(key) && !exists) this.happen("files were deleted");
    else if (isData(key)) {
      // A publish that was cut short may bring its files long after it began.
      const writers = cloud.files.under(`${table}/_publishing-`).map((mark) => publishOf(mark.key)?.runId);
      this.happen("rows were added", (_, id) => !writers.includes(id));
    } else if (!exists && key.includes(".open-")) this.happen("rows were added");
    else this.review();
    if (!cloud.files.find(`${table}/_SUCCESS`) || this.isLost) return;
    const extra = beyond(idsIn(cloud, table, openAppendsIn(cloud, table)), model.idsIn(table));
    // An overwrite's mark appears before its `_SUCCESS` goes.
    const isWhole =
      extra.length === 0 ||
      beyond(
        extra,
        model
          .versionsOf(table)
          .at(-2)
          ?.map(({ id }) => id) ?? [],
      ).length === 0;
    cloud.around.check(isWhole, () => `_SUCCESS stands over [${extra}], which no closed batch gave`);
  }

  private published(runId: string, mark: string): void {
    const line = known(this.lines.get(runId));
    const { plan } = line;
    this.cloud.around.check(!plan.isDryRun, () => `${runId} is a dry run, and published`);
    if (plan.table === this.table) this.happen("rows were added", (_, id) => id !== runId);
    if ((plan.type === "ingest" && !plan.only) || this.overwritten.has(runId)) return;
    this.overwritten.add(runId);
    this.cloud.around.reached.add(`a published ${plan.type}`);
    const staged = stagedIds(this.cloud, mark);
    // One that found the table empty replaces no partition, and so comes before whatever has filled it since.
    const isVoid = plan.type === "erase" && !plan.namesDay && staged.length + this.dueTo(line).length === 0;
    if (isVoid) this.model.rewritten.add(plan.table);
    else this.obey(runId, this.model.overwrite(plan, staged));
    this.happen("files were deleted", (_, id) => id !== runId);
  }

  private bookmarkChanged(name: string): void {
    const { cloud, model } = this;
    const { open, closed, owed } = known(bookmarksIn(cloud).get(name));
    if (open?.token) {
      const holder = firstOf(open.runId);
      cloud.around.check(!this.lines.get(holder)?.plan.isDryRun, () => `${holder} is a dry run, and took ${name}`);
      this.happen("its bookmark was taken", ({ plan }, id) => id !== holder && bookmarksOf(plan).includes(name));
    }
    if (open?.token === "") this.happen("it gave up its batch", (_, id) => id === firstOf(open.runId));
    if (!closed || this.closed.has(closed.token)) return;
    const holds = [{ name, token: closed.token }, ...(owed?.followers ?? [])].filter(
      ({ token }) => !this.closed.has(token),
    );
    const batches = new Map(
      holds.map(({ name, token }) => {
        this.closed.add(token);
        return [name, known(filesOfBatch(cloud, name, token)).map(({ key, etag }) => this.inboxes.idsAt(key, etag))];
      }),
    );
    const runId = firstOf(closed.runId);
    const { plan } = known(this.lines.get(runId));
    cloud.around.trace?.("model", `${closed.runId} closes ${JSON.stringify([...batches])}`);
    if (holds.length > 1) cloud.around.reached.add("batches that closed together");
    this.obey(runId, model.close(runId, plan, batches));
    for (const table of plan.type === "ingest" ? tablesOf(plan) : []) {
      const lost = beyond([...batches.values()].flat(2), idsIn(cloud, table));
      cloud.around.check(lost.length === 0, () => `${runId} closed its batch, and ${table} lacks [${lost}]`);
    }
    if (plan.table === this.table) this.happen("rows were added");
  }

  private obey(runId: string, broken: string | undefined): void {
    this.cloud.around.check(!broken, () => `${runId} ${broken}`);
  }

  /** The rows of a version of the table that a run cannot have missed. It may miss a run's until that has succeeded. */
  private dueTo({ after, version }: Line, at = version): string[] {
    const rows = known(this.model.versionsOf(this.table)[at]);
    return rows.flatMap(({ id, runId }) => (runId === undefined || after.has(runId) ? id : []));
  }

  /** A reader gets the table as it was at some moment of its run. */
  private checkRead(id: string, line: Line, ids: readonly string[]): void {
    const isWhole = this.model.versionsOf(this.table).some((rows, at) => {
      const all = rows.map((row) => row.id);
      return at >= line.version && beyond(this.dueTo(line, at), ids).length + beyond(ids, all).length === 0;
    });
    this.cloud.around.check(isWhole, () => `${id} read a table that never was: ${ids}`);
  }

  /** A run that was to deliver all that is new, and has succeeded, has left nothing that was there when it began. */
  private checkIngest(id: string, line: Line, plan: IngestPlan, { caught }: Ingested): void {
    const { model, cloud } = this;
    if (caught.length > 0) cloud.around.reached.add("a caught error of an append");
    if (plan.maxFiles || caught.length > 0 || plan.catches === "a doomed save" || (plan.only && !plan.commits)) return;
    const left = line.arrivals.find(({ tag }) => !model.delivered.has(tag));
    cloud.around.check(!left, () => `${id} succeeded, and left ${left?.now.key} unread`);
    if (!plan.inboxes.includes(this.table)) return;
    const [now, passed] = [model.idsIn(this.table), model.idsIn(plan.table)];
    const lost = this.dueTo(line).filter((id) => now.includes(id) && !passed.includes(id));
    cloud.around.check(lost.length === 0, () => `${id} succeeded, and has not passed on [${lost}]`);
  }
}

function unslashed(folder: string): string {
  return folder.slice(0, -1);
}
