import type { Steps, TaskScope } from "../../core/runtime.ts";
import type { InputColumn } from "../columns/column-type.ts";
import type { SourcePlan } from "../formats/splits.ts";
import type { Batches } from "../shuffle/batches.ts";
import type { SaveResult } from "./folder/publishing/save-files.ts";

/** Files to read. */
export interface Source<T> {
  /** Lists the input in recorded steps, and cuts it into partitions. Called once, by the first action to need it. */
  plan(steps: Steps): Promise<SourcePlan<T>>;
}

export type Write<T, W> = (batches: Batches<T>, task: TaskScope) => Promise<W>;

/** What a job's tasks get in place of the RDD's own partitions: its records after a shuffle, or nothing. */
export type WriteInput<T> =
  | { readonly numPartitions: number; router(task: TaskScope): (record: T) => number }
  | { readonly emptyPartitions: number };

/** Runs one job that calls `write` on every partition, and returns what the winning attempts returned. */
export type WriteJob<T> = <W>(write: Write<T, W>, input?: WriteInput<T>) => Promise<W[]>;

/** Reads, in steps, the types of the columns in the files that the records were made from. */
export type InputColumns = () => Promise<ReadonlyMap<string, InputColumn>>;

/** A destination. */
export interface Sink<T> {
  /** Checks the destination, has the tasks stage their files, and publishes the winners. */
  save(steps: Steps, runJob: WriteJob<T>, inputColumns?: InputColumns): Promise<SaveResult>;
}
