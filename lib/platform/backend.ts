import { resolve } from "node:path";
import type { Conf } from "../conf/settings.ts";
import type { Submission } from "../triggers/index.ts";
import type { Master } from "./master.ts";
import type { Platform } from "./ports.ts";

/** Somewhere to submit a run. On the local masters it also does the work, so it stays open until the run ends. */
export interface Backend {
  readonly platform: Platform;
  /** Whether the run's id was already in use on this machine. If that run is unfinished, it has been resumed. */
  readonly resumed: boolean;
  /** Aborted, with the error as its reason, when a local backend can no longer move the run on. */
  readonly broken: AbortSignal;
  /** On a stack: starts a deployed program. Rejects with `UsageError` for a name that is not deployed. */
  submitDeployed?(submission: Submission): Promise<void>;
  /** Leaves no timer, thread or process. A local run that has not ended can be resumed later. */
  close(): Promise<void>;
}

export interface BackendOptions {
  readonly runId: string;
  /** The user's settings over `masterConf(master)`, parsed. */
  readonly conf: Conf;
  /** Where local runs are kept. Unset, `flintworkHome()`. */
  readonly home?: string;
}

/** The runs of a master, seen from outside: for reading them, and for cancelling them. It starts nothing. */
export interface RunCatalog {
  /** Between them, these hold every run: one for a stack, one for each local run. */
  platforms(): Promise<Platform[]>;
  /** The platform that would hold this run, if there is one. */
  platformOf(runId: string): Promise<Platform | undefined>;
  /** Whether nothing is working on it. A local run that is orphaned and has not ended waits to be resumed. */
  isOrphaned(runId: string): Promise<boolean>;
  close(): Promise<void>;
}

export function flintworkHome(): string {
  return resolve(process.env.FLINTWORK_HOME || ".flintwork");
}

/**
 * Open it before bundling the program, so that threads and emulators start meanwhile. Submit the run even when it is
 * `resumed`: a second request starts nothing. Rejects with `RunOwnedError` if another local process has this run.
 */
export async function openBackend(master: Master, options: BackendOptions): Promise<Backend> {
  const local = { ...options, home: options.home ?? flintworkHome() };
  switch (master.type) {
    case "local":
      return (await import("./local/local-backend.ts")).openLocalBackend(master, local);
    case "local-cluster":
      return (await import("./cluster/cluster-backend.ts")).openClusterBackend(master, local);
    case "aws":
      return (await import("./aws/stack-backend.ts")).openStackBackend(master.stack);
  }
}

/** All local masters share one catalog, so `local[*]` finds the runs of `local-cluster` too. */
export async function openCatalog(master: Master, home: string = flintworkHome()): Promise<RunCatalog> {
  if (master.type !== "aws") return new (await import("./local/local-catalog.ts")).LocalCatalog(home);
  const { platform, close } = await (await import("./aws/stack-backend.ts")).openStackBackend(master.stack);
  return {
    platforms: async () => [platform],
    platformOf: async () => platform,
    isOrphaned: async () => false,
    close,
  };
}
