import type { HistoryEvent } from "../../core/protocol/facts.ts";
import type { Heartbeat } from "../../core/protocol/letters.ts";
import type { TaskSet } from "../../core/protocol/tasks.ts";
import { ExecutorQueue } from "./executor-queue.ts";
import type { RunView } from "./run-view.ts";
import type { StageView } from "./stage-view.ts";
import { durationOf, type EventOf, type ShownTaskStatus, type TaskView } from "./views.ts";

/** Folds the scheduler's events about tasks into a run's view, and into the counts of its stages and executors. */
export class TaskFold {
  readonly #taskSets = new Map<string, TaskSet>();
  /** By executor. */
  readonly #queues = new Map<string, ExecutorQueue>();
  /** By task, why the scheduler asked for it to be killed. Its executor knows only that it was asked. */
  readonly #killedFor = new Map<number, string>();
  #lastFailure?: TaskView;

  constructor(
    private readonly run: Pick<RunView, "spec" | "revision" | "tasks" | "counts" | "executors">,
    private readonly stage: (id: number) => StageView,
  ) {}

  apply(event: HistoryEvent): void {
    switch (event.type) {
      case "TaskSetAdded":
        this.#taskSets.set(event.taskSet.id, event.taskSet);
        this.stage(event.taskSet.stageId).expect(event.taskSet.partitions);
        this.stage(event.taskSet.stageId).pool = event.taskSet.pool;
        break;
      case "TaskSetEnded":
        // A set that a task's failure aborts ends directly after that task.
        if (event.ending.type === "Aborted" && event.ending.error.cause) this.#blameLastFailure(event.taskSetId);
        break;
      case "TaskLaunched":
        this.#taskLaunched(event);
        break;
      case "TaskStarted":
        this.#taskStarted(event);
        break;
      case "TaskStopRequested":
        if (event.stop === "kill") this.#killedFor.set(event.taskId, event.why);
        break;
      case "TaskEnded":
        this.#taskEnded(event);
        break;
      case "HeartbeatsSeen":
        for (const heartbeat of event.heartbeats) this.#heartbeatSeen(heartbeat);
        break;
    }
  }

  #taskLaunched(event: EventOf<"TaskLaunched">): void {
    const taskSet = this.#taskSets.get(event.taskSetId);
    if (!taskSet) return;
    const stage = this.stage(taskSet.stageId);
    const task: TaskView = {
      id: event.taskId,
      stageId: stage.id,
      stageAttempt: taskSet.attempt,
      index: event.index,
      partition: event.partition,
      attempt: event.attempt,
      executorId: event.executorId,
      locality: event.locality,
      speculative: event.speculative,
      retry: !event.speculative && stage.hasTried(event.partition),
      isCold: false,
      assignedAt: event.at,
      status: "queued",
      revision: this.run.revision,
    };
    this.run.tasks.set(task.id, task);
    stage.tasks.push(task);
    this.#queueOf(task).add(task);
    this.#count(task, 1);
  }

  #taskStarted({ taskId, startedAt }: EventOf<"TaskStarted">): void {
    const task = this.run.tasks.get(taskId);
    if (task?.status !== "queued") return;
    task.startedAt = startedAt;
    this.#move(task, "running");
  }

  #taskEnded(event: EventOf<"TaskEnded">): void {
    const task = this.run.tasks.get(event.taskId);
    if (!task || task.reason) return;
    const { reason, ran } = event;
    const isLost = reason.type === "ExecutorLostFailure";
    task.endedAt = ran?.finishedAt ?? event.at;
    task.reason =
      reason.type === "TaskKilled" ? { ...reason, why: this.#killedFor.get(task.id) ?? reason.why } : reason;
    const hadCoreAt = this.#queueOf(task).remove(task, isLost ? undefined : task.endedAt);
    task.startedAt = ran?.startedAt ?? task.startedAt ?? (isLost ? hadCoreAt : undefined);
    task.metrics = event.metrics;
    task.rowsSoFar = event.rowsSoFar ?? task.rowsSoFar;
    if (event.counted) this.#lastFailure = task;
    this.#move(task, statusAfter(event, task));
    this.stage(task.stageId).taskEnded(task);
    const executor = this.run.executors.get(task.executorId);
    if (executor) executor.taskMs += durationOf(task) ?? 0;
  }

  #blameLastFailure(taskSetId: string): void {
    const task = this.#lastFailure;
    if (task && task.stageId === this.#taskSets.get(taskSetId)?.stageId) this.stage(task.stageId).fatalTask = task;
  }

  #heartbeatSeen({ executorId, running }: Heartbeat): void {
    for (const { taskId, recordsRead } of running) {
      const task = this.run.tasks.get(taskId);
      if (task?.executorId !== executorId || task.reason) continue;
      task.rowsSoFar = recordsRead;
      task.revision = this.run.revision;
    }
  }

  #queueOf({ executorId }: { readonly executorId: string }): ExecutorQueue {
    const cores = this.run.executors.get(executorId)?.info.cores ?? 1;
    const queue =
      this.#queues.get(executorId) ?? new ExecutorQueue(Math.floor(cores / (this.run.spec?.conf["task.cpus"] ?? 1)));
    this.#queues.set(executorId, queue);
    return queue;
  }

  #move(task: TaskView, status: ShownTaskStatus): void {
    this.#count(task, -1);
    task.status = status;
    task.revision = this.run.revision;
    this.#count(task, 1);
  }

  #count(task: TaskView, sign: 1 | -1): void {
    this.run.counts[task.status] += sign;
    this.stage(task.stageId).counts[task.status] += sign;
    const executor = this.run.executors.get(task.executorId);
    if (executor) executor.counts[task.status] += sign;
  }
}

function statusAfter({ reason, counted }: EventOf<"TaskEnded">, task: TaskView): ShownTaskStatus {
  if (reason.type === "Success") return "succeeded";
  if (reason.type === "TaskKilled") return task.startedAt === undefined ? "returned" : "killed";
  // A task that was only waiting for a core of an executor that was lost has not been tried.
  const waiting = reason.type === "ExecutorLostFailure" && !counted && task.startedAt === undefined;
  return reason.type === "TaskReturned" || waiting ? "returned" : "failed";
}
