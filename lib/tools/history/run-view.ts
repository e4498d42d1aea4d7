import type { PoolSpec } from "../../core/conf/settings.ts";
import { type ErrorInfo, withoutDetails } from "../../core/errors.ts";
import type { HistoryEvent, RemovalCause } from "../../core/protocol/facts.ts";
import type { RddInfo } from "../../core/protocol/graph.ts";
import type { ExecutorInfo } from "../../core/protocol/letters.ts";
import type { Interruption, LogLine, RunSpec, RunStatus } from "../../core/protocol/runs.ts";
import { addUsage, noUsage } from "../../core/protocol/usage.ts";
import type { Kept, KeptStage } from "../../core/protocol/work.ts";
import { StageView } from "./stage-view.ts";
import { TaskFold } from "./task-fold.ts";
import {
  type EventOf,
  type ExecutorView,
  type JobView,
  noTasks,
  type TaskView,
  type TransferView,
  type Wait,
  type Warning,
} from "./views.ts";

const LOSSES: readonly RemovalCause[] = ["timeout", "memory", "crash", "neverStarted", "restart"];

/** What a retry reused from the run that it retries. */
export interface RetryView {
  /** That run's id. */
  readonly of: string;
  /** Whether the code has changed since the work that could be kept was done. */
  readonly hasNewCode: boolean;
  /** Whether that run's scratch data had expired. */
  readonly hasExpired: boolean;
  readonly kept: Kept[];
}

/**
 * A run as its history tells it, one event at a time.
 * The driver's events set the state of jobs and stages and the scheduler's that of tasks and executors,
 * so it does not matter how the two journals interleave.
 */
export class RunView {
  spec?: RunSpec;
  status: RunStatus = "waiting";
  startedAt?: number;
  endedAt?: number;
  error?: ErrorInfo;
  retry?: RetryView;
  /** When the scratch data of a run that did not succeed is removed. */
  keptUntil?: number;
  /** The time of the newest event. */
  updatedAt = 0;
  /** The number of events so far. */
  revision = 0;
  readonly jobs = new Map<number, JobView>();
  readonly stages = new Map<number, StageView>();
  readonly rdds = new Map<number, RddInfo>();
  readonly tasks = new Map<number, TaskView>();
  readonly counts = noTasks();
  readonly executors = new Map<string, ExecutorView>();
  readonly pools = new Map<string, PoolSpec>();
  readonly warnings: Warning[] = [];
  readonly transfers: TransferView[] = [];
  /** By step. Those that are left when the run has ended were never over. */
  readonly waits = new Map<number, Wait>();
  /** The folders that it has begun to replace whole. */
  readonly overwriting = new Set<string>();
  /** What the program's body printed. */
  readonly logs: LogLine[] = [];
  readonly usage = noUsage();
  readonly interruptions: Interruption[] = [];
  readonly #reusedShuffles = new Set<number>();
  readonly #taskFold = new TaskFold(this, (id) => this.#stage(id));

  constructor(events: Iterable<HistoryEvent> = []) {
    this.applyAll(events);
  }

  applyAll(events: Iterable<HistoryEvent>): void {
    for (const event of events) this.apply(event);
  }

  apply(event: HistoryEvent): void {
    this.revision++;
    this.updatedAt = Math.max(this.updatedAt, event.at);
    this.#taskFold.apply(event);
    switch (event.type) {
      case "RunSubmitted":
        this.spec = event.spec;
        for (const pool of event.spec.pools ?? []) this.pools.set(pool.name, pool);
        break;
      case "RunRestarted":
        this.spec = event.spec;
        this.waits.clear();
        break;
      case "StepDelayed":
        if (event.waitsFor) this.waits.set(event.stepId, event.waitsFor);
        break;
      case "BackgroundStepRequested":
        this.waits.set(event.stepId, { type: "once", name: event.name, callSite: event.callSite });
        break;
      case "StepEnded":
        this.waits.delete(event.stepId);
        break;
      case "TurnEnded":
        if (event.settled?.type === "step") this.waits.delete(event.settled.id);
        break;
      case "OverwriteBegan":
        this.overwriting.add(event.folder);
        break;
      case "RunStarted":
        this.status = "running";
        this.startedAt = event.at;
        break;
      case "RunResumed":
        this.interruptions.push(event.interruption);
        break;
      case "RetryBegan":
        this.retry = { of: event.of, hasNewCode: event.hasNewCode, hasExpired: event.hasExpired, kept: [] };
        break;
      case "WorkKept":
        this.retry?.kept.push(event.kept);
        for (const kept of event.stages ?? []) this.#stageKept(kept);
        break;
      case "RunEnded":
        this.#runEnded(event);
        break;
      case "ProgramLogged":
        for (const line of event.lines) this.logs.push(line);
        break;
      case "UsageRecorded":
        addUsage(this.usage, event.usage);
        break;
      case "Warned":
        this.warnings.push({ at: event.at, topic: event.topic, message: event.message });
        break;
      case "Transferred":
        this.transfers.push({ ...event.transfer, ...(event.isKept && { isReused: true }) });
        break;
      case "PoolCreated":
        this.pools.set(event.pool.name, event.pool);
        break;
      case "JobStarted":
        this.#jobStarted(event);
        break;
      case "JobEnded":
        this.#jobEnded(event);
        break;
      case "StageSubmitted":
        this.#stageSubmitted(event);
        break;
      case "StageCompleted":
        this.#stageCompleted(event);
        break;
      case "ExecutorAdded":
      case "ExecutorBound":
        if (event.runId !== undefined) this.#executorJoined(event.executorId, event.info, event.at);
        break;
      case "ExecutorDraining":
        this.#updateExecutor(event.executorId, { status: "draining" });
        break;
      case "ExecutorUnbound":
        this.#updateExecutor(event.executorId, { status: "released", removedAt: event.at });
        break;
      case "ExecutorRemoved": {
        const status = LOSSES.includes(event.cause) ? "lost" : "removed";
        this.#updateExecutor(event.executorId, { status, removedAt: event.at, cause: event.cause });
        break;
      }
      case "HeartbeatsSeen":
        for (const { executorId, rssMb } of event.heartbeats) {
          this.#updateExecutor(executorId, { lastHeartbeatAt: event.at, rssMb });
        }
        break;
    }
  }

