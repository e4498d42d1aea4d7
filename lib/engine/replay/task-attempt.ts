import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Conf } from "../../core/conf/settings.ts";
import { ENGINE_VERSION } from "../../core/engine-version.ts";
import { FetchFailedError, FlintworkError, PermanentError, UsageError } from "../../core/errors.ts";
import type { Blobs, Clock } from "../../core/ports.ts";
import { firstTaskId, originOf } from "../../core/protocol/retries.ts";
import {
  emptyMetrics,
  type MapOutput,
  rowsIn,
  type TaskEndReason,
  type TaskMetrics,
  type TaskOutput,
  type TaskSetRecord,
} from "../../core/protocol/tasks.ts";
import { admitWarning, type RunWarning } from "../../core/protocol/warnings.ts";
import type { BlockStore, Job, TaskContext, TaskScope } from "../../core/runtime.ts";
import { objects } from "../../state/layout.ts";
import { storePayload } from "../../state/payloads.ts";
import { diverged, type Replay } from "./replay.ts";
import type { Replays } from "./replays.ts";
import type { SandboxHost, TaskRequest, TaskResult } from "./sandbox.ts";
import { TaskWaits } from "./task-waits.ts";
import type { ThreadFaults } from "./thread-faults.ts";

const PROGRESS_INTERVAL_MS = 250;
/** A task may read its rows in a moment and then stall. So growth by this factor is published at once, from 1,000 rows. */
const PROGRESS_GROWTH = 1.25;

export interface TaskTools {
  readonly host: SandboxHost;
  readonly clock: Clock;
  readonly replays: Replays;
  readonly lazyValues: Map<number, unknown>;
  readonly signal: AbortSignal;
  readonly faults?: ThreadFaults | undefined;
}

/** One attempt at one task, inside its sandbox. */
export class TaskAttempt implements TaskScope {
  readonly context: TaskContext;
  readonly taskId: number;
  readonly conf: Conf;
  readonly blobs: Blobs;
  readonly blobPrefix: string;
  readonly files: Blobs;
  readonly blocks: BlockStore;
  readonly clock: Clock;
  readonly memory: number;
  readonly maxConcurrentTasks: number;
  readonly metrics: TaskMetrics = emptyMetrics();
  readonly accumulators = new Map<number, number>();
  readonly lazyValues: Map<number, unknown>;

  private readonly warnings: RunWarning[] = [];
  readonly waits: TaskWaits;

  private replay: Replay | undefined;
  private currentFile: string | undefined;
  private readonly filesRead = new Set<string>();
  private scratchFiles = 0;
  private publishedAt = 0;
  private publishedRows = 0;

  constructor(
    private readonly request: TaskRequest,
    private readonly record: TaskSetRecord,
    private readonly tools: TaskTools,
  ) {
    const { task, executorId, host } = request;
    const { spec } = tools.replays.program;
    this.context = {
      stageId: record.stageId,
      stageAttempt: record.attempt,
      partitionId: task.partition,
      attemptNumber: task.attempt,
      executorId,
      host,
      signal: tools.signal,
    };
    this.taskId = firstTaskId(spec) + task.taskId;
    this.waits = new TaskWaits(tools.host, tools.clock, tools.signal);
    this.conf = spec.conf;
    this.blobPrefix = `${objects.scratch(originOf(spec).id)}${this.taskId}-`;
    this.memory = request.memory;
    this.maxConcurrentTasks = Math.min(record.numTasks, request.slots);
    ({ blobs: this.blobs, files: this.files, blocks: this.blocks } = tools.host);
    ({ clock: this.clock, lazyValues: this.lazyValues } = tools);
  }

  get inputFile(): string | undefined {
    return this.currentFile;
  }

  set inputFile(file: string | undefined) {
    if (file === this.currentFile) return;
    this.currentFile = file;
    if (file !== undefined) this.filesRead.add(file);
    this.tools.host.events.reading?.(file);
  }

