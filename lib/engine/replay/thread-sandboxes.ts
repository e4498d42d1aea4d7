import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { Worker } from "node:worker_threads";
import { withoutCredentials } from "../../core/credentials.ts";
import { Channel } from "./channel.ts";
import { type Sandbox, SandboxDiedError, type SandboxFactory, type SandboxHost } from "./sandbox.ts";

interface Thread {
  readonly worker: Worker;
  readonly channel: Channel;
  readonly heapMb: number;
}

/** Gives each sandbox a worker thread with a heap limit, so that a busy loop or a leak stops nothing else. */
export class ThreadSandboxes {
  private readonly workers = new Set<Worker>();
  private spares: Thread[] = [];
  private closed = false;

  readonly create: SandboxFactory = (host, heapMb) => {
    if (this.closed) throw new SandboxDiedError("the process is shutting down", "closed");
    const { worker, channel } = this.takeSpare(heapMb) ?? this.start(heapMb);
    return remoteSandbox(channel, host, () => void worker.terminate());
  };

  /** Starts threads before they are needed: each takes tens of milliseconds to load. */
  prewarm(count: number, heapMb: number): void {
    for (let started = 0; started < count; started++) this.spares.push(this.start(heapMb));
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.workers].map((worker) => worker.terminate()));
  }

  private takeSpare(heapMb: number): Thread | undefined {
    const spare = this.spares.find((thread) => thread.heapMb === heapMb);
    this.spares = this.spares.filter((thread) => thread !== spare);
    return spare;
  }

  private start(heapMb: number): Thread {
    // Lambda starts Node with these flags, and they would override the limits below. The main heap keeps its size.
    setFlagsFromString(`--max-old-space-size=0 --max-semi-space-size=0 ${initialHeapFlag(heapMb)}`);
    const worker = new Worker(createRequire(import.meta.url).resolve("#worker"), {
      execArgv: [],
      // Standard output is reserved for the run's result.
      stdout: true,
      resourceLimits: {
        maxOldGenerationSizeMb: heapMb,
        maxYoungGenerationSizeMb: youngGenerationMb(heapMb),
        stackSizeMb: 8,
      },
    });
    worker.stdout.on("data", (chunk: Buffer) => process.stderr.write(chunk));
    const channel = new Channel(worker);
    worker.on("error", (error: NodeJS.ErrnoException) => channel.fail(describeDeath(error, heapMb)));
    worker.on("exit", (code) => {
      this.workers.delete(worker);
      this.spares = this.spares.filter((thread) => thread.worker !== worker);
      channel.fail(new SandboxDiedError(`it called process.exit(${code})`, this.closed ? "closed" : "crash"));
    });
    this.workers.add(worker);
    return { worker, channel, heapMb };
  }
}

/** The sandbox at the other end of a channel. */
export function remoteSandbox(channel: Channel, host: SandboxHost, stop: () => void): Sandbox {
  channel.serve(host);
  const [remote, signals] = [channel.remote<Sandbox>("sandbox"), channel.oneWay<Sandbox>("sandbox")];
  return {
    turn: (request) => remote.turn(request),
    runStep: (request) => remote.runStep(request),
    runTask: (request) => remote.runTask(request),
    interrupt: (...args) => signals.interrupt(...args),
    close: () => {
      channel.fail(new SandboxDiedError("its thread was stopped", "closed"));
      stop();
    },
  };
}

/** Most records are short-lived, so a larger young generation makes the garbage collector copy fewer of them. */
export function youngGenerationMb(heapMb: number): number {
  return Math.min(96, Math.max(16, heapMb / 4));
}

/** V8 starts with a small heap, and then collects it in full for every few buffers that pass through. */
export function initialHeapFlag(heapMb: number): string {
  return `--initial-old-space-size=${Math.min(128, Math.ceil(heapMb / 8))}`;
}

function describeDeath(error: NodeJS.ErrnoException, heapMb: number): SandboxDiedError {
  return error?.code === "ERR_WORKER_OUT_OF_MEMORY"
    ? new SandboxDiedError(`it ran out of memory, with a heap of ${Math.round(heapMb)} MB`, "memory")
    : new SandboxDiedError(`a callback threw ${withoutCredentials(String(error))}`, "crash");
}
