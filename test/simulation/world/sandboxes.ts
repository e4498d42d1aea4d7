import type { Clock } from "../../../lib/core/ports.ts";
import type { ProgramRunner } from "../../../lib/engine/replay/program-runner.ts";
import type {
  Sandbox,
  SandboxDiedError,
  SandboxHost,
  StepEnd,
  StepRequest,
  TaskRequest,
  TaskResult,
  Turn,
  TurnRequest,
} from "../../../lib/engine/replay/sandbox.ts";
import { LATENCY } from "./aws-model.ts";
import type { Deployment } from "./deployment.ts";
import type { Machine } from "./machine.ts";

type TaskWatcher = (request: TaskRequest, result: TaskResult | undefined) => void;

const SHORT_LIFE_MS = 120_000;
const NEVER = (): Promise<never> => new Promise(() => {});

/** Stands for a worker thread: the real code runs in this one, and once closed it never hears from the world again. */
export class SimulatedSandbox implements Sandbox {
  private readonly runner: ProgramRunner;
  private readonly clock: Clock;
  private readonly started: Promise<void>;
  private death: SandboxDiedError | undefined;
  private loaded: Promise<void> | undefined;
  private readonly calls = new Set<(error: unknown) => void>();

  constructor(
    private readonly machine: Machine,
    private readonly host: SandboxHost,
    private readonly deployment: Deployment,
    private readonly onTask: TaskWatcher,
  ) {
    const { blobs, files, blocks, run } = host;
    this.clock = { ...machine.clock, ...this.cutOff({ sleep: machine.clock.sleep }) };
    this.started = this.clock.sleep(machine.around.random.latency(LATENCY.threadStart));
    this.runner = new machine.build.ProgramRunner(
      {
        ...host,
        blobs: this.cutOff(blobs),
        files: this.cutOff(files),
        shared: host.shared && this.cutOff(host.shared),
        blocks: this.cutOff(blocks),
        run: this.cutOff(run),
      },
      this.clock,
      machine.build.loadOnce,
    );
  }

  turn(request: TurnRequest): Promise<Turn> {
    return this.call(() => this.runner.turn(request));
  }

  runStep(request: StepRequest): Promise<StepEnd> {
    return this.call(() => this.runner.runStep(request));
  }

  runTask(request: TaskRequest): Promise<TaskResult> {
    const { random, faults, trace } = this.machine.around;
    return this.call(async () => {
      this.onTask(request, undefined);
      // A straggler can outlast its executor, and the second time that counts as a failure.
      const fault = (["threadDeath", "straggler"] as const).find((each) =>
        faults.strikes(
          each,
          each === "threadDeath" || this.deployment.executorTimeoutMs < SHORT_LIFE_MS ? ["task"] : [],
        ),
      );
      if (fault) trace?.(this.machine.name, `FAULT ${fault} in task ${request.task.taskId}`);
      const ms = fault === "straggler" ? random.scale(2000, 25_000) : random.latency(this.deployment.taskMs);
      if (fault === "straggler") faults.lasts(ms);
      if (fault === "threadDeath") {
        const death = new this.machine.build.SandboxDiedError("injected fault", random.pick(["memory", "crash"]));
        this.machine.after(random.next() * (ms + 200), () => this.die(death));
      }
      // Its time passes before or after its requests, and as in a busy loop it is deaf to an interrupt meanwhile.
      const computesFirst = random.chance(0.5);
      if (computesFirst) await this.clock.sleep(ms);
      const result = await this.compute(request);
      if (!computesFirst) await this.clock.sleep(ms);
      this.onTask(request, result);
      return result;
    });
  }

  interrupt(): void {
    this.runner.interrupt();
  }

  close(): void {
    this.die(new this.machine.build.SandboxDiedError("its thread was stopped", "closed"));
  }

  private async compute(request: TaskRequest): Promise<TaskResult> {
    const { alikeTasks, taskMemory = request.memory } = this.deployment;
    if (alikeTasks?.result) {
      const run = this.cutOff(this.host.run);
      this.loaded ??= Promise.all([run.program(), run.taskSet(request.task.taskSetId)]).then(() => {});
      await this.loaded;
      return alikeTasks.result;
    }
    const result = await this.runner.runTask({ ...request, memory: taskMemory });
    if (alikeTasks) alikeTasks.result = result;
    return result;
  }

  private die(death: SandboxDiedError): void {
    this.death ??= death;
    for (const reject of this.calls) reject(this.death);
  }

  private call<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.death) return reject(this.death);
      this.calls.add(reject);
      this.started
        .then(work)
        .then(resolve, reject)
        .finally(() => this.calls.delete(reject));
    });
  }

  /** The same service, but once the thread is gone no call leaves it and no reply reaches it. */
  private cutOff<T extends object>(service: T): T {
    return new Proxy(service, {
      get:
        (_, name) =>
        (...args: unknown[]) =>
          this.death
            ? NEVER()
            : (Reflect.get(service, name) as (...args: unknown[]) => Promise<unknown>)
                .apply(service, args)
                .finally(() => this.death && NEVER()),
    });
  }
}
