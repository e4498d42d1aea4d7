import { availableParallelism } from "node:os";
import { MIB, rssMb, spareMemoryMb } from "../../core/machine.ts";
import { DRIVER_HEAP_SHARE, driverHeapMb } from "../../engine/driver/driver-heap.ts";
import { resourcesFor } from "../../engine/executor/environment.ts";
import { Sandboxes } from "../../engine/replay/sandboxes.ts";
import type { Backend, LocalOptions } from "../backend.ts";
import type { LocalMaster } from "../master.ts";

/** More threads, or more than there are cores to load them, would slow a small run that may never use them. */
const MOST_PREWARMED = 4;

/** A cluster in this process, with its state in a folder. Only the program and its tasks run on other threads. */
export async function openLocalBackend({ cores }: LocalMaster, options: LocalOptions): Promise<Backend> {
  const { conf, likely } = options;
  const memoryMb = conf["executor.memory"] === undefined ? spareMemoryMb() : conf["executor.memory"] / MIB;
  const driverMemoryMb = conf["driver.memory"] / MIB / DRIVER_HEAP_SHARE;
  const { slots, heapMb } = resourcesFor(conf, { cores, memoryMb });
  const sandboxes = new Sandboxes();
  sandboxes.prewarm(1, driverHeapMb(conf, driverMemoryMb), likely);
  sandboxes.prewarm(Math.min(slots, MOST_PREWARMED, availableParallelism()), heapMb, likely);
  try {
    // The engine is loaded only now, so that the sandboxes load beside it.
    const { startInFolder } = await import("./folder-cluster.ts");
    return await startInFolder(options, { sandboxes, driverMemoryMb, machine: { cores, memoryMb, rssMb } });
  } catch (error) {
    await sandboxes.close();
    throw error;
  }
}
