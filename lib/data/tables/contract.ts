/**
 * What a table does, whichever API asks and however it is stored.
 *
 * | | Gives | Runs in |
 * |---|---|---|
 * | Describe | its columns and partitioning | the driver |
 * | Scan | splits, as plain data, of which each task reads its own | the driver |
 * | Write | descriptions of new files | tasks |
 * | Commit | those files in the table, or a refusal | the driver |
 */
import type { HeldBatch, Scanned } from "../../core/holdings.ts";
import type { BlobInfo } from "../../core/ports.ts";
import type { ActionSteps, Steps, TaskScope } from "../../core/runtime.ts";
import type { InputColumn } from "../columns/column-type.ts";
import type { Batches } from "../shuffle/batches.ts";
import type { SaveResult } from "./folder/publishing/save-files.ts";

/** All that differs between the APIs: an RDD wants records, and a query wants rows inside DuckDB. */
export interface Api {
  readonly description: unknown;
  /** The columns and rows that one scan needs. */
  readonly request: unknown;
  /** What a task reads with. */
  readonly scope: unknown;
  readonly rows: unknown;
}

/** A table to read. `Split` and `Common` are plain data, and all that its tasks learn from the driver. */
export interface Source<A extends Api, Split = unknown, Common = unknown> {
  /** In the driver, once, for the first action that needs it. Its I/O goes in steps, as does that of its methods. */
  open(steps: Steps): Promise<OpenTable<A, Split, Common>>;
  /** In a task. */
  read(splits: readonly Split[], scope: A["scope"], common: Common): A["rows"];
  /** How many rows `read` would give, where the files say so without being read. */
  count?(splits: readonly Split[], task: TaskScope): Promise<number>;
}

/** A table as it was when it was opened. Only the driver has one. */
export interface OpenTable<A extends Api, Split = unknown, Common = unknown> {
  /** What its bookmark gave, if it was opened with one. */
  readonly batch?: HeldBatch | undefined;
  /** What a run's saves must know of an Iceberg table. */
  readonly origin?: Pick<Scanned, "table" | "isUncommitted"> | undefined;
  describe(steps: Steps): Promise<A["description"]>;
  /** For a table that `describe` has only sampled: its description by the files that some scans read, or by all. */
  describeFor?(steps: Steps, requests: readonly A["request"][] | undefined): Promise<A["description"]>;
  scan(steps: Steps, request: A["request"]): Promise<Scan<Split, Common>>;
}

export interface Scan<Split = unknown, Common = unknown> {
  /** The splits of each partition. */
  readonly partitions: readonly (readonly Split[])[];
  /** Every task loads this, so it must not grow with the number of files. */
  readonly common: Common;
  readonly bytes: number;
  /** Those that are left after pruning. */
  readonly files: readonly BlobInfo[];
}

/** A table to write. `Jobs` is how each API lets the sink run tasks. */
export interface Sink<Jobs> {
  /** Checks the table, has tasks write files where no reader looks, and commits those of the winning attempts. */
  save(steps: ActionSteps, jobs: Jobs): Promise<SaveResult>;
}

/** The types that files give their columns, for a save to keep. Text has none. */
export type InputColumns = ReadonlyMap<string, InputColumn>;

/** The RDD API's side. A reader's options say which columns and folders it wants, so a scan asks for nothing more. */
export interface Records<T> extends Api {
  readonly description: InputColumns;
  readonly request: undefined;
  readonly scope: TaskScope;
  readonly rows: Batches<T>;
}

export type RecordSource<T> = Source<Records<T>>;
export type RecordSink<T> = Sink<RecordJobs<T>>;

export interface RecordJobs<T> {
  readonly run: WriteJob<T>;
  /** Those of the files that the records were made from. */
  inputColumns(): Promise<InputColumns>;
}

/** Runs one job that calls `write` on every partition, and returns what the winning attempts returned. */
export type WriteJob<T> = <W>(write: Write<T, W>, input?: WriteInput<T>) => Promise<W[]>;

export type Write<T, W> = (batches: Batches<T>, task: TaskScope) => Promise<W>;

/** What a job's tasks get in place of the RDD's own partitions: its records after a shuffle, or nothing. */
export type WriteInput<T> =
  | { readonly numPartitions: number; router(task: TaskScope): (record: T) => number }
  | { readonly emptyPartitions: number };
