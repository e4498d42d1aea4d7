import { checkArgument, checkFunctions, finite, text } from "../../core/checks.ts";
import { PermanentError } from "../../core/errors.ts";
import type { TaskContext } from "../../core/runtime.ts";
import type {
  BinaryOptions,
  CsvOptions,
  CsvRow,
  InputPath,
  JsonlOptions,
  JsonlRow,
  ListedFile,
  ParquetOptions,
  ParquetRow,
  ReadOptions,
  TextFileOptions,
  TextOptions,
  TextRow,
} from "../../data/formats/options.ts";
import type { RecordSource } from "../../data/tables/contract.ts";
import { transactionOf } from "../../data/tables/iceberg/transaction.ts";
import {
  binarySource,
  csvSource,
  jsonlSource,
  jsonSource,
  listingSource,
  parquetSource,
  textSource,
  wholeTextSource,
} from "../../data/tables/index.ts";
import { commit } from "./commit.ts";
import type { Hint } from "./inference.ts";
import { JobControl } from "./job-control.ts";
import { fromFiles, fromItems, fromRange } from "./operators/sources.ts";
import { union } from "./operators/union.ts";
import { checkPartitions } from "./partitioner.ts";
import { type Build, Plan } from "./plan.ts";
import { RDD } from "./rdd.ts";
import { type Accumulator, accumulator, type Broadcast, lazy } from "./shared-variables.ts";

/** What a program is given as `sc`: Spark's `SparkContext`. */
export class Context extends JobControl {
  /** The id of this run. In a retry it is still that of the first run, so names made from it stay the same. */
  get runId(): string {
    return this.state.runtime.originId;
  }

  /** Whether the run was started with `--dry-run`. It then publishes nothing, but `foreach` and `sc.once` still run. */
  get isDryRun(): boolean {
    return this.state.runtime.conf["run.dryRun"];
  }

  /** The number of partitions for a source that is given none: the setting `default.parallelism`. */
  get defaultParallelism(): number {
    return this.state.runtime.conf["default.parallelism"];
  }

  /** An RDD of items that the program holds. */
  parallelize<T extends Hint>(items: Iterable<T>, numPartitions: number = this.defaultParallelism): RDD<T> {
    checkArgument("The items of parallelize", items, ITERABLE);
    checkPartitions(numPartitions);
    const held = [...items];
    return this.#source("parallelize", (b) => fromItems(b, held, numPartitions));
  }

  /** An RDD with a partition for each item, and the hosts or executors where its task would best run. */
  makeRDD<T extends Hint>(items: readonly (readonly [item: T, locations: readonly string[]])[]): RDD<T> {
    checkArgument("The items of makeRDD", items, {
      expected: "an array of [item, locations] pairs",
      accepts: () =>
        Array.isArray(items) && items.every((pair) => Array.isArray(pair?.[1]) && pair[1].every(text.accepts)),
    });
    const held = items.map(([item]) => item);
    const locations = items.length > 0 ? items.map(([, places]) => [...places]) : undefined;
    return this.#source("makeRDD", (b) => fromItems(b, held, Math.max(1, held.length), locations));
  }

  /** An RDD with no records. */
  emptyRDD<T = never>(): RDD<T> {
    return this.#source("emptyRDD", (b) => fromItems<T>(b, [], 1));
  }

  /** The numbers from `start` up to, not including, `end`. They are made in the tasks, as they are needed. */
  range(start: number, end: number, step: number = 1, numPartitions: number = this.defaultParallelism): RDD<number> {
    checkArgument("The start of range", start, finite);
    checkArgument("The end of range", end, finite);
    checkArgument("The step of range", step, {
      expected: "a number other than 0",
      accepts: () => Number.isFinite(step) && step !== 0,
    });
    checkPartitions(numPartitions);
    const count = Math.max(0, Math.ceil((end - start) / step));
    checkArgument("The length of range", count, { expected: "below 2^53", accepts: Number.isSafeInteger });
    return this.#source("range", (b) => fromRange(b, start, step, count, numPartitions));
  }

  /** The records of all the RDDs. */
  union<T>(rdds: readonly RDD<T>[]): RDD<T> {
    checkArgument("The RDDs of union", rdds, { expected: "an array", accepts: Array.isArray });
    return rdds.length === 0 ? this.emptyRDD() : new RDD(RDD.planOver(this.state, "union", rdds, union));
  }

