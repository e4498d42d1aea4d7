import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { Args } from "../api/rdd/program.ts";
import { HomeStore } from "../backends/local/home-store.ts";
import { type ClusterParts, InProcessCluster } from "../backends/local/in-process-cluster.ts";
import { MemoryBlobs } from "../backends/local/memory-blobs.ts";
import { MemoryTable } from "../backends/local/memory-table.ts";
import { removeScratchFolder } from "../backends/scratch-folder.ts";
import { type ConfInput, mergeConf, parseConf } from "../core/conf/parse-conf.ts";
import { FlintworkError, messageOf } from "../core/errors.ts";
import { known } from "../core/known.ts";
import { MIB } from "../core/machine.ts";
import type { Blobs } from "../core/ports.ts";
import { realClock, realTimers } from "../core/real-time.ts";
import { decodeValue } from "../data/codec/values.ts";
import { InThreadSandbox } from "../engine/replay/in-thread-sandbox.ts";
import type { Sandbox, SandboxFactory } from "../engine/replay/sandbox.ts";
import { UnbundledProgram } from "../engine/replay/unbundled-program.ts";
import { partitions } from "../state/layout.ts";
import { RunStore } from "../state/run-store.ts";

const DEFAULTS: ConfInput = {
  "default.parallelism": 2,
  "task.maxFailures": 1,
  "executor.memory": "1g",
  // With no queue, no task starts after its job has failed.
  "task.queueTime": "0s",
  // Someone may be sitting at a breakpoint.
  "driver.timeout": "6h",
  "dynamicAllocation.executorIdleTimeout": "6h",
  "dynamicAllocation.cachedExecutorIdleTimeout": "6h",
};

/** With one executor there is no other place to wait for, and a run in memory cannot be retried. */
const FIXED: ConfInput = {
  "run.keepForRetry": "0s",
  "locality.wait": "0s",
  "locality.wait.process": "0s",
  "locality.wait.node": "0s",
  "locality.wait.rack": "0s",
  "excludeOnFailure.enabled": false,
};

const underWay = new Set<string>();

/** These runs have no folder in the home, by which to tell that one is going on. */
class SharedHome extends HomeStore {
  override async isRunning(runId: string): Promise<boolean | undefined> {
    return underWay.has(runId) || super.isRunning(runId);
  }
}

export interface InThreadOptions {
  readonly args?: Args;
  readonly conf?: ConfInput;
  /** The executor's memory in bytes, where it is to be less than the setting allows. */
  readonly memory?: number;
  readonly blobs?: Blobs;
  readonly home?: string | undefined;
  /** Stands between the engine and each sandbox. */
  readonly watch?: (sandbox: Sandbox) => Sandbox;
}

/** Runs a program on a cluster of its own, all in this thread and in memory, one task at a time. */
export async function runInThread(exported: unknown, options: InThreadOptions = {}): Promise<unknown> {
  const { args = {}, blobs = new MemoryBlobs(), watch = (sandbox) => sandbox } = options;
  // A wrong setting is refused even where it is one that does not apply here.
  const settings = parseConf(mergeConf(DEFAULTS, options.conf));
  const conf = mergeConf(DEFAULTS, options.conf, FIXED);
  const program = new UnbundledProgram(exported);
  const cluster = new InProcessCluster(realClock, realTimers);

  const sandboxes: InThreadSandbox[] = [];
  const createSandbox: SandboxFactory = (host) => {
    const sandbox = new InThreadSandbox(host, program.load);
    sandboxes.push(sandbox);
    return watch(sandbox);
  };
  const id = `test-${realClock.uniqueId()}`;
  const { monitor, ended } = watchEnding();
  const scratchDir = mkdtempSync(join(tmpdir(), "flintwork-test-"));
  try {
    const memoryMb = (options.memory ?? known(settings["executor.memory"])) / MIB;
    const platform = cluster.start({
      table: new MemoryTable(cluster.clock),
      blobs,
      shared: options.home === undefined ? undefined : new SharedHome(resolve(options.home)),
      monitor,
      createSandbox,
      environment: { host: "localhost", cores: settings["task.cpus"], memoryMb, scratchDir, rssMb: () => 0 },
      driverMemoryMb: settings["driver.memory"] / MIB,
    });
    const store = new RunStore(platform);
    underWay.add(id);
    await store.submit({ id, program: "test", bundle: await store.putBundle(""), args, conf, cwd: process.cwd() });
    await ended;
    const outcomes = await platform.table.query(partitions.outcomes(id));
    await program.finishReplays({ blobs, run: store.reader(id) }, outcomes.length);
    const { error } = known(await store.summary(id));
    if (error) throw program.original(error);
    return decodeValue(await store.result(id));
  } finally {
    underWay.delete(id);
    for (const sandbox of sandboxes) sandbox.close();
    await Promise.all(sandboxes.map((sandbox) => sandbox.settled()));
    cluster.stop();
    removeScratchFolder(scratchDir);
  }
}

function watchEnding(): { monitor: ClusterParts["monitor"]; ended: Promise<void> } {
  let monitor: ClusterParts["monitor"] | undefined;
  let lastError: unknown = "a message failed repeatedly";
  const ended = new Promise<void>((resolve, reject) => {
    monitor = {
      log(level, message, fields) {
        if (level === "error") lastError = [message, fields?.error].filter(Boolean).join(": ");
      },
      count() {},
      runEnded: async () => resolve(),
      giveUp: (cause = lastError) => reject(new FlintworkError(`The scheduler cannot go on: ${messageOf(cause)}`)),
    };
  });
  return { monitor: known(monitor), ended };
}
