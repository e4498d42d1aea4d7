import { type ErrorInfo, FlintworkError, reviveError } from "../../core/errors.ts";
import type { Platform } from "../../core/ports.ts";
import type { HistoryEvent } from "../../core/protocol/facts.ts";
import type { LogLine, RunSummary } from "../../core/protocol/runs.ts";
import { decodeValue } from "../../data/codec/values.ts";
import { HistoryReader } from "../../state/journal/history-reader.ts";
import { RunStore } from "../../state/run-store.ts";
import { RunView } from "../history/run-view.ts";

/** A run failed or was cancelled. If it failed, `cause` is the error that ended it. */
export class RunFailedError extends FlintworkError {
  override name = "RunFailedError";

  constructor(
    readonly runId: string,
    readonly status: "failed" | "cancelled",
    error: ErrorInfo,
  ) {
    const fate = status === "failed" ? `failed: ${error.message}` : "was cancelled.";
    super(`Run ${runId} ${fate}`, status === "failed" ? { cause: reviveError(error) } : undefined);
  }
}

/** How a run is reached. */
export interface RunAccess {
  readonly platform: Platform;
  readonly remote: boolean;
  /** Why nothing is working on the run, if that is so. */
  stalled(): Promise<unknown>;
}

export interface Watcher {
  /** Called after every reading of the history, whether or not it brought news. */
  onEvents?(events: readonly HistoryEvent[]): void;
  onLogs?(lines: readonly LogLine[]): void;
  /** Cancels the run, which is then followed to its end. */
  readonly cancelOn?: AbortSignal;
}

/** Reading a stack costs requests. */
const LOCAL_PACE = { history: 100, taskLogs: 500 };
const REMOTE_PACE = { history: 500, taskLogs: 3000 };

const RECORD_MS = 30_000;

/** How long after a run's end to wait for the scheduler's last figures. */
const SETTLE_MS = 5000;

/** One run, read from its records. It is the same on every master, and for live and finished runs. */
export class StoredRun {
  readonly view = new RunView();
  readonly store: RunStore;
  readonly #history: HistoryReader;
  readonly #seenLogs = new Set<string>();
  #bodyLinesRead = 0;
  #inScheduler = false;
  #endSeenAt?: number;

  constructor(
    readonly id: string,
    readonly access: RunAccess,
  ) {
    this.store = new RunStore(access.platform);
    this.#history = new HistoryReader(access.platform, id);
  }

  get ended(): boolean {
    return this.view.endedAt !== undefined;
  }

  /** Waits for the driver to record a run that was just submitted. False if it is still in the queue. */
  async recorded(warn: (message: string) => void): Promise<boolean> {
    for (const since = Date.now(); Date.now() - since < RECORD_MS; ) {
      const stalled = await this.access.stalled();
      if (await this.store.summary(this.id)) return true;
      if (stalled) throw stalled;
      await this.access.platform.clock.sleep(this.access.remote ? 200 : 5);
    }
    warn(`Run ${this.id} is submitted, but no driver has taken it from the queue yet.`);
    return false;
  }

  /** Brings `view` up to date, and gives the events that did so. */
  async refresh(): Promise<HistoryEvent[]> {
    const events = await this.#history.read();
    for (const event of events) {
      this.view.apply(event);
      if (event.type === "RunQueued" || event.type === "RunRemoved") this.#inScheduler = event.type === "RunQueued";
    }
    return events;
  }

  /** What the body and the tasks have printed since the last call, oldest first. */
  async newLogs(withTasks = true): Promise<LogLine[]> {
    const ofBody = this.view.logs.slice(this.#bodyLinesRead);
    this.#bodyLinesRead = this.view.logs.length;
    const ofTasks = withTasks ? await this.store.taskLogs(this.id, this.#seenLogs) : [];
    return [...ofBody, ...ofTasks].sort((a, b) => a.at - b.at);
  }

  /** Resolves when the run has ended and its records are complete. */
  async follow({ onEvents, onLogs, cancelOn }: Watcher = {}): Promise<void> {
    const { platform, remote } = this.access;
    const pace = remote ? REMOTE_PACE : LOCAL_PACE;
    const over = new AbortController();
    // `changed` would not wake for the scheduler's last records.
    const settling = (): boolean => this.ended && !remote;
    let cancelling: Promise<void> | undefined;
    const cancelIfAsked = async (): Promise<void> => {
      // A cancellation that overtook the submission would find no run.
      if (cancelOn?.aborted && this.view.spec && !this.ended)
        cancelling ??= this.store.cancel(this.id, { type: "run" });
      await cancelling;
    };
    // At once, so that no further step starts. The loop meets its failure, if it fails.
    cancelOn?.addEventListener("abort", () => cancelIfAsked().catch(() => {}), { signal: over.signal });
    let logsReadAt = Date.now();
    try {
      for (;;) {
        // Both come before the reading, so that whatever happens during it is noticed.
        const changed = settling() ? undefined : this.#history.changed(pace.history, over.signal);
        const stalled = await this.access.stalled();
        const events = await this.refresh();

        const logsDue = this.ended || Date.now() - logsReadAt >= pace.taskLogs;
        if (logsDue) logsReadAt = Date.now();
        onLogs?.(await this.newLogs(logsDue));
        onEvents?.(events);

        if (await this.#isComplete(Boolean(stalled))) return;
        if (stalled) throw stalled;
        await cancelIfAsked();
        await (settling() ? platform.clock.sleep(2) : changed);
      }
    } finally {
      over.abort();
    }
  }

  async #isComplete(stalled: boolean): Promise<boolean> {
    if (!this.ended || !hasEnded(await this.store.summary(this.id))) return false;
    this.#endSeenAt ??= Date.now();
    return !this.#inScheduler || stalled || Date.now() - this.#endSeenAt > SETTLE_MS;
  }

  /** The program's return value, once the run has ended. Rejects with `RunFailedError` if it has none. */
  async result(): Promise<unknown> {
    const { status, error } = this.view;
    if (error) throw new RunFailedError(this.id, status === "cancelled" ? status : "failed", error);
    return decodeValue(await this.store.result(this.id));
  }
}

export function hasEnded(summary: RunSummary | undefined): boolean {
  return summary?.endedAt !== undefined;
}
