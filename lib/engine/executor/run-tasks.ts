import { join } from "node:path";
import type { Conf } from "../../core/conf/settings.ts";
import { MIB } from "../../core/machine.ts";
import type { Platform } from "../../core/ports.ts";
import type { AssignedTask, Assignment, Heartbeat, TaskEnd } from "../../core/protocol/letters.ts";
import { NewerFormatError } from "../../core/protocol/messages.ts";
import type { TaskEndReason } from "../../core/protocol/tasks.ts";
import { RunStore } from "../../state/run-store.ts";
import type { SandboxFactory } from "../replay/sandbox.ts";
import { WrongPlatformError } from "../replay/shipped-files.ts";
import { BlockManager } from "./block-manager.ts";
import { type ExecutorEnvironment, type Resources, resourcesFor } from "./environment.ts";
import type { Reporter } from "./reporter.ts";
import { TaskLogs } from "./task-logs.ts";
import { removeQuietly, TaskSlot } from "./task-slot.ts";

export const OUTDATED: TaskEndReason = {
  type: "TaskKilled",
  why: "Flintwork was upgraded while its executor was running",
};

export const OLDER = "The worker is older than its stack.";

export interface ExecutorParts {
  readonly id: string;
  readonly platform: Platform;
  readonly createSandbox: SandboxFactory;
  readonly environment: ExecutorEnvironment;
  readonly reporter: Reporter;
  /** Called when a slot is left with nothing to run. */
  onIdleSlot(): void;
  /** Called when a task has met a record from a later release, or packages built for another machine. */
  onOutdated(message: string): void;
}

/** An executor's work for the run that it serves: its queue, its slots and its cache. */
export class RunTasks {
  readonly logs: TaskLogs;
  private readonly folder: string;
  private readonly resources: Resources;
  private readonly blocks: BlockManager;
  private readonly slots: TaskSlot[];
  private readonly busy = new Map<TaskSlot, Promise<void>>();
  private queue: AssignedTask[] = [];
  /** The queue's length at which to ask for more, in time for them to come before it is empty. */
  private refillAt = 0;
  private lastTaskId = -1;
  private unpersistedCount = 0;
  private clusterSlots = 1;
  private draining = false;
  private closed = false;

  constructor(
    readonly runId: string,
    readonly conf: Conf,
    private readonly parts: ExecutorParts,
  ) {
    const { platform, environment, createSandbox } = parts;
    const { blobs, files, clock } = platform;
    this.folder = join(environment.scratchDir, clock.uniqueId());
    this.resources = resourcesFor(conf, environment);
    this.blocks = new BlockManager(this.resources.cacheBytes, this.folder);
    this.logs = new TaskLogs(platform, runId);
    const run = new RunStore(platform).reader(runId);
    const host = { blobs, files, run, blocks: this.blocks, log: this.logs.add.bind(this.logs) };
    const { slots, heapMb } = this.resources;
    this.slots = Array.from({ length: slots }, () => new TaskSlot(createSandbox, host, heapMb, clock));
  }

  get hasIdleSlot(): boolean {
    return this.busy.size < this.slots.length;
  }

  get isIdle(): boolean {
    return this.busy.size === 0;
  }

  get hasQueue(): boolean {
    return this.queue.length > 0;
  }

  get running(): Heartbeat["running"] {
    return this.slots.flatMap(({ running }) =>
      running ? [{ taskId: running.taskId, recordsRead: running.recordsRead }] : [],
    );
  }

