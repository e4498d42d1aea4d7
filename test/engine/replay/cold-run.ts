import { join } from "node:path";
import { InProcessCluster } from "../../../lib/backends/local/in-process-cluster.ts";
import { MemoryBlobs } from "../../../lib/backends/local/memory-blobs.ts";
import { MemoryTable } from "../../../lib/backends/local/memory-table.ts";
import { reviveError } from "../../../lib/core/errors.ts";
import { decodeValue } from "../../../lib/data/codec/values.ts";
import { InThreadSandbox } from "../../../lib/engine/replay/in-thread-sandbox.ts";
import { loadProgram } from "../../../lib/engine/replay/loaded-program.ts";
import { loadSql } from "../../../lib/engine/replay/program-require.ts";
import type { SandboxFactory } from "../../../lib/engine/replay/sandbox.ts";
import { ThreadSandboxes } from "../../../lib/engine/replay/thread-sandboxes.ts";
import { RunStore } from "../../../lib/state/run-store.ts";

/**
 * Runs a bundle with a new sandbox for every task, which loads it and replays from the top.
 * With `COLD_THREADS=1` each is a new worker thread too, which is far slower.
 */
export async function runCold(code: string, folder: string) {
  await loadSql();
  const threads = new ThreadSandboxes();
  const fresh: SandboxFactory = process.env.COLD_THREADS
    ? threads.create
    : (host) =>
        new InThreadSandbox(host, (spec, text, print, shared) => ({
          ...loadProgram(spec, text, print),
          sharedThread: shared,
        }));
  const createSandbox: SandboxFactory = (host, heapMb) => {
    let inner = fresh(host, heapMb);
    return {
      turn: (request) => inner.turn(request),
      runStep: (request) => inner.runStep(request),
      runTask: (request) =>
        inner.runTask(request).finally(() => {
          inner.close();
          inner = fresh(host, heapMb);
        }),
      interrupt: () => inner.interrupt(),
      close: () => inner.close(),
    };
  };
  const cluster = new InProcessCluster();
  try {
    let store: RunStore;
    await new Promise((resolve, reject) => {
      const platform = cluster.start({
        table: new MemoryTable(cluster.clock),
        blobs: new MemoryBlobs(),
        monitor: { log() {}, count() {}, runEnded: async (event) => resolve(event), giveUp: reject },
        createSandbox,
        environment: {
          host: "localhost",
          cores: 1,
          memoryMb: 1024,
          scratchDir: join(folder, "scratch"),
          rssMb: () => 0,
        },
        driverMemoryMb: 1024,
      });
      store = new RunStore(platform);
      const conf = { "task.maxFailures": 1, "excludeOnFailure.enabled": false, "locality.wait": "0s" };
      store
        .putBundle(code)
        .then((bundle) => store.submit({ id: "cold", program: "main.js", bundle, args: { folder }, conf, cwd: folder }))
        .catch(reject);
    });
    const { error } = await store.summary("cold");
    if (error) throw reviveError(error);
    return decodeValue(await store.result("cold"));
  } finally {
    cluster.stop();
    await threads.close();
  }
}
