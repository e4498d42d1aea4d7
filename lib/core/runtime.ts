import type { Conf } from "./conf/settings.ts";
import type { Holdings, Use } from "./holdings.ts";

import type { Blobs, CatalogService, Clock, SharedStore } from "./ports.ts";
import type { KeptSave, SaveAsked } from "./protocol/carried-work.ts";

import type { CancelTarget, JobGraph } from "./protocol/graph.ts";
import type { Contested } from "./protocol/runs.ts";
import type { BlockId, MapOutput, TaskMetrics } from "./protocol/tasks.ts";
import type { Transfer } from "./protocol/transfers.ts";
import type { Commit, Replaced } from "./protocol/work.ts";

/**
 * What the RDD API needs from whatever runs the program. The body is run again in the driver and in every executor,
 * so all that is built on this must make the same calls in the same order each time, and await nothing else.
 */
export interface Runtime extends Steps {
  /** The id of the first run. Its retries have the same one. */
  readonly originId: string;
  /** Jobs are numbered from 0 in the order submitted. */
  readonly nextJobId: number;
  /** Resolves with the job's merged result, or rejects with `JobFailedError`. */
  runJob<R>(job: Job<R>): Promise<R>;
  /** Like `step`, but jobs and other steps go on while `fn` runs. */
  once<T>(name: string, fn: () => T | Promise<T>): Promise<T>;
  /** Like `inDriver`, for work that also gives a share to each of many tasks. No replay loads the shares. */
  shareOut<Common, Share>(
    name: string,
    work: (steps: Steps) => Promise<Shares<Common, Share>>,
  ): Promise<SharedOut<Common, Share>>;
  /** Whether the code now running is the body's, which every replay repeats. */
  readonly isInBody: boolean;
  /** Reports an action that failed after the body returned, whether in a job or between its jobs and steps. */
  failedLate(error: unknown): void;
  /** Says that the outcome just given ends a commit. */
  markCommit(): void;
  /**
   * Abandons this execution of the body, and runs it again from its last commit. Each `sc.once` returns its earlier
   * result.
   */
  runAgain(): void;
  cancel(target: CancelTarget): void;
  unpersist(rddId: number): void;
  /** What winning tasks had added when the latest job or step ended. */
  accumulated(accumulatorId: number): number;
  /** The user's `file:line` that is calling now. */
  callSite(): string;
  /** The task that this thread is running, if any. */
  currentTask(): TaskScope | undefined;
}

/** Both are plain data. */
export interface Shares<Common, Share> {
  readonly common: Common;
  readonly shares: readonly Share[];
}

export interface SharedOut<Common, Share> {
  readonly common: Common;
  readonly count: number;
  /** The shares from `from` up to, not including, `to`, in at most one request. */
  fetch(from: number, to: number, task: Pick<TaskScope, "blobs">): Promise<Share[]>;
}

/** Recorded work in the driver. */
export interface Steps {
  readonly runId: string;
  readonly conf: Conf;
  /** What relative paths start from. Absent where the run cannot reach a local disk. */
  readonly cwd: string | undefined;
  /**
   * Runs `fn` in the driver, at least once, and gives every replay its recorded result or error. Steps run one at a
   * time, in the order requested, and the driver does nothing else meanwhile. A cancelled or failed run waits for an
   * `atomic` step, and for the atomic steps that directly follow it.
   *
   * `inputs` must list everything that `fn` takes from the program, such as paths, options and a query's text. A retry
   * reuses the step, and what follows it, only if they are equal. The inputs and results of the action's earlier steps
   * need not be listed.
   */
  step<T>(
    name: string,
    inputs: readonly unknown[],
    fn: (io: StepIo) => T | Promise<T>,
    options?: StepOptions,
  ): Promise<T>;
  /**
   * Runs a part of the body in the driver alone, and gives every replay its result, which must be plain data, or its
   * error. Tasks neither run `work` nor load its steps' results, so they never see what it changes. It asks for its
   * steps through the `steps` that it is given, and runs no job. Inside another such part it is only a call.
   */
  inDriver<T>(name: string, work: (steps: Steps) => Promise<T>): Promise<T>;
  /** Marks a folder of `files`, ending in `/`, for deletion once no run, retry or half-written output needs it. */
  temporary(folder: string): void;
  /** Adds facts about the next job or step that a retry needs, and that its name and shape do not show. */
  mention(mention: Mention): void;
  /**
   * Tasks' replays list and publish nothing, so their holdings are incomplete. Only code inside `inDriver` may act on
   * them.
   */
  readonly holdings: Holdings;
  /**
   * Every save calls this first. If it returns a result, an older engine already did the save, and it must not be
   * repeated.
   */
  beginSave(asked: SaveAsked): Promise<KeptSave | undefined> | undefined;
  /** Puts a batch that was taken, or a save that was published, in the run's history. For the body. */
  transferred(transfer: Transfer): void;
  /** Puts a warning in the run's history, once however often it is raised. For the body, a step or a job's merge. */
  warn(topic: string, message: string): void;
}

