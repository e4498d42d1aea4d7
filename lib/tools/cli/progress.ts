import type { HistoryEvent } from "../../core/protocol/facts.ts";
import type { LogLine } from "../../core/protocol/runs.ts";
import { reportOnStage, type StageReport } from "../client/run-report.ts";
import { describeReason, REMOVALS } from "../history/describe-reason.ts";
import type { RunView } from "../history/run-view.ts";
import { textOf } from "../history/sentence.ts";
import { skippedBy } from "../history/stage-stats.ts";
import type { StageView } from "../history/stage-view.ts";
import { describeQueue, describeWait } from "../history/waits.ts";
import { logLine } from "./lines.ts";
import { plainLine } from "./plain-text.ts";
import type { Screen } from "./screen.ts";

/** A stage whose tasks keep failing is worth a few warnings, and its bar counts the rest. */
const MAX_FAILURES_SHOWN = 3;
/** Thousands of stages may be submitted at once. The rest are shown as these end. */
const MAX_RUNNING_SHOWN = 20;
/** A wait that ends sooner is not worth a line. */
const NOTICEABLE_WAIT_MS = 5000;

/** Tells a run's story as it happens: its stages, its warnings and its logs. */
export class Progress {
  readonly #running = new Set<StageView>();
  readonly #failuresShown = new Map<number, number>();
  #wait?: { readonly line: string; dueAt: number };
  #logs: readonly LogLine[] = [];

  constructor(
    private readonly view: RunView,
    private readonly screen: Screen,
    private readonly isResumed = false,
  ) {}

  /** Held until the events that were read with them, so that both are shown in order. */
  readonly onLogs = (lines: readonly LogLine[]): void => {
    this.#logs = lines;
  };

  readonly onEvents = (events: readonly HistoryEvent[]): void => {
    const story = this.#logs.map((line) => ({ at: line.at, text: logLine(line) }));
    this.#logs = [];
    for (const event of events) {
      const stage = event.type === "StageSubmitted" && this.view.stages.get(event.stageId);
      if (stage) this.#running.add(stage);
      for (const { stageId } of (event.type === "WorkKept" && event.stages) || []) {
        const kept = this.view.stages.get(stageId);
        // One that still has tasks to run is summed up when it ends.
        if (kept?.status !== "reused") continue;
        for (const skipped of skippedBy(kept)) story.push({ at: event.at, text: `Warning: ${skipped}` });
      }
      const warning = this.#warningFor(event);
      if (warning) story.push({ at: event.at, text: `Warning: ${plainLine(warning)}` });
    }
    for (const stage of events.flatMap((event) => this.#mayHaveEnded(event))) {
      if (stage.status === "running" || !this.#running.delete(stage)) continue;
      const at = stage.attempts.at(-1)?.completedAt ?? this.view.updatedAt;
      const text = this.screen.lineFor(reportOnStage(this.view, stage, at));
      if (text !== undefined) story.push({ at, text });
      for (const skipped of skippedBy(stage)) story.push({ at, text: `Warning: ${skipped}` });
    }
    const lines = story.sort((a, b) => a.at - b.at).map(({ text }) => text);
    this.#show([...lines, ...this.#longWait()]);
  };

  say(line: string): void {
    this.#show([line]);
  }

  /** Gives the oldest wait once it has lasted. A wait for another run is many short steps, so it is timed here. */
  #longWait(): string[] {
    const { view } = this;
    const [oldest] = view.waits.values();
    const wait = view.spec && view.status === "waiting" ? describeQueue(view) : oldest && describeWait(oldest);
    if (!wait || view.endedAt !== undefined) return [];
    const line = plainLine(textOf(wait));
    if (this.#wait?.line !== line) this.#wait = { line, dueAt: Date.now() + NOTICEABLE_WAIT_MS };
    if (Date.now() < this.#wait.dueAt) return [];
    this.#wait.dueAt = Infinity;
    return [line];
  }

  #mayHaveEnded(event: HistoryEvent): StageView[] {
    if (event.type === "RunEnded") return [...this.#running];
    const ofJob = event.type === "JobEnded" ? this.view.jobs.get(event.jobId)?.stageIds : undefined;
    return (event.type === "StageCompleted" ? [event.stageId] : (ofJob ?? [])).flatMap(
      (id) => this.view.stages.get(id) ?? [],
    );
  }

  #show(lines: readonly string[]): void {
    // Until the interruption is recorded, a stage's time would include it.
    const isHidden = this.isResumed && !this.view.interruptions.some(({ to }) => to > performance.timeOrigin);
    const reports: StageReport[] = [];
    for (const stage of isHidden ? [] : this.#running) {
      if (reports.push(reportOnStage(this.view, stage, Date.now())) === MAX_RUNNING_SHOWN) break;
    }
    this.screen.show(lines, reports, isHidden ? 0 : this.#running.size);
  }

  #warningFor(event: HistoryEvent): string | undefined {
    if (event.type === "Warned") return event.message;
    if (event.type === "ExecutorRemoved" && this.view.executors.get(event.executorId)?.status === "lost") {
      return `Executor ${event.executorId} ${REMOVALS[event.cause]}`;
    }
    // Where no retry is allowed, the run's own error says the same.
    if (event.type !== "TaskEnded" || this.view.spec?.conf["task.maxFailures"] === 1) return undefined;
    const task = this.view.tasks.get(event.taskId);
    if (task?.status !== "failed") return undefined;
    const shown = this.#failuresShown.get(task.stageId) ?? 0;
    if (shown >= MAX_FAILURES_SHOWN) return undefined;
    this.#failuresShown.set(task.stageId, shown + 1);
    const [why] = describeReason(event.reason).split("\n", 1);
    return `Attempt ${task.attempt} at partition ${task.partition} of stage ${task.stageId} failed: ${why}`;
  }
}