  /** The lines of text files. A path is a file, folder or glob, local or `s3://`, and `.gz` and `.zst` are unpacked. */
  textFile<const O extends TextFileOptions = TextFileOptions>(path: InputPath, options?: O): RDD<TextRow<O>> {
    return this.#files("textFile", textSource(path, options));
  }

  /** Each file as a `[path, text]` pair. */
  wholeTextFiles(path: InputPath, options?: TextOptions): RDD<[string, string]> {
    return this.#files("wholeTextFiles", wholeTextSource(path, options));
  }

  /** Each file as a `[path, bytes]` pair. */
  binaryFiles(path: InputPath, options?: BinaryOptions): RDD<[string, Uint8Array]> {
    return this.#files("binaryFiles", binarySource(path, options));
  }

  /** Each file's path, size, time and ETag. No file is opened. */
  listFiles(path: InputPath, options?: ReadOptions): RDD<ListedFile> {
    return this.#files("listFiles", listingSource(path, options));
  }

  /** The rows of CSV or TSV files, as objects of strings keyed by the header, or as `schema` makes them. */
  csv<const O extends CsvOptions = CsvOptions>(path: InputPath, options?: O): RDD<CsvRow<O>> {
    return this.#files("csv", csvSource(path, options));
  }

  /** The value on each line of JSON Lines files. */
  jsonl<const O extends JsonlOptions = JsonlOptions>(path: InputPath, options?: O): RDD<JsonlRow<O>> {
    return this.#files("jsonl", jsonlSource(path, options));
  }

  /** The values in JSON files, however they are laid out. An array at the top of a file gives its items. */
  json<const O extends JsonlOptions = JsonlOptions>(path: InputPath, options?: O): RDD<JsonlRow<O>> {
    return this.#files("json", jsonSource(path, options));
  }

  /** The rows of Parquet files, as objects. */
  parquet<const O extends ParquetOptions = ParquetOptions>(path: InputPath, options?: O): RDD<ParquetRow<O>> {
    return this.#files("parquet", parquetSource(path, options));
  }

  /**
   * Runs `fn` in the driver and records its result. Use it for I/O, and for anything else that could differ when the
   * body is replayed. Jobs and other calls continue meanwhile. It may run a second time if the driver dies before the
   * result is recorded.
   */
  once<T>(name: string, fn: () => T | Promise<T>): Promise<T> {
    checkArgument("The name given to once", name, text);
    checkFunctions("once", fn);
    this.state.requireBody("sc.once");
    const { written } = transactionOf(this.state.runtime.holdings);
    if (written !== undefined) {
      throw new PermanentError(
        `sc.once("${name}") was called while this run has uncommitted changes to ${written}. It could announce ` +
          "changes that are never committed. Call await sc.commit() first, or call sc.once before the write.",
      );
    }
    return this.state.runtime.once(name, fn);
  }

  /**
   * Commits the run's changes to Iceberg tables and closes its bookmarks' batches now, whatever was done with their
   * rows. A reader created afterwards gets the next batch.
   */
  commit(): Promise<void> {
    return commit(this.state);
  }

  /**
   * Returns a function for tasks to call. It runs `create` once in each worker and stores nothing, so use it for
   * secrets and clients.
   */
  lazy<T>(create: () => T): () => T {
    checkFunctions("lazy", create);
    this.state.requireBody("sc.lazy");
    return lazy(this.state, create);
  }

  /** A total that tasks can add to, and the body can read after an action. */
  accumulator(initial: number = 0): Accumulator {
    checkArgument("An accumulator's first value", initial, finite);
    this.state.requireBody("sc.accumulator");
    return accumulator(this.state, initial);
  }

  /** Wraps a value for tasks to read. Each worker holds it once, as it does any variable that a task captures. */
  broadcast<T>(value: T): Broadcast<T> {
    return Object.freeze({ value });
  }

  /** Inside a task: which one it is, and a signal that is aborted when it is killed. */
  taskContext(): TaskContext {
    const task = this.state.runtime.currentTask();
    if (!task) throw new PermanentError("sc.taskContext can be called only inside a task");
    return task.context;
  }

  #files<T>(name: string, source: RecordSource<T>): RDD<T> {
    return this.#source(name, (b) => fromFiles(b, source));
  }

  #source<T>(name: string, build: Build<T>): RDD<T> {
    return new RDD(new Plan(this.state, name, [], build));
  }
}

const ITERABLE = {
  expected: "an array or another iterable",
  accepts: (value: unknown): boolean => typeof value === "object" && Symbol.iterator in Object(value),
};
