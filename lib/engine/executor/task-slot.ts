import { existsSync, rmSync } from "node:fs";
import { messageOf, RAISE_MEMORY } from "../../core/errors.ts";
import type { Clock } from "../../core/ports.ts";
import type { TaskEnd } from "../../core/protocol/letters.ts";
import type { TaskEndReason } from "../../core/protocol/tasks.ts";
import {
  type Sandbox,
  SandboxDiedError,
  type SandboxFactory,
  type SandboxHost,
  type TaskRequest,
  type TaskResult,
} from "../replay/sandbox.ts";

/** A killed task has this long to react to its abort signal and clean up. */
const KILL_GRACE_MS = 250;

interface Running {
  readonly taskId: number;
  recordsRead: number;
  inputFile?: string;
  stopped: TaskEndReason | undefined;
  /** Ends the wait of a kill. It is made only then, as a signal costs more than a short task. */
  grace?: AbortController;
  cutOff(): void;
}

/** Runs one task at a time, in a sandbox that it replaces when a task does not succeed. */
export class TaskSlot {
  running: Running | undefined;
  private sandbox: Sandbox | undefined;
  private readonly host: SandboxHost;

  constructor(
    private readonly createSandbox: SandboxFactory,
    host: Omit<SandboxHost, "events"> & Pick<SandboxHost["events"], "log">,
    private readonly heapMb: number,
    private readonly clock: Clock,
  ) {
    const { log, ...services } = host;
    const progress = (recordsRead: number): void => {
      if (this.running) this.running.recordsRead = recordsRead;
    };
    const reading = (inputFile: string | undefined): void => {
      if (this.running) this.running.inputFile = inputFile;
    };
    this.host = { ...services, events: { log, progress, reading } };
  }

  /** Takes the slot at once, and begins the task when `ready` resolves. Never rejects. */
  async run(request: TaskRequest, ready: Promise<void> | undefined): Promise<TaskResult & Pick<TaskEnd, "rowsSoFar">> {
    const running: Running = { taskId: request.task.taskId, recordsRead: 0, stopped: undefined, cutOff() {} };
    const cutOff = new Promise<undefined>((resolve) => {
      running.cutOff = () => resolve(undefined);
    });
    this.running = running;
    const result = await Promise.race([this.attempt(request, running, ready), cutOff]);
    running.grace?.abort("ended");
    this.running = undefined;
    // Replace the thread after a failure. Calls that the task left running would add to the accumulators of the
    // thread's next task.
    if (result && result.reason.type !== "Success") this.close(result.reason);
    removeQuietly(request.scratchDir);
    const progress = !result?.metrics && { rowsSoFar: running.recordsRead };
    if (result && (result.reason.type === "Success" || !running.stopped)) return { ...result, ...progress };
    return {
      reason: running.stopped ?? { type: "TaskKilled", why: "its thread was stopped" },
      metrics: result?.metrics,
      ...progress,
    };
  }

  /** Asks the task to stop, and stops its thread if it does not. */
  async kill(): Promise<void> {
    const { running } = this;
    if (!running || running.stopped) return;
    running.stopped = { type: "TaskKilled", why: "the scheduler asked" };
    this.sandbox?.interrupt();
    running.grace = new AbortController();
    await this.clock.sleep(KILL_GRACE_MS, running.grace.signal);
    if (this.running === running) this.close(running.stopped);
  }

  /** Stops the thread. A task that is running ends with `reason`. */
  close(reason: TaskEndReason): void {
    if (this.running) this.running.stopped ??= reason;
    this.running?.cutOff();
    this.sandbox?.close();
    this.sandbox = undefined;
  }

  private async attempt(
    request: TaskRequest,
    running: Running,
    ready?: Promise<void>,
  ): Promise<TaskResult | undefined> {
    await ready;
    if (running.stopped) return undefined;
    let sandbox: Sandbox | undefined;
    try {
      sandbox = this.sandbox ??= this.createSandbox(this.host, this.heapMb);
      return await sandbox.runTask(request);
    } catch (error) {
      if (error instanceof SandboxDiedError && this.sandbox === sandbox) this.sandbox = undefined;
      return { reason: explain(error, running) };
    }
  }
}

function explain(error: unknown, { inputFile }: Running): TaskEndReason {
  const failure = (name: string, message: string): TaskEndReason => ({
    type: "ExceptionFailure",
    error: { name, message },
    ...(inputFile !== undefined && { inputFile }),
  });
  if (!(error instanceof SandboxDiedError))
    return failure(error instanceof Error ? error.name : "Error", messageOf(error));
  if (error.why === "closed") return { type: "TaskKilled", why: error.message };
  return error.why === "memory"
    ? failure("OutOfMemoryError", `${error.message}. Use more partitions, or ${RAISE_MEMORY}.`)
    : failure("TaskCrashedError", `it stopped: ${error.message}`);
}

/**
 * Ignores errors, since a thread that is being stopped may still be writing there. The parent folder is removed when
 * the run ends.
 */
export function removeQuietly(folder: string): void {
  try {
    // Most tasks make none, and `rmSync` builds several errors to find that out.
    if (existsSync(folder)) rmSync(folder, { recursive: true, force: true });
  } catch {}
}
