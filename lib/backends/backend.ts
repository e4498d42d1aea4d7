import type { Conf } from "../core/conf/settings.ts";
import type { Platform, SharedStore } from "../core/ports.ts";
import type { LikelyPackage } from "../core/require-package.ts";
import type { Submission } from "../engine/triggers/index.ts";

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
  /** The run that this one goes on from. */
  readonly retries?: string;
  /** What its sandboxes may begin to load. */
  readonly likely?: LikelyPackage | undefined;
}

export type LocalOptions = BackendOptions & { readonly home: string };

/** The runs of a master, seen from outside: for reading them, and for cancelling them. It starts nothing. */
export interface RunCatalog {
  /** Where their bookmarks are. */
  readonly shared: SharedStore;
  /** Between them, these hold every run: one for a stack, one for each local run. */
  platforms(): Promise<Platform[]>;
  /** The runs that were submitted since then, and perhaps others. It reads no run's records. */
  idsSince(at: number): Promise<string[]>;
  /** The platform that would hold this run, if there is one. */
  platformOf(runId: string): Promise<Platform | undefined>;
  /** Whether nothing is working on it. A local run that is orphaned and has not ended waits to be resumed. */
  isOrphaned(runId: string): Promise<boolean>;
  close(): Promise<void>;
}