  async run(): Promise<TaskResult> {
    try {
      const value = await this.compute().finally(() => this.waits.end());
      if (this.waits.failure) throw this.waits.failure;
      const { faults } = this.tools;
      const fault = faults && (faults.ignoredTimeZone() ?? (await faults.unawaitedRejection()));
      if (fault) throw fault;
      const { recordsSkipped, filesSkipped } = this.metrics;
      const output = {
        value,
        ...(this.accumulators.size > 0 && { accumulators: this.accumulators }),
        ...(this.warnings.length > 0 && { warnings: this.warnings }),
        ...(recordsSkipped + filesSkipped > 0 && { skipped: { recordsSkipped, filesSkipped } }),
      };
      return { reason: { type: "Success" }, metrics: this.counted(), output };
    } catch (error) {
      return { reason: this.explain(this.waits.failure ?? error), metrics: this.counted() };
    }
  }

  mapOutputs(shuffleId: number): readonly (MapOutput | undefined)[] {
    const outputs = this.record.mapOutputs.get(shuffleId);
    // The stage was to read this from a cache that has since gone.
    if (!outputs) throw new FetchFailedError(`The output of shuffle ${shuffleId} is missing`, shuffleId, 0);
    return outputs;
  }

  async jobAt(jobId: number): Promise<Job> {
    const { position } = this.replay?.submitted[jobId] ?? diverged();
    return (await this.tools.replays.at(position)).pendingJob(jobId);
  }

  scratchFile(): string {
    // After an abort its folder may already be removed, and nothing would remove it a second time.
    this.context.signal.throwIfAborted();
    if (this.scratchFiles === 0) mkdirSync(this.request.scratchDir, { recursive: true });
    return join(this.request.scratchDir, String(this.scratchFiles++));
  }

  progress(): void {
    this.context.signal.throwIfAborted();
    const [now, rows] = [this.clock.now(), rowsIn(this.metrics)];
    if (now - this.publishedAt < PROGRESS_INTERVAL_MS && rows < Math.max(1000, this.publishedRows * PROGRESS_GROWTH))
      return;
    [this.publishedAt, this.publishedRows] = [now, rows];
    this.tools.host.events.progress(rows);
  }

  warn(topic: string, message: string): void {
    const admitted = admitWarning(this.warnings, { topic, message });
    if (admitted) this.warnings.push(admitted);
  }

  private async compute(): Promise<TaskOutput["value"]> {
    const { engine, jobId, position, fingerprint, shuffleId, inlineLimit } = this.record;
    // This wakes the driver, which starts the program again before it hears of the failure.
    if (engine !== ENGINE_VERSION) throw new PermanentError("Flintwork was upgraded after this task was planned.");
    this.replay = await this.tools.replays.at(position);
    if (this.replay.submitted[jobId]?.fingerprint !== fingerprint) diverged();
    const job = this.replay.pendingJob(jobId);
    if (shuffleId !== undefined) return { type: "map", ...(await job.runMapTask(shuffleId, this)) };

    const bytes = await job.runResultTask(this);
    this.metrics.resultBytes = bytes.length;
    return { type: "result", payload: await storePayload(this.blobs, bytes, `${this.blobPrefix}result`, inlineLimit) };
  }

  /** Zeroes are left out, to keep reports small. */
  private counted(): Partial<TaskMetrics> {
    return Object.fromEntries(Object.entries(this.metrics).filter(([, amount]) => amount !== 0));
  }

  private explain(error: unknown): TaskEndReason {
    // The user's code may have wrapped it.
    const fetch = [error, (error as Error | undefined)?.cause].find((each) => each instanceof FetchFailedError);
    if (fetch) {
      const { shuffleId, mapIndex, message } = fetch;
      const key = this.record.mapOutputs.get(shuffleId)?.[mapIndex]?.key;
      return { type: "FetchFailed", shuffleId, mapIndex, key, message };
    }
    const permanent = error instanceof PermanentError || error instanceof UsageError;
    const info = this.tools.replays.program.frames.describe(error);
    // After a step that gathers its partition, such as `glom`, the record may have come from any of its files.
    const gathered = error instanceof FlintworkError ? [] : [...this.filesRead];
    const files = this.currentFile === undefined ? gathered : [this.currentFile];
    const isNamed = files.length === 0 || files.some((file) => info.message.includes(file));
    const input = { inputFile: files[0], ...(files.length > 1 && { moreFiles: files.length - 1 }) };
    return { type: "ExceptionFailure", error: info, permanent, ...(!isNamed && input) };
  }
}
