import { randomUUID } from "node:crypto";
import { stripVTControlCharacters as withoutColours } from "node:util";
import { shownArgs } from "../../core/credentials.ts";
import type { LogLine } from "../../core/protocol/runs.ts";
import { resumeCommand } from "../client/resume-command.ts";
import { adviceFor } from "../history/advice.ts";
import { aftermathOf } from "../history/aftermath.ts";
import { costOf, type Prices } from "../history/cost.ts";
import { describeKept, describeTransfer, isCommit } from "../history/describe-work.ts";
import { fatalTaskOf } from "../history/failures.ts";
import type { OtherRuns } from "../history/other-runs.ts";
import { type Interruptible, shownAs, timeBetween } from "../history/run-clock.ts";
import { RunView } from "../history/run-view.ts";
import { warningsOf, writersOf } from "../history/stage-stats.ts";
import { durationOf, type TransferView, tagOf } from "../history/views.ts";
import { waitsOf } from "../history/waits.ts";
import { type ListedRun, LOG_PAGE_LINES, type LogPage, type RunOutcome, type RunUpdate, type TaskRow } from "./api.ts";
import { plainError, stageRow, taskRow } from "./rows.ts";
import type { UiSource } from "./source.ts";

const BY_NUMBER = new Intl.Collator("en", { numeric: true });

/** What the page says about the master. */
export interface ReportContext {
  readonly master: string;
  readonly folder?: string;
  readonly prices: Prices;
  readonly estimate: boolean;
}

