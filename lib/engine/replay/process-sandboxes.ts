import { type ChildProcess, fork } from "node:child_process";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { withoutCredentials } from "../../core/credentials.ts";
import { sandboxPids } from "../../core/machine.ts";
import type { LikelyPackage } from "../../core/require-package.ts";
import { Channel } from "./channel.ts";
import type { LoadWatcher } from "./program-modules.ts";
import { type Sandbox, SandboxDiedError, type SandboxFactory } from "./sandbox.ts";
import { initialHeapFlag, remoteSandbox, youngGenerationMb } from "./thread-sandboxes.ts";

const HAS_PROCESS_GROUPS = process.platform !== "win32";
/** A main thread's stack is 8 MiB, and native code needs some of it. Windows gives less, so it keeps the default. */
const STACK_OPTIONS = process.platform === "win32" ? [] : ["--stack-size=7000"];
const LAST_WORDS = { keptChars: 16_000, shownChars: 600, waitMs: 200 };

/** Native memory has no limit of its own, so the whole process gets one: its heap's, and room for Node and libraries. */
function memoryLimitMb(heapMb: number): number {
  return Math.round(1.25 * heapMb + 192);
}

interface Started {
  readonly child: ChildProcess;
  readonly channel: Channel;
  readonly loader: LoadWatcher;
  readonly heapMb: number;
}

/**
 * Gives each sandbox a child process. Native code needs one: stopping a thread that is inside it aborts the whole
 * process, and so does its crash.
 */
export class ProcessSandboxes {
  /** Each child, with a promise of its exit. */
  private readonly children = new Map<ChildProcess, Promise<void>>();
  private spares: Started[] = [];
  private closed = false;

  readonly create: SandboxFactory = (host, heapMb): Sandbox => {
    if (this.closed) throw new SandboxDiedError("the process is shutting down", "closed");
    const spare = this.spares.find((each) => each.heapMb === heapMb && each.child.connected);
    this.spares = this.spares.filter((each) => each !== spare);
    const { child, channel, loader } = spare ?? this.start(heapMb);
    const services = { ...host, loader };
    return remoteSandbox(channel, services, () => this.children.has(child) && kill(child));
  };

  /** Starts processes before they are needed, and has each load a package: that takes a good part of a second. */
  prewarm(count: number, heapMb: number, likely: LikelyPackage): void {
    for (let started = 0; started < count; started++) this.spares.push(this.start(heapMb, likely));
  }

  private start(heapMb: number, likely?: LikelyPackage): Started {
    const args = [String(memoryLimitMb(heapMb)), ...(likely ? [likely.name, likely.importer] : [])];
    const child = fork(createRequire(import.meta.url).resolve("#worker"), args, {
      execArgv: [
        `--max-old-space-size=${Math.ceil(heapMb)}`,
        `--max-semi-space-size=${Math.ceil(youngGenerationMb(heapMb) / 3)}`,
        initialHeapFlag(heapMb),
        ...STACK_OPTIONS,
        // Loading an ES module that awaits would print one for each sandbox.
        "--disable-warning=ExperimentalWarning",
      ],
      // Node's threads take turns to run a query. With an arena each, they would each keep the memory that it freed.
      env: { DUCKDB_JE_MALLOC_CONF: "narenas:1", ...process.env },
      serialization: "advanced",
      stdio: ["ignore", "pipe", "pipe", "ipc"],
      // Its own process group, so that Ctrl-C cancels the run instead of crashing its tasks, and so that the child's
      // own children can be stopped with it.
      detached: HAS_PROCESS_GROUPS,
    });
    const { pid } = child;
    if (pid) {
      sandboxPids.add(pid);
      child.on("exit", () => sandboxPids.delete(pid));
    }
    const channel = new Channel({
      // Sending fails only when the child has died, and its exit says more.
      postMessage: (message) => child.send(message as object, () => {}),
      on: (event, listener) => child.on(event, listener),
    });
    let loading: string | undefined;
    const loader: LoadWatcher = {
      loading(id) {
        loading = id;
      },
    };
    const ended = this.deathOf(child, heapMb).then((death) => {
      this.children.delete(child);
      channel.fail(loading ? new SandboxDiedError(`as it loaded ${loading}, ${death.message}`, death.why) : death);
    });
    this.children.set(child, ended);
    return { child, channel, loader, heapMb };
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const child of this.children.keys()) kill(child);
    await Promise.all(this.children.values());
  }

  private async deathOf(child: ChildProcess, heapMb: number): Promise<SandboxDiedError> {
    let printed = "";
    // Standard output is reserved for the run's result.
    child.stdout?.on("data", (chunk: Buffer) => process.stderr.write(chunk));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      printed = (printed + text).slice(-LAST_WORDS.keptChars);
      process.stderr.write(withoutCredentials(text));
    });
    const drained = new Promise((resolve) => child.on("close", resolve));
    const failure = await new Promise<Error | undefined>((resolve) => {
      child.on("error", resolve).on("exit", () => resolve(undefined));
    });
    kill(child);
    if (failure) return new SandboxDiedError(`its process could not start: ${failure.message}`, "crash");
    if (this.closed) return new SandboxDiedError("the process is shutting down", "closed");
    await Promise.race([drained, sleep(LAST_WORDS.waitMs, undefined, { ref: false })]);
    return describeDeath(child, printed, heapMb);
  }
}

function kill(child: ChildProcess): void {
  try {
    if (HAS_PROCESS_GROUPS && child.pid) process.kill(-child.pid, "SIGKILL");
    else child.kill("SIGKILL");
  } catch {
    // It has ended already.
  }
}

function describeDeath({ exitCode, signalCode }: ChildProcess, printed: string, heapMb: number): SandboxDiedError {
  if (printed.includes("JavaScript heap out of memory")) {
    return new SandboxDiedError(`it ran out of memory, with a heap of ${Math.round(heapMb)} MB`, "memory");
  }
  // It was killed by its own watchdog, or by the kernel when the machine ran out of memory.
  if (signalCode === "SIGKILL") {
    const limit = `it may take ${memoryLimitMb(heapMb)} MB, native memory included`;
    return new SandboxDiedError(`its process was killed, most likely for its memory: ${limit}`, "memory");
  }
  const how = signalCode ? `its process crashed with ${signalCode}` : `its process exited with code ${exitCode}`;
  const lastWords = withoutCredentials(printed)
    .split("----- Native stack trace")[0]
    ?.trim()
    .slice(-LAST_WORDS.shownChars);
  return new SandboxDiedError(lastWords ? `${how}, after printing: ${lastWords}` : how, "crash");
}
