import type { Clock } from "../../core/ports.ts";
import type { LogLine } from "../../core/protocol/runs.ts";
import type { TaskSetRecord } from "../../core/protocol/tasks.ts";
import { Recent } from "../../core/recent.ts";
import type { RunReader } from "../../state/run-store.ts";
import type { Waiter } from "./body-promises.ts";
import { currentWorld } from "./body-world.ts";
import { loadProgram, type ProgramLoader } from "./loaded-program.ts";
import { limited, type Print } from "./program-console.ts";
import type { Replay } from "./replay.ts";
import { Replays } from "./replays.ts";
import type {
  Sandbox,
  SandboxHost,
  StepEnd,
  StepRequest,
  TaskRequest,
  TaskResult,
  Turn,
  TurnRequest,
} from "./sandbox.ts";
import { startStep, takeTurn } from "./take-turn.ts";
import { TaskAttempt } from "./task-attempt.ts";
import type { ThreadFaults } from "./thread-faults.ts";

/** The inside of a sandbox: it runs one run's code in the thread that it is on. */
export class ProgramRunner implements Sandbox {
  private replays: Replays | undefined;
  private readonly taskSets = new Recent<Promise<TaskSetRecord>>(4);
  private readonly lazyValues = new Map<number, unknown>();
  private task: TaskAttempt | undefined;
  private abort: AbortController | undefined;
  private print: Print | undefined;
  /** In the driver: whether the body is running new code, as opposed to being replayed. */
  private isLive = false;
  /** In the driver: what has been printed since a turn or a step last ended. */
  private readonly logs: LogLine[] = [];
  private lastInOrder: Promise<unknown> = Promise.resolve();

  constructor(
    private host: SandboxHost,
    private readonly clock: Clock,
    private readonly loader: ProgramLoader = loadProgram,
    private readonly faults?: ThreadFaults,
  ) {}

  turn(request: TurnRequest): Promise<Turn> {
    return this.inOrder(async (replays) => {
      const { host, clock, faults } = this;
      this.startLog();
      const goLive = (): void => {
        this.isLive = true;
      };
      try {
        return { ...(await takeTurn(request, { host, clock, replays, goLive, faults })), logs: this.logs.splice(0) };
      } finally {
        this.isLive = false;
      }
    });
  }

  async runStep(request: StepRequest): Promise<StepEnd> {
    const { ending } = await this.inOrder((replays) => {
      const { host, clock } = this;
      if (this.logs.length === 0) this.startLog();
      return startStep(request, { host, clock, replays });
    });
    return { ...(await ending), logs: this.logs.splice(0) };
  }

  async runTask(request: TaskRequest): Promise<TaskResult> {
    const { taskId, taskSetId, partition, attempt } = request.task;
    this.abort = new AbortController();
    const { signal } = this.abort;
    const [replays, record] = await Promise.all([this.load(false), this.taskSet(taskSetId)]);
    const { host, clock, lazyValues } = this;
    const { executorId } = request;
    const task = { taskId, stageId: record.stageId, stageAttempt: record.attempt, partition, attempt, executorId };
    this.print = limited((level, text) => host.events.log({ at: clock.now(), level, text, task }));
    this.task = new TaskAttempt(request, record, { host, clock, replays, lazyValues, signal, faults: this.faults });
    try {
      return await this.task.run();
    } finally {
      this.task = this.print = this.abort = undefined;
      replays.release();
    }
  }

  interrupt(): void {
    this.abort?.abort();
  }

  close(): void {
    this.interrupt();
  }

  /** Drops what the body prints during a replay, since the driver has already printed it. */
  readonly log: Print = (level, text) => {
    if (!this.isRepeating || !currentWorld()) this.print?.(level, this.replays?.program.frames.mapStacks(text) ?? text);
  };

  private get isRepeating(): boolean {
    return !this.isLive || this.replays?.isLookingBack === true;
  }

  private startLog(): void {
    this.print = limited((level, text) => this.logs.push({ at: this.clock.now(), level, text }));
  }

  /** A step must use the same replay that the next turn will advance, so the two look for it one at a time. */
  private inOrder<T>(work: (replays: Replays) => Promise<T>): Promise<T> {
    const result = this.lastInOrder.then(async () => {
      const replays = await this.load(true);
      return work(replays).finally(() => replays.release());
    });
    this.lastInOrder = result.catch(() => {});
    return result;
  }

  /** A sandbox serves either a driver or an executor, so its first call says which. */
  private async load(isDriver: boolean): Promise<Replays> {
    if (this.replays) return this.replays;
    const { spec, code } = await this.host.run.program();
    if (spec.firstOutcome) this.host = { ...this.host, run: readingFrom(this.host.run, spec.firstOutcome) };
    const program = this.loader(spec, code, this.log, { isRepeating: () => this.isRepeating });
    // Code in the body does not count as a task, even when it is replayed for one.
    const currentTask = (): TaskAttempt | undefined => (currentWorld() ? undefined : this.task);
    const waiter = (replay: Replay): Waiter | undefined => {
      const waits = currentTask()?.waits;
      return waits && ((promise) => waits.waitFor(replay, promise));
    };
    this.replays = new Replays(this.host, program, { isDriver, currentTask, waiter });
    return this.replays;
  }

  private async taskSet(id: string): Promise<TaskSetRecord> {
    try {
      return await this.taskSets.get(id, () => this.host.run.taskSet(id));
    } catch (error) {
      this.taskSets.drop(id);
      throw error;
    }
  }
}

/** For a run that has started again, whose earlier outcomes are the older engine's. */
function readingFrom(run: RunReader, first: number): RunReader {
  return {
    program: () => run.program(),
    taskSet: (id) => run.taskSet(id),
    outcomes: (from, to) => run.outcomes(first + from, first + to),
  };
}
