import type { ExecutorEnvironment } from "../../engine/executor/executor.ts";
import type { Sandboxes } from "../../engine/replay/sandboxes.ts";
import { announceRestart } from "../../engine/scheduler/restart.ts";
import type { Backend, LocalOptions } from "../backend.ts";
import { HomeStore } from "./home-store.ts";
import { InProcessCluster } from "./in-process-cluster.ts";
import { LocalMonitor } from "./local-monitor.ts";
import { RunFolder } from "./run-folder.ts";

interface Means {
  readonly sandboxes: Sandboxes;
  readonly driverMemoryMb: number;
  readonly machine: Pick<ExecutorEnvironment, "cores" | "memoryMb" | "rssMb">;
}

/** Takes a run's folder, and starts a cluster on the state that is there. */
export async function startInFolder(
  { home, runId, retries }: LocalOptions,
  { sandboxes, driverMemoryMb, machine }: Means,
): Promise<Backend> {
  const cluster = new InProcessCluster();
  const folder = await RunFolder.open(home, runId, (body) => cluster.driverQueue.send(body), cluster.clock, retries);
  const monitor = new LocalMonitor(folder.paths.log);
  const platform = cluster.start({
    table: folder.table,
    blobs: folder.blobs,
    shared: new HomeStore(home),
    monitor,
    createSandbox: sandboxes.create,
    environment: { ...machine, host: "localhost", scratchDir: folder.paths.scratch },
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