/** A run that a page has open. Its view is kept between requests, so each reads only what is new. */
export class WatchedRun {
  readonly view = new RunView();
  /** Revisions depend on the order of reading, so a cursor holds only for the view that made it. */
  readonly #epoch = randomUUID();
  readonly #history: ReturnType<UiSource["history"]>;
  readonly #taskLines: LogLine[] = [];
  readonly #seenLogs = new Set<string>();
  /** By id, those of other runs that have ended. The page asks again every few seconds. */
  readonly #endedTransfers = new Map<string, readonly TransferView[]>();
  readonly #others: OtherRuns;
  #reading: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly source: UiSource,
    public summary: ListedRun,
  ) {
    this.#history = source.history(summary.id);
    this.#others = {
      summaries: () => source.list(false),
      lookUp: (id) => source.summary(id),
      transfersOf: (id) => this.#transfersOf(id),
      bookmarks: source.bookmarks,
    };
  }

  get #isInterrupted(): boolean {
    return this.summary.status === "interrupted" && this.view.endedAt === undefined;
  }

  /** When it ended or was interrupted, or else `now`. */
  until(now: number): number {
    return this.view.endedAt ?? (this.#isInterrupted ? this.view.updatedAt : now);
  }

  refresh(): Promise<void> {
    return this.#inTurn(async () => this.view.applyAll(await this.#history.read()));
  }

  async report(since: string, { master, prices, estimate }: ReportContext): Promise<RunUpdate> {
    const { view } = this;
    const waits = await waitsOf(this.#others, view, this.#isInterrupted);
    const now = Date.now();
    const [interrupted, until] = [this.#isInterrupted, this.until(now)];
    const halted = <T extends { status: string }>(part: T): Interruptible<T> => shownAs(part, interrupted);
    const timeSince = (start: number, end = until): number => timeBetween(start, end, view.interruptions);
    // An interruption changes tasks with no event.
    const epoch = `${this.#epoch}/${interrupted}:`;
    const known = since.startsWith(epoch) ? Number(since.slice(epoch.length)) : 0;
    const tasks: TaskRow[] = [];
    const runningMs = new Map<string, number>();
    for (const task of view.tasks.values()) {
      if (task.revision > known) tasks.push(halted(taskRow(task)));
      if (task.status === "running")
        runningMs.set(task.executorId, (runningMs.get(task.executorId) ?? 0) + (durationOf(task, until) ?? 0));
    }
    const [fatalTask, writers] = [fatalTaskOf(view), writersOf(view)];
    return {
      id: this.summary.id,
      program: this.summary.program,
      submittedAt: this.summary.submittedAt,
      status: interrupted ? "interrupted" : view.status,
      startedAt: view.startedAt,
      endedAt: view.endedAt,
      error: view.error && plainError(view.error),
      master,
      ranOn: view.spec?.master,
      now,
      until,
      durationMs: timeSince(this.summary.submittedAt),
      interruptions: view.interruptions,
      resumeCommand: interrupted && view.spec ? resumeCommand(view.spec) : undefined,
      fatalTask: fatalTask && taskRow(fatalTask),
      args: shownArgs(view.spec?.args ?? {}),
      retry: view.retry && { of: view.retry.of, kept: describeKept(view.retry) },
      waits,
      transfers: view.transfers.length,
      counts: view.counts,
      jobs: [...view.jobs.values()].map((job) => ({
        ...halted(job),
        error: job.error && plainError(job.error),
        durationMs: timeSince(job.startedAt, job.endedAt),
      })),
      stages: [...view.stages.values()]
        .sort((a, b) => a.id - b.id)
        .map((stage) =>
          halted({
            ...stageRow(view, stage, until),
            doneBy: stage.status === "skipped" ? writers.get(stage.shuffleId)?.id : undefined,
          }),
        ),
      executors: [...view.executors.values()]
        .sort((a, b) => BY_NUMBER.compare(a.id, b.id))
        .map((each) => halted({ ...each, taskMs: each.taskMs + (runningMs.get(each.id) ?? 0) })),
      mode: view.spec?.conf["scheduler.mode"],
      pools: [...view.pools.values()],
      warnings: warningsOf(view).map(withoutColours),
      advice: adviceFor(view, until, interrupted).map((advice) => ({
        ...advice,
        finding: withoutColours(advice.finding),
      })),
      cost: costOf(view.usage, prices),
      estimate,
      cursor: epoch + view.revision,
      tasks,
      whole: known === 0,
    };
  }

  async outcome(): Promise<RunOutcome> {
    const { view } = this;
    const { transfers, ...aftermath } = await aftermathOf(this.#others, view, this.#isInterrupted);
    // The result is stored before the summary says so, which is after the history does.
    const hasResult = this.summary.status === "succeeded" && view.status === "succeeded";
    // The run that takes a batch over removes its rows first, so once the batch names that run, the saves do too.
    const isTaken = transfers.some(({ type, undoneBy }) => type === "batch" && undoneBy);
    const holdsBatch = transfers.some(({ type }) => type === (view.error ? "batch" : "open batch")) && !isTaken;
    const isOver = hasResult || aftermath.noRetry !== undefined;
    return {
      ...aftermath,
      result: hasResult ? await this.source.result(this.summary.id) : undefined,
      files: transfers.filter((each) => !isCommit(each)).map(describeTransfer),
      commits: transfers.filter(isCommit).map(describeTransfer),
      isFinal: aftermath.retriedAs?.status === "succeeded" || (isOver && !holdsBatch),
    };
  }

  /** `from` is `driver`, `stage-N`, `task-N`, or empty for every line. Without a `start` it gives the newest that match. */
  async logs(from: string, text: string, start?: number, count = LOG_PAGE_LINES): Promise<LogPage> {
    await this.#inTurn(async () => {
      for (const line of await this.source.taskLogs(this.summary.id, this.#seenLogs)) this.#taskLines.push(line);
    });
    const origins = ({ task }: LogLine): string[] =>
      task ? [`stage-${task.stageId}`, `task-${task.taskId}`] : ["driver"];
    const wanted = text.toLowerCase();
    const lines = [...this.view.logs, ...this.#taskLines]
      .filter((line) => from === "" || origins(line).includes(from))
      .map((line) => ({ ...line, text: withoutColours(line.text) }))
      .filter((line) =>
        [`${tagOf(line)} `, `[${tagOf(line)}] `].some((tag) => (tag + line.text).toLowerCase().includes(wanted)),
      )
      .sort((a, b) => a.at - b.at);
    const before = start ?? Math.max(0, lines.length - LOG_PAGE_LINES);
    return { lines: lines.slice(before, before + Math.min(count, LOG_PAGE_LINES)), before, matching: lines.length };
  }

  async #transfersOf(runId: string): Promise<readonly TransferView[]> {
    const known = this.#endedTransfers.get(runId);
    if (known) return known;
    const { transfers, endedAt } = new RunView(await this.source.history(runId).read());
    if (endedAt !== undefined) this.#endedTransfers.set(runId, transfers);
    return transfers;
  }

  /** Two requests that read at once would both be given the same news. */
  #inTurn(read: () => Promise<void>): Promise<void> {
    const turn = this.#reading.then(read, read);
    this.#reading = turn;
    return turn;
  }
}
