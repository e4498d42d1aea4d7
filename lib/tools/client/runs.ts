import type { RunCatalog } from "../../backends/backend.ts";
import type { Master } from "../../backends/master.ts";
import { flintworkHome, openCatalog } from "../../backends/open-backend.ts";
import { FlintworkError, UsageError } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import { checkRunId, type RunStatus, type RunSummary } from "../../core/protocol/runs.ts";
import { HistoryReader } from "../../state/journal/history-reader.ts";
import { runStream } from "../../state/layout.ts";
import { RunStore } from "../../state/run-store.ts";
import { type RetryOutcome, withRetries } from "../history/aftermath.ts";
import type { OtherRuns } from "../history/other-runs.ts";
import { RunView } from "../history/run-view.ts";
import type { TransferView } from "../history/views.ts";
import { Bookmarks } from "./bookmarks.ts";
import { wasInterrupted } from "./resume-command.ts";
import { hasEnded, StoredRun } from "./stored-run.ts";

/** Where runs are. */
export interface Place {
  readonly master: Master;
  /** The user named no master, so a local run that is retried or resumed goes back to its own. */
  readonly isDefault?: boolean;
  /** Unset, `flintworkHome()`. */
  readonly home?: string;
}

export interface RunInfo extends Omit<RunSummary, "status"> {
  /** An `interrupted` run is a local one whose process died. Running it again under its id resumes it. */
  readonly status: RunStatus | "interrupted";
  /** The latest retry of a run that did not succeed. */
  readonly retriedAs?: RetryOutcome | undefined;
}

/** The runs that a master already has. */
export class Runs implements OtherRuns {
  private constructor(
    private readonly catalog: RunCatalog,
    readonly place: Place,
  ) {}

  static async using<T>(place: Place, use: (runs: Runs) => Promise<T>): Promise<T> {
    const catalog = await openCatalog(place.master, place.home);
    try {
      return await use(new Runs(catalog, place));
    } finally {
      await catalog.close();
    }
  }

  async summaries(): Promise<RunSummary[]> {
    const lists = await inParallel(await this.catalog.platforms(), (platform) => new RunStore(platform).list());
    return lists.flat().sort((a, b) => b.submittedAt - a.submittedAt);
  }

  /** Newest first. */
  async list(): Promise<RunInfo[]> {
    return withRetries(await inParallel(await this.summaries(), (summary) => this.infoOf(summary)));
  }

  idsSince(at: number): Promise<string[]> {
    return this.catalog.idsSince(at);
  }

  /** Nothing on a stack, where it would take a read for each run. */
  async allIds(): Promise<Set<string> | undefined> {
    return this.place.master.type === "aws" ? undefined : new Set(await this.idsSince(0));
  }

  /** Nothing for a run that is not recorded. */
  async lookUp(id: string): Promise<RunInfo | undefined> {
    const summary = await (await this.open(id))?.store.summary(id);
    return summary && this.infoOf(summary);
  }

  async info(run: StoredRun): Promise<RunInfo> {
    const summary = await run.store.summary(run.id);
    if (!summary) throw await this.unknown(run.id);
    return this.infoOf(summary);
  }

  /** A run that may not be recorded yet. There is none to be had where no process has begun it. */
  async open(id: string): Promise<StoredRun | undefined> {
    checkRunId(id);
    const platform = await this.catalog.platformOf(id);
    if (!platform) return undefined;
    const stalled = async (): Promise<unknown> =>
      (await this.isOrphaned(id)) && new FlintworkError(wasInterrupted(id, await new RunStore(platform).spec(id)));
    return new StoredRun(id, { platform, remote: this.place.master.type === "aws", stalled });
  }

  async find(id: string): Promise<StoredRun> {
    const run = await this.open(id);
    if (!run || !(await run.store.summary(id))) throw await this.unknown(id);
    return run;
  }

  async transfersOf(id: string): Promise<TransferView[]> {
    const platform = await this.catalog.platformOf(id);
    // Only the driver records them, so the scheduler's journal is not read.
    return new RunView(platform && (await new HistoryReader(platform, id, [runStream(id)]).read())).transfers;
  }

  get bookmarks(): Bookmarks {
    return new Bookmarks(this.catalog.shared);
  }

  isOrphaned(id: string): Promise<boolean> {
    return this.catalog.isOrphaned(id);
  }

  private async infoOf(summary: RunSummary): Promise<RunInfo> {
    if (hasEnded(summary) || !(await this.isOrphaned(summary.id))) return summary;
    // Its process may have gone because the run has just ended.
    const latest = await (await this.open(summary.id))?.store.summary(summary.id);
    return latest && hasEnded(latest) ? latest : { ...summary, status: "interrupted" };
  }

  private async unknown(id: string): Promise<UsageError> {
    const { master, home = flintworkHome() } = this.place;
    const where = master.type === "aws" ? `on aws://${master.stack}` : `in ${home}`;
    const latest = (await this.summaries()).find((run) => run.id.startsWith(id) || run.program === id);
    const hint = latest ? `Did you mean ${latest.id}?` : '"flintwork ls" lists the runs.';
    return new UsageError(`There is no run ${id} ${where}. ${hint}`);
  }
}