  #runEnded({ ending, keptUntil, at }: EventOf<"RunEnded">): void {
    this.keptUntil = keptUntil;
    this.status = ending.status;
    this.endedAt = at;
    if (ending.status !== "succeeded") this.error = withoutDetails(ending.error);
    for (const job of this.jobs.values()) {
      if (job.status === "running") this.#jobEnded({ type: "JobEnded", jobId: job.id, cancelled: true, at });
    }
  }

  #jobStarted({ job, rdds, stages, at }: EventOf<"JobStarted">): void {
    const { id, name, callSite, properties, stageIds } = job;
    const purpose = job.measured && "Runs part of the query, to plan the rest from its size";
    this.jobs.set(id, { id, name, callSite, properties, stageIds, purpose, startedAt: at, status: "running" });
    for (const rdd of rdds) this.rdds.set(rdd.id, rdd);
    for (const info of stages) this.#stage(info.id).describe(info);
  }

  /** Once a shuffle's output has expired, each kept job that needed it names it again. */
  #stageKept({ stageId, ...reused }: KeptStage): void {
    const stage = this.#stage(stageId);
    if (stage.shuffleId !== undefined && this.#reusedShuffles.has(stage.shuffleId)) return;
    if (stage.shuffleId !== undefined && reused.tasks >= stage.numTasks) this.#reusedShuffles.add(stage.shuffleId);
    stage.reuse(reused);
  }

  #jobEnded({ jobId, error, cancelled, kept, at }: EventOf<"JobEnded">): void {
    const job = this.jobs.get(jobId);
    if (!job) return;
    job.status = cancelled ? "cancelled" : error ? "failed" : "succeeded";
    job.endedAt = at;
    job.error = error && withoutDetails(error);
    job.isReused = kept;
    for (const stage of job.stageIds.map((id) => this.#stage(id))) {
      // Older histories do not list a kept job's stages.
      if (kept && stage.status === "pending" && stage.shuffleId === undefined) stage.reuse({ tasks: stage.numTasks });
      const unfinished = stage.status === "pending" || stage.status === "running";
      if (unfinished && !this.#isNeeded(stage)) {
        stage.status = job.status !== "succeeded" ? "cancelled" : stage.status === "pending" ? "skipped" : "succeeded";
        const last = stage.attempts.at(-1);
        if (last && last.completedAt === undefined) {
          last.completedAt = at;
          if (stage.status === "cancelled") last.failure = `Cancelled when job ${jobId} ended`;
        }
      } else if (cancelled && stage.status === "failed") {
        stage.status = "cancelled";
      } else if (job.status === "succeeded" && stage.status === "failed" && !this.#isNeeded(stage)) {
        // Its last attempt failed, but tasks that were still running finished the work.
        stage.status = "succeeded";
      }
    }
  }

  #isNeeded(stage: StageView): boolean {
    for (const job of this.jobs.values()) if (job.status === "running" && job.stageIds.includes(stage.id)) return true;
    return false;
  }

  #stageSubmitted({ stageId, attempt, jobId, numTasks, at }: EventOf<"StageSubmitted">): void {
    const stage = this.#stage(stageId);
    stage.status = "running";
    stage.attempts.push({ attempt, jobId, numTasks, submittedAt: at });
    // A stage runs only once its input is there, so an ancestor that has not run by now is not needed.
    const ancestors = [...stage.parentIds];
    for (const id of ancestors) {
      const ancestor = this.#stage(id);
      if (ancestor.status !== "pending") continue;
      ancestor.status = "skipped";
      ancestors.push(...ancestor.parentIds);
    }
  }

  #stageCompleted({ stageId, attempt, failure, at }: EventOf<"StageCompleted">): void {
    const stage = this.#stage(stageId);
    const completed = stage.attempts.findLast((each) => each.attempt === attempt);
    if (!completed) return;
    completed.completedAt = at;
    completed.failure = failure;
    if (completed === stage.attempts.at(-1) && stage.status === "running") {
      stage.status = failure === undefined ? "succeeded" : "failed";
    }
  }

  #executorJoined(id: string, info: ExecutorInfo, at: number): void {
    const { addedAt = at, counts = noTasks(), taskMs = 0 } = this.executors.get(id) ?? {};
    this.executors.set(id, { id, info, addedAt, counts, taskMs, status: "active", lastHeartbeatAt: at });
  }

  #updateExecutor(id: string, change: Partial<ExecutorView>): void {
    const executor = this.executors.get(id);
    if (executor) Object.assign(executor, change);
  }

  #stage(id: number): StageView {
    const stage = this.stages.get(id) ?? new StageView(id);
    this.stages.set(id, stage);
    return stage;
  }
}
