import type { ErrorInfo } from "../errors.ts";
import type { RunWarning } from "./warnings.ts";

/** An encoded user value: the bytes themselves when they are few, or the object that holds them. */
export type Payload = Uint8Array | { readonly key: string };

/** The one object that a map task writes for all reducers. */
export interface MapOutput {
  readonly key: string;
  /** Bytes for each reducer. The blocks lie back to back, in this order. */
  readonly sizes: readonly number[];
  /** Equal for two attempts that wrote the same records, whatever memory each had. */
  readonly checksum: number;
}

export interface BlockId {
  readonly rddId: number;
  readonly partition: number;
}

export interface TaskMetrics {
  recordsRead: number;
  bytesRead: number;
  /** Records that `onInvalid: "skip"` left out. */
  recordsSkipped: number;
  /** Files that `onCorruptFile: "skip"` left out. */
  filesSkipped: number;
  /** What was read back from a cached or checkpointed RDD. */
  cacheRecordsRead: number;
  cacheBytesRead: number;
  shuffleRecordsRead: number;
  shuffleBytesRead: number;
  shuffleRecordsWritten: number;
  shuffleBytesWritten: number;
  recordsWritten: number;
  bytesWritten: number;
  bytesSpilled: number;
  resultBytes: number;
}

export function emptyMetrics(): TaskMetrics {
  return {
    recordsRead: 0,
    bytesRead: 0,
    recordsSkipped: 0,
    filesSkipped: 0,
    cacheRecordsRead: 0,
    cacheBytesRead: 0,
    shuffleRecordsRead: 0,
    shuffleBytesRead: 0,
    shuffleRecordsWritten: 0,
    shuffleBytesWritten: 0,
    recordsWritten: 0,
    bytesWritten: 0,
    bytesSpilled: 0,
    resultBytes: 0,
  };
}

/** From wherever they came: files, a cache or a shuffle. */
export function rowsIn(metrics: Partial<TaskMetrics> = {}): number {
  return (metrics.recordsRead ?? 0) + (metrics.cacheRecordsRead ?? 0) + (metrics.shuffleRecordsRead ?? 0);
}

export function bytesIn(metrics: Partial<TaskMetrics> = {}): number {
  return (metrics.bytesRead ?? 0) + (metrics.cacheBytesRead ?? 0) + (metrics.shuffleBytesRead ?? 0);
}

/** The input that tasks left out. */
export type Skipped = Pick<TaskMetrics, "recordsSkipped" | "filesSkipped">;

/** Amounts by accumulator id. */
export type AccumulatorValues = ReadonlyMap<number, number>;

/** What a successful attempt hands to the driver. The scheduler only carries it. */
export interface TaskOutput {
  readonly value: { readonly type: "result"; readonly payload: Payload } | ({ readonly type: "map" } & MapOutput);
  readonly accumulators?: AccumulatorValues;
  readonly warnings?: readonly RunWarning[];
  /** Repeated from its metrics, which the driver does not see, so that a retry can report it. */
  readonly skipped?: Skipped;
  readonly cached?: readonly BlockId[];
  readonly evicted?: readonly BlockId[];
}

export interface TaskSuccess extends TaskOutput {
  readonly partition: number;
  readonly executorId: string;
  readonly host: string;
}

export interface FetchFailed {
  readonly type: "FetchFailed";
  readonly shuffleId: number;
  readonly mapIndex: number;
  /** The object that could not be read. Absent when the map had no registered output. */
  readonly key?: string;
  readonly message: string;
}

export type LossCause = "timeout" | "memory" | "crash" | "neverStarted";

export type TaskEndReason =
  | { readonly type: "Success" }
  /**
   * `inputFile` is the file that the task was reading, if the error does not name it. If it had read all its input by
   * then, that is the first of them, and `moreFiles` counts the rest.
   */
  | {
      readonly type: "ExceptionFailure";
      readonly error: ErrorInfo;
      readonly permanent?: boolean;
      readonly inputFile?: string;
      readonly moreFiles?: number;
    }
  | FetchFailed
  | { readonly type: "TaskKilled"; readonly why: string }
  /** Handed back by its executor before it began. */
  | { readonly type: "TaskReturned" }
  /** Cut off by its executor's deadline. */
  | { readonly type: "TaskTimedOut" }
  | { readonly type: "ExecutorLostFailure"; readonly cause: LossCause };

export type Locality = "PROCESS_LOCAL" | "NODE_LOCAL" | "NO_PREF" | "RACK_LOCAL" | "ANY";

/** One stage attempt, as the driver submits it to the scheduler. */
export interface TaskSet {
  /** `stage.attempt`. */
  readonly id: string;
  readonly stageId: number;
  readonly attempt: number;
  /** The oldest active job that uses the stage. */
  readonly jobId: number;
  readonly pool?: string;
  readonly partitions: readonly number[];
  /** Location strings for each entry of `partitions`. Absent when no task has any. */
  readonly locations?: readonly (readonly string[])[];
}

export type TaskSetEnding =
  | { readonly type: "Succeeded" }
  | FetchFailed
  | { readonly type: "Aborted"; readonly error: ErrorInfo }
  /** The driver cancelled it, or submitted a newer attempt. */
  | { readonly type: "Withdrawn" };

/** What an executor needs to run any task of a set. */
export interface TaskSetRecord {
  /** The engine version that planned the tasks. No other version can run them. */
  readonly engine: number;
  readonly stageId: number;
  readonly attempt: number;
  readonly numTasks: number;
  /** The job whose view of the program the tasks take, and the number of outcomes delivered when it was submitted. */
  readonly jobId: number;
  readonly position: number;
  readonly fingerprint: string;
  /** The shuffle that the tasks write. Absent for a result stage. */
  readonly shuffleId?: number;
  /** The largest result, in bytes, that is sent inside a report instead of through the bucket. */
  readonly inlineLimit: number;
  readonly mapOutputs: ReadonlyMap<number, readonly (MapOutput | undefined)[]>;
}

export function taskSetId(stageId: number, attempt: number): string {
  return `${stageId}.${attempt}`;
}