/** The steps of one action. */
export interface ActionSteps extends Steps {
  readonly use: Use;
}

export interface Mention {
  /** The data that it depends on, such as paths and options. A retry keeps it, and what follows, only if that is equal. */
  readonly about?: unknown;
  /** The program's own code has run, so what follows is no later part of an action under way. */
  readonly byProgram?: boolean;
  /** Every retry runs the step again, and keeps what follows only if it gives the same result. */
  readonly again?: boolean;
  /** Refers to the step that has just ended: its result fails the action, so a retry must run it again. */
  readonly isFailure?: boolean;
  readonly commits?: Commit;
  /** Given with `commits`, so that a retry does not replace what a newer run has published. */
  readonly replaces?: Replaced | undefined;
  /** Marks a job whose result points to objects in the run's scratch folder. */
  readonly holdsScratch?: boolean;
}

/** The longest pause between checks while waiting for another run. */
export const LONGEST_PAUSE_SECONDS = 8;

export interface StepOptions {
  readonly atomic?: boolean;
  /** Whole seconds to let pass first, with no function running. Such a step is never atomic. */
  readonly delaySeconds?: number;
  /** A bookmark's name. The delay then goes on for as long as another run is working on that bookmark. */
  readonly untilFree?: string | undefined;
  /** What the delay is for, to be shown. */
  readonly waitsFor?: Contested | undefined;
}

export interface StepIo {
  readonly files: Blobs;
  readonly shared: SharedStore;
  readonly catalogs: CatalogService;
  readonly clock: Pick<Clock, "now" | "uniqueId">;
}

/** One action, with the functions that the graph leaves out. */
export interface Job<R = unknown> {
  readonly graph: JobGraph;
  /** Computes one of `graph.partitions`, and returns the encoded result. */
  runResultTask(task: TaskScope): Promise<Uint8Array>;
  /** Computes one partition of a shuffle's parent, and writes it under `task.blobPrefix`. */
  runMapTask(shuffleId: number, task: TaskScope): Promise<MapOutput>;
  /** Runs in the driver, on results in the order of `graph.partitions`. Only what it returns is recorded. */
  merge(results: readonly Uint8Array[]): R;
}

/** What `sc.taskContext()` returns. */
export interface TaskContext {
  readonly stageId: number;
  readonly stageAttempt: number;
  readonly partitionId: number;
  readonly attemptNumber: number;
  readonly executorId: string;
  readonly host: string;
  /** Aborted when the task is killed. */
  readonly signal: AbortSignal;
}

/** A cached partition: encoded chunks in memory, or the same chunks back to back in a file. */
export type Block = { readonly chunks: readonly Uint8Array[] } | { readonly file: string };

/** The executor's cache, shared by its threads. It evicts the least recently used. */
export interface BlockStore {
  get(id: BlockId): Promise<Block | undefined>;
  /** Takes over a file. With `useDisk`, chunks that are evicted go to disk instead of being dropped. */
  put(id: BlockId, block: Block, useDisk: boolean): Promise<void>;
}

/** All that one task attempt may touch. */
export interface TaskScope {
  readonly context: TaskContext;
  /** Unique in the run. */
  readonly taskId: number;
  readonly conf: Conf;
  readonly blobs: Blobs;
  /** Unique to this attempt. Objects whose keys start with it are deleted when the run ends. */
  readonly blobPrefix: string;
  readonly files: Blobs;
  readonly blocks: BlockStore;
  readonly clock: Pick<Clock, "now" | "sleep">;
  /** The task's share of `executor.memory` in bytes, which is also its thread's heap limit. */
  readonly memory: number;
  /** How many of the stage's tasks can be running at once, at most. */
  readonly maxConcurrentTasks: number;
  readonly metrics: TaskMetrics;
  /** The input file that the records now passing through came from, so that an error can name it. */
  inputFile?: string;
  /** Amounts added by this attempt, by accumulator id. */
  readonly accumulators: Map<number, number>;
  /** Another pass already counts the current records, so the program's accumulators ignore them. */
  isRecount?: boolean;
  /** Lives as long as the thread serves this run. It holds `sc.lazy` values, by id. */
  readonly lazyValues: Map<number, unknown>;
  /** Each map's output; `undefined` where it has been lost, which the reader reports with `FetchFailedError`. */
  mapOutputs(shuffleId: number): readonly (MapOutput | undefined)[];
  /** An earlier job, with the program's variables as they stood when it was submitted. */
  jobAt(jobId: number): Promise<Job>;
  /** A new path on local disk, removed when the attempt ends. */
  scratchFile(): string;
  /** Called once a batch. It publishes `metrics` now and then, and throws if the task has been killed. */
  progress(): void;
  /** Puts a warning in the run's history if this attempt wins, once however many tasks raise the same words. */
  warn(topic: string, message: string): void;
}
