import { availableParallelism } from "node:os";
import { MIB, rssMb, spareMemoryMb } from "../../core/machine.ts";
import { DRIVER_HEAP_SHARE, driverHeapMb } from "../../engine/driver/driver-program.ts";
import { resourcesFor } from "../../engine/executor/environment.ts";
import type { ExecutorEnvironment } from "../../engine/executor/executor.ts";
import { Sandboxes } from "../../engine/replay/sandboxes.ts";
import { announceRestart } from "../../engine/scheduler/restart.ts";
import type { Backend, LocalOptions } from "../backend.ts";
import type { LocalMaster } from "../master.ts";
import { HomeStore } from "./home-store.ts";
import { InProcessCluster } from "./in-process-cluster.ts";
import { LocalMonitor } from "./local-monitor.ts";
import { RunFolder } from "./run-folder.ts";

/** More threads, or more than there are cores to load them, would slow a small run that may never use them. */
const MOST_PREWARMED = 4;

/** A cluster in this process, with its state in a folder. Only the program and its tasks run on other threads. */
export async function openLocalBackend({ cores }: LocalMaster, options: LocalOptions): Promise<Backend> {
  const { home, runId, conf, likely } = options;
  const cluster = new InProcessCluster();
  const folder = await RunFolder.open(
    home,
    runId,
    (body) => cluster.driverQueue.send(body),
    cluster.clock,
    options.retries,
  );
  const monitor = new LocalMonitor(folder.paths.log);
  const sandboxes = new Sandboxes();

  const environment: ExecutorEnvironment = {
    host: "localhost",
    cores,
    memoryMb: conf["executor.memory"] === undefined ? spareMemoryMb() : conf["executor.memory"] / MIB,
    scratchDir: folder.paths.scratch,
    rssMb,
  };
  const driverMemoryMb = conf["driver.memory"] / MIB / DRIVER_HEAP_SHARE;
  const { slots, heapMb } = resourcesFor(conf, environment);
  sandboxes.prewarm(1, driverHeapMb(conf, driverMemoryMb), likely);
  // A query is sampled and planned on one core, which leaves time to load one more.
  sandboxes.prewarm(Math.min(slots, MOST_PREWARMED, availableParallelism() - (likely ? 0 : 1)), heapMb, likely);
  const { table, blobs } = folder;
  const platform = cluster.start({
    table,
    blobs,
    shared: new HomeStore(home),
    monitor,
    createSandbox: sandboxes.create,
    environment,
    driverMemoryMb,
  });
  if (folder.resumed) await announceRestart(platform, runId);

  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    cluster.stop();
    await sandboxes.close();
    await folder.close();
  };
  return { platform, resumed: folder.resumed, broken: monitor.broken, close: () => (closing ??= close()) };
}