  /** An assignment repeats the tasks whose ends the scheduler has yet to read. New ones have higher ids. */
  assign({ tasks, slots, unpersisted }: Extract<Assignment, { type: "Work" }>): void {
    this.clusterSlots = Math.max(1, slots);
    const missed = unpersisted.count - this.unpersistedCount;
    for (const rddId of missed > 0 ? unpersisted.latest.slice(-missed) : []) this.blocks.unpersist(rddId);
    this.unpersistedCount = unpersisted.count;

    this.queue.push(...tasks.filter(({ taskId }) => taskId > this.lastTaskId));
    this.lastTaskId = Math.max(this.lastTaskId, ...tasks.map(({ taskId }) => taskId));
    const stops = new Map(tasks.map(({ taskId, stop }) => [taskId, stop]));
    this.handBack(({ taskId }) => this.draining || stops.get(taskId) !== undefined);
    for (const slot of this.slots) if (stops.get(slot.running?.taskId ?? -1) === "kill") void slot.kill();
    this.fillSlots();
    this.refillAt = Math.floor(this.queue.length / 2);
  }

  /** Starts no more tasks. Resolves when those that are running have ended. */
  async drain(): Promise<void> {
    this.draining = true;
    this.handBack(() => true);
    await Promise.all(this.busy.values());
  }

  /** Stops the running tasks, and reports them as having ended for this reason. */
  async cutOff(reason: TaskEndReason): Promise<void> {
    const drained = this.drain();
    for (const slot of this.slots) slot.close(reason);
    await drained;
  }

  /** Reports nothing: the scheduler has let go of these tasks already. */
  async close(): Promise<void> {
    this.closed = true;
    await this.cutOff({ type: "TaskKilled", why: "its run has ended" });
    removeQuietly(this.folder);
    await this.logs.flush();
  }

  private handBack(chosen: (task: AssignedTask) => boolean): void {
    for (const { taskId } of this.queue.filter(chosen)) this.report({ taskId, reason: { type: "TaskReturned" } }, true);
    this.queue = this.queue.filter((task) => !chosen(task));
  }

  private fillSlots(): void {
    if (this.busy.size === 0) this.blocks.emptyTrash();
    for (const slot of this.slots.filter((each) => !this.busy.has(each))) {
      const task = this.queue.shift();
      if (task) this.busy.set(slot, this.run(slot, task));
    }
  }

  private async run(slot: TaskSlot, task: AssignedTask): Promise<void> {
    const { id: executorId, platform, environment, reporter } = this.parts;
    const { taskId } = task;
    const startedAt = platform.clock.now();
    reporter.add({ type: "TaskStart", runId: this.runId, taskId, startedAt }, false);
    const request = {
      task,
      executorId,
      host: environment.host,
      memory: this.resources.heapMb * MIB,
      slots: this.clusterSlots,
      scratchDir: join(this.folder, `task-${taskId}`),
    };
    // If this task is what kills executors, the scheduler has to know that it began.
    let { reason, output, ...counts } = await slot.run(request, task.announce ? reporter.flush() : undefined);
    // The error has crossed from another thread, so only its name is left.
    if (reason.type === "ExceptionFailure" && reason.error.name === NewerFormatError.name) {
      this.parts.onOutdated(`${OLDER} ${reason.error.message}`);
      reason = OUTDATED;
    }
    // A standalone worker leaves such tasks to the stack's own executors. On one of those, nobody else could run them,
    // so the task fails.
    const isWorker = environment.deadline === undefined;
    if (isWorker && reason.type === "ExceptionFailure" && reason.error.name === WrongPlatformError.name) {
      this.parts.onOutdated(`${reason.error.message}. Start the worker on a machine like the stack's.`);
      reason = { type: "TaskKilled", why: "its packages were built for another kind of machine" };
    }

    const ran = { startedAt, finishedAt: platform.clock.now() };
    const end = { taskId, reason, ...counts, ran, output: output && { ...output, ...this.blocks.takeChanges() } };
    // With more queued, the scheduler need not hear of a success at once.
    const runsLow = this.queue.length === this.refillAt || this.queue.length <= this.slots.length;
    this.report(end, reason.type !== "Success" || runsLow);
    this.busy.delete(slot);
    this.fillSlots();
    if (this.hasIdleSlot) this.parts.onIdleSlot();
  }

  private report(end: TaskEnd, urgent: boolean): void {
    if (!this.closed) this.parts.reporter.add({ ...end, type: "TaskEnd", runId: this.runId }, urgent);
  }
}
