import { availableParallelism, hostname } from "node:os";
import { rssMb, spareMemoryMb } from "../../core/machine.ts";
import type { Monitor } from "../../core/ports.ts";
import { runWorker } from "../../engine/executor/executor.ts";
import { Sandboxes } from "../../engine/replay/sandboxes.ts";
import { makeScratchFolder, removeScratchFolder } from "../scratch-folder.ts";
import { awsPlatform } from "./aws-platform.ts";
import type { Connection } from "./client-options.ts";
import { readStack } from "./stack-backend.ts";

export interface WorkerOptions {
  /** Unset, all of the machine's. */
  readonly cores?: number;
  readonly rack?: string;
  /** The worker leaves when this aborts. */
  readonly signal: AbortSignal;
  /** Hears what the worker would log on Lambda. */
  readonly log: Monitor["log"];
}

/** Lends this machine to a stack as an executor with no deadline. Resolves once it has left. */
export async function joinStack(stackName: string, options: WorkerOptions, connection?: Connection): Promise<void> {
  const { cores = availableParallelism(), rack, signal, log } = options;
  const monitor: Monitor = { log, count: () => {}, runEnded: async () => {} };
  const platform = awsPlatform(await readStack(stackName, connection), { connection, monitor, isExecutor: true });
  const environment = { host: hostname(), rack, cores, memoryMb: spareMemoryMb(), signal, rssMb };
  const scratchDir = makeScratchFolder();
  const sandboxes = new Sandboxes(() => scratchDir);
  try {
    log("info", `Joining ${stackName}`, { host: environment.host, cores, memoryMb: environment.memoryMb });
    await runWorker(platform, sandboxes.create, { ...environment, scratchDir });
  } finally {
    await sandboxes.close();
    removeScratchFolder(scratchDir);
  }
}
