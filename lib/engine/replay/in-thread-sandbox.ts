import { Alarm, type Signal } from "../../core/alarm.ts";
import type { Clock } from "../../core/ports.ts";
import { realClock } from "../../core/real-time.ts";
import { systemClock } from "../../core/system-clock.ts";
import type { ProgramLoader } from "./loaded-program.ts";
import { ProgramRunner } from "./program-runner.ts";
import {
  type Sandbox,
  SandboxDiedError,
  type SandboxHost,
  type StepEnd,
  type StepRequest,
  type TaskRequest,
  type TaskResult,
  type Turn,
  type TurnRequest,
} from "./sandbox.ts";

/**
 * Runs a program's code in the calling thread. There is no thread to stop. So closing it aborts the task's signal, ends
 * its sleeps and fails its calls to the host. The code then unwinds, and its outcome is ignored.
 */
export class InThreadSandbox implements Sandbox {
  private readonly runner: ProgramRunner;
  private readonly sleepers = new Set<() => void>();
  private readonly hostCalls = new Set<Promise<unknown>>();
  private death: SandboxDiedError | undefined;
  private readonly calls = new Set<(error: unknown) => void>();

  constructor(host: SandboxHost, load: ProgramLoader) {
    const { blobs, files, blocks } = host;
    const clock: Clock = { ...systemClock, sleep: (ms, signal) => this.sleep(ms, signal) };
    // A blob's call has no effect outside memory, so one that hangs need not be waited for.
    const guarded = { blobs: this.guard(blobs), files: this.guard(files, this.hostCalls), blocks: this.guard(blocks) };
    this.runner = new ProgramRunner({ ...host, ...guarded }, clock, load);
  }

  turn(request: TurnRequest): Promise<Turn> {
    // The program is on the test's clock, and the driver is not.
    return this.call(() => this.runner.turn({ ...request, now: systemClock.now() }));
  }

  runStep(request: StepRequest): Promise<StepEnd> {
    return this.call(() => this.runner.runStep(request));
  }

  runTask(request: TaskRequest): Promise<TaskResult> {
    return this.call(() => this.runner.runTask(request));
  }

  interrupt(): void {
    this.runner.interrupt();
  }

  close(): void {
    this.death ??= new SandboxDiedError("it was stopped", "closed");
    for (const reject of this.calls) reject(this.death);
    this.runner.close();
    for (const wake of this.sleepers) wake();
  }

  /** After `close`, resolves when it has stopped touching files. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.hostCalls);
  }

  private call<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.death) return reject(this.death);
      this.calls.add(reject);
      work()
        .then(resolve, reject)
        .finally(() => this.calls.delete(reject));
    });
  }

  /** Ends on either clock: a test may advance its fake timers to shorten the wait, but does not have to. */
  private async sleep(ms: number, signal?: Signal): Promise<void> {
    if (this.death || signal?.aborted) return;
    const sleeping = new Alarm();
    const wake = (): void => sleeping.ring();
    this.sleepers.add(wake);
    signal?.addEventListener("abort", wake);
    await Promise.race([systemClock, realClock].map((clock) => clock.sleep(ms, sleeping)));
    wake();
    this.sleepers.delete(wake);
    signal?.removeEventListener("abort", wake);
  }

  private guard<Port extends object>(port: Port, underWay?: Set<Promise<unknown>>): Port {
    const call = async (name: string | symbol, args: unknown[]): Promise<unknown> => {
      if (this.death) throw this.death;
      const reply: Promise<unknown> = Reflect.apply(Reflect.get(port, name) as () => unknown, port, args);
      underWay?.add(reply);
      try {
        return await reply;
      } finally {
        underWay?.delete(reply);
      }
    };
    return new Proxy(port, {
      get:
        (_, name) =>
        (...args: unknown[]) =>
          call(name, args),
    });
  }
}
