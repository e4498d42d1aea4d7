import {
  between,
  checkArgument,
  checkFunctions,
  checkNoMore,
  checkOptions,
  finite,
  flag,
  oneOf,
  text,
  wholeFrom,
} from "../../core/checks.ts";
import { FlintworkError } from "../../core/errors.ts";
import { flagged } from "../../core/holdings.ts";
import { preview } from "../../core/preview.ts";
import { copier } from "../../data/codec/values.ts";
import type { CsvSaveOptions, ParquetSaveOptions, SaveOptions } from "../../data/formats/options.ts";
import type { Combiner } from "../../data/shuffle/aggregator.ts";
import { drain } from "../../data/shuffle/batches.ts";
import { keptBatches } from "../../data/shuffle/flow.ts";
import type { Outer } from "../../data/shuffle/join-terms.ts";
import { KeyTable } from "../../data/shuffle/key-table.ts";
import { keyOf, keysEqual, valueIn } from "../../data/shuffle/keys.ts";
import { PartitionIterator } from "../../data/shuffle/record-buffer.ts";
import type { Compare } from "../../data/shuffle/sorted-runs.ts";
import type { RecordSink } from "../../data/tables/contract.ts";
import type { SaveResult } from "../../data/tables/folder/publishing/save-files.ts";
import {
  type NamedFile,
  type NamedFilesOptions,
  namedFilesSink,
} from "../../data/tables/folder/sinks/named-files-sink.ts";
import { csvSink, jsonlSink, parquetSink, textSink } from "../../data/tables/index.ts";
import { Action, type Intent } from "./action.ts";
import { beforeEffect } from "./commit.ts";
import { type Add, aggregation, type Hint, type Sum } from "./inference.ts";
import type { Node, StorageLevel, StoredPartition } from "./node.ts";
import {
  asKeys,
  broadcastJoin,
  cogroup,
  combineByKey,
  distinctKeys,
  filterByKeys,
  groupByKey,
  join,
  keysOf,
  TALLY,
} from "./operators/by-key.ts";
import { cartesian, coalesce, glom, zipPartitions, zipRecords } from "./operators/combine.ts";
import { asIs, byKey, checkedValue, type Pair, repartition } from "./operators/exchange.ts";
import {
  ASYNC_RULES,
  type AsyncOptions,
  type Called,
  MAP_ASYNC_RULES,
  type MapAsyncOptions,
  mapAsync,
} from "./operators/map-async.ts";
import { keyed, numbered, piped, resultsOf, through, transformed, type Yielded } from "./operators/narrow.ts";
import { filterOperator, flatMapOperator, iterable, mapOperator, reshape, settled } from "./operators/per-record.ts";
import { randomFor, randomSeed, sampleOperator } from "./operators/sampling.ts";
import { evenRanges, sortWithin } from "./operators/sorting.ts";
import { startsOf, take, takeSample } from "./operators/take.ts";
import { treeLevels } from "./operators/tree.ts";
import { union } from "./operators/union.ts";
import {
  checkPartitioning,
  checkPartitions,
  choosePartitioner,
  type Partitioning,
  partitionCount,
  partitionOf,
} from "./partitioner.ts";
import { type Builder, Plan } from "./plan.ts";
import type { ProgramState } from "./program-state.ts";
import type { Reducer } from "./rdd-job.ts";
import {
  aggregating,
  callEach,
  collecting,
  collectingMap,
  counting,
  countingEach,
  forEffect,
  least,
  only,
  order,
  reducing,
} from "./reducers.ts";
import { save } from "./save.ts";
import { bucketing, type Stats, summarizing, summing } from "./statistics.ts";
import { writeCheckpoint } from "./storage.ts";

type Pairs<K, V> = RDD<Pair<K, V>>;
type Built<U> = Node<U> | Promise<Node<U>>;

const NOT_A_COMPARATOR = { expected: "a function of one record, such as (row) => row.age", accepts: () => false };

// Each method only checks its arguments and names its plan. The work is in `operators/` and `reducers.ts`.

/** A collection of records in partitions, which tasks compute in parallel. */
export class RDD<T> {
  constructor(private readonly plan: Plan<T>) {}

  /** @internal */
  get [Symbol.toStringTag](): string {
    return "RDD";
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return "[RDD: call an action for its records]";
  }

  // Transformations of any records. Nothing runs until an action needs it.

  /** Applies `fn` to each record. For an asynchronous function, use `mapAsync`. */
  map<U extends Hint>(fn: (record: T) => U): RDD<U> {
    checkFunctions("map", fn);
    return this.derive("map", (b, node) => piped(b, node, false, () => mapOperator("map", fn)));
  }

  /** Applies `fn` to each record, and gives all that each call returns or yields. */
  flatMap<U extends Hint>(fn: (record: T) => Iterable<U>): RDD<U> {
    checkFunctions("flatMap", fn);
    return this.derive("flatMap", (b, node) => piped(b, node, false, () => flatMapOperator("flatMap", fn)));
  }

  /** The records for which `keep` returns true. A type guard narrows their type. */
  filter<S extends T>(keep: (record: T) => record is S): RDD<S>;
  filter(keep: (record: T) => unknown): RDD<T>;
  filter(keep: (record: T) => unknown): RDD<T> {
    checkFunctions("filter", keep);
    return this.derive("filter", (b, node) => piped(b, node, true, () => filterOperator("filter", keep)));
  }

  /**
   * Like `map`, for asynchronous functions such as calls to a service. Several calls run at once, and records keep
   * their order.
   */
  mapAsync<U extends Hint>(
    fn: (record: T) => U | Promise<U>,
    options: MapAsyncOptions & { readonly onError: "keep" },
  ): RDD<Called<T, U>>;
  mapAsync<U extends Hint>(
    fn: (record: T) => U | Promise<U>,
    options?: MapAsyncOptions & { readonly onError?: "fail" | "skip" },
  ): RDD<U>;
  mapAsync(fn: (record: T) => unknown, options: MapAsyncOptions = {}): RDD<unknown> {
    checkFunctions("mapAsync", fn);
    checkOptions(options, MAP_ASYNC_RULES);
    return this.derive("mapAsync", (b, node) => {
      const called = transformed(b, node, false, (input, _, task) => mapAsync(keptBatches(input), fn, options, task));
      called.reads = flagged(node.reads ?? [], {
        isCalled: true,
        ...(options.onError === "skip" && { isFiltered: true }),
      });
      return called;
    });
  }

  /** Applies `fn`, which may be asynchronous, to each partition. Its records stream in, and can be read once. */
  mapPartitions<U extends Hint>(
    fn: (records: IterableIterator<T>) => Yielded<U>,
    preservesPartitioning: boolean = false,
  ): RDD<U> {
    checkFunctions("mapPartitions", fn);
    return this.eachPartition("mapPartitions", (_, records) => fn(records), preservesPartitioning);
  }

  /** Like `mapPartitions`, with the partition's number first. */
  mapPartitionsWithIndex<U extends Hint>(
    fn: (index: number, records: IterableIterator<T>) => Yielded<U>,
    preservesPartitioning: boolean = false,
  ): RDD<U> {
    checkFunctions("mapPartitionsWithIndex", fn);
    return this.eachPartition("mapPartitionsWithIndex", fn, preservesPartitioning);
  }

  /** Each partition as one array. */
  glom(): RDD<T[]> {
    return this.derive("glom", (b, node) => transformed(b, node, false, (input, _, task) => glom(input, task)));
  }

  /** Pairs each record with its key: `[key(record), record]`. */
  keyBy<K extends Hint>(key: (record: T) => K): RDD<[K, T]> {
    checkFunctions("keyBy", key);
    return this.derive("keyBy", (b, node) => keyed(b, node, key));
  }

  /** Gathers the records that have each key into an array. */
  groupBy<K extends Hint>(key: (record: T) => K, partitioning?: Partitioning<K>): RDD<[K, T[]]> {
    checkFunctions("groupBy", key);
    checkPartitioning(partitioning);
    return this.derive("groupBy", (b, node) => groupByKey(b, keyed(b, node, key), partitioning));
  }

  /** Sorts by the natural order of a key: a number, string, date, or array of them. Ties keep their order. */
  sortBy(key: (record: T) => unknown, ascending: boolean = true, numPartitions?: number): RDD<T> {
    checkFunctions("sortBy", key);
    checkArgument("ascending", ascending, flag);
    checkPartitions(numPartitions);
    if (key.length === 2) checkArgument("The key of sortBy", key, NOT_A_COMPARATOR);
    return this.derive("sortBy", async (b, node) => {
      const pairs = keyed(b, node, key);
      const sorted = sortWithin(b, pairs, await evenRanges(b, pairs, ascending, numPartitions), ascending);
      return piped(b, sorted, false, () => reshape((pair) => pair[1]));
    });
  }

  /** Each record once, compared by value. */
  distinct(numPartitions?: number): RDD<T> {
    checkPartitions(numPartitions);
    return this.derive("distinct", (b, node) => keysOf(b, distinctKeys(b, asKeys(b, node), numPartitions)));
  }

  /** The records of both RDDs, duplicates included. */
  union<U = T>(other: RDD<U>, ...extra: []): RDD<T | U> {
    checkNoMore("union", extra, "For more RDDs, use sc.union([a, b, c]).");
    return this.deriveWith("union", other, (b, node, more) => union<T | U>(b, [node, more]));
  }

  /** The records that are in both RDDs, each once. */
  intersection(other: RDD<T>, numPartitions?: number): RDD<T> {
    checkPartitions(numPartitions);
    return this.deriveWith("intersection", other, (b, node, others) => {
      const [left, right] = [asKeys(b, node), asKeys(b, others)];
      const partitioner = choosePartitioner(numPartitions, [left, right]);
      return keysOf(b, filterByKeys(b, distinctKeys(b, left, partitioner), right, "present", partitioner));
    });
  }

  /** The records that are not in `other`, duplicates included. */
  subtract(other: RDD<T>, numPartitions?: number): RDD<T> {
    checkPartitions(numPartitions);
    return this.deriveWith("subtract", other, (b, node, others) =>
      keysOf(b, filterByKeys(b, asKeys(b, node), asKeys(b, others), "absent", numPartitions)),
    );
  }

  /** Every pair of a record of this RDD and one of `other`. */
  cartesian<U>(other: RDD<U>): RDD<[T, U]> {
    return this.deriveWith("cartesian", other, cartesian);
  }

  /** Pairs the records by position. Both RDDs must have as many partitions, and as many records in each. */
  zip<U>(other: RDD<U>): RDD<[T, U]> {
    return this.deriveWith("zip", other, (b, node, others) => zipPartitions(b, node, others, zipRecords));
  }

  /** Applies `fn` to each partition together with the one of the same number in `other`. */
  zipPartitions<U, V extends Hint>(
    other: RDD<U>,
    fn: (records: IterableIterator<T>, others: IterableIterator<U>) => Yielded<V>,
  ): RDD<V> {
    checkFunctions("zipPartitions", fn);
    return this.deriveWith("zipPartitions", other, (b, node, others) => zipPartitions(b, node, others, fn));
  }

  /** Pairs each record with its position, from 0. It runs a job to count the partitions, if there are several. */
  zipWithIndex(): RDD<[T, number]> {
    return this.derive("zipWithIndex", async (b, node) => {
      const partitions = Array.from({ length: node.numPartitions - 1 }, (_, index) => index);
      const options = { partitions, origin: b, recounts: node };
      const counts = partitions.length > 0 ? await b.action.runJob(node, countingEach, options) : [];
      const starts = startsOf(counts);
      return numbered(b, node, (partition) => starts[partition] as number, 1);
    });
  }

  /** Pairs each record with a number that no other has. The numbers have gaps, and no job is run to find them. */
  zipWithUniqueId(): RDD<[T, number]> {
    return this.derive("zipWithUniqueId", (b, node) => numbered(b, node, (first) => first, node.numPartitions));
  }

  /** Keeps each record with probability `fraction`. With replacement, each appears `fraction` times on average. */
  sample(withReplacement: boolean, fraction: number, seed: number = randomSeed()): RDD<T> {
    checkArgument("withReplacement", withReplacement, flag);
    checkArgument("The fraction", fraction, between(0, withReplacement ? Infinity : 1));
    checkArgument("The seed", seed, finite);
    return this.derive("sample", (b, node) =>
      piped(b, node, true, (partition) =>
        sampleOperator<T>(withReplacement, () => fraction, randomFor(seed, partition)),
      ),
    );
  }

  /** Splits the records at random into several RDDs, in proportion to `weights`. */
  randomSplit<const W extends readonly number[]>(weights: W, seed: number = randomSeed()): { [I in keyof W]: RDD<T> } {
    checkArgument("The weights", weights, {
      expected: "an array of numbers from 0, not all 0",
      accepts: () => Array.isArray(weights) && weights.every(between(0, Infinity).accepts) && weights.some(Boolean),
    });
    checkArgument("The seed", seed, finite);
    const edges = startsOf(weights).map((edge, _, all) => edge / (all.at(-1) as number));
    const split = (low: number, high: number): RDD<T> =>
      this.derive("randomSplit", (b, node) =>
        piped(b, node, true, (partition) => {
          const random = randomFor(seed, partition);
          const isInside = (drawn: number): boolean => drawn >= low && drawn < high;
          return filterOperator("randomSplit", () => isInside(random()));
        }),
      );
    return weights.map((_, i) => split(edges[i] as number, edges[i + 1] as number)) as { [I in keyof W]: RDD<T> };
  }

  /** Shuffles the records evenly into `numPartitions` partitions. */
  repartition(numPartitions: number): RDD<T> {
    checkArgument("numPartitions", numPartitions, partitionCount);
    return this.derive("repartition", (b, node) => repartition(b, node, numPartitions));
  }

  /** Joins neighbouring partitions until there are at most `numPartitions`. With `shuffle`, it is `repartition`. */
  coalesce(numPartitions: number, shuffle: boolean = false): RDD<T> {
    checkArgument("numPartitions", numPartitions, partitionCount);
    checkArgument("shuffle", shuffle, flag);
    return this.derive("coalesce", (b, node) => (shuffle ? repartition : coalesce)(b, node, numPartitions));
  }

  // Transformations of `[key, value]` pairs. Keys are compared by value.

  /** The key of each pair. */
  keys<K, V>(this: Pairs<K, V>): RDD<K> {
    return this.derive("keys", keysOf);
  }

  /** The value of each pair. */
  values<K, V>(this: Pairs<K, V>): RDD<V> {
    return this.derive("values", (b, node) => piped(b, node, false, () => reshape(checkedValue)));
  }

  /** Applies `fn` to each value. Unlike `map`, it keeps the partitioner, which can save a shuffle later. */
  mapValues<K, V, U extends Hint>(this: Pairs<K, V>, fn: (value: V) => U): RDD<[K, U]> {
    checkFunctions("mapValues", fn);
    const mapPair = (pair: Pair<K, V>): [K, U] => [keyOf(pair), settled("mapValues", fn(valueIn(pair)))];
    return this.derive("mapValues", (b, node) => piped(b, node, true, () => mapOperator("mapValues", mapPair)));
  }

  /** Pairs each key with every value that `fn` returns or yields for it, and keeps the partitioner. */
  flatMapValues<K, V, U extends Hint>(this: Pairs<K, V>, fn: (value: V) => Iterable<U>): RDD<[K, U]> {
    checkFunctions("flatMapValues", fn);
    function* expand(pair: Pair<K, V>): Generator<[K, U]> {
      const key = keyOf(pair);
      for (const value of iterable("flatMapValues", fn(valueIn(pair)))) yield [key, settled("flatMapValues", value)];
    }
    return this.derive("flatMapValues", (b, node) => piped(b, node, true, () => flatMapOperator(b.name, expand)));
  }

  /** Combines each key's values with an associative function, before the shuffle as well as after it. */
  reduceByKey<K, V>(this: Pairs<K, V>, fn: (a: V, b: V) => V, partitioning?: Partitioning<K>): RDD<[K, V]> {
    checkFunctions("reduceByKey", fn);
    return this.combine("reduceByKey", { create: (value: V) => value, add: fn, merge: fn }, partitioning);
  }

  /** Like `reduceByKey`, but each key starts from a copy of `zero` in each partition. */
  foldByKey<K, V>(
    this: Pairs<K, V>,
    zero: NoInfer<V>,
    fn: (a: V, b: V) => V,
    partitioning?: Partitioning<K>,
  ): RDD<[K, V]> {
    checkFunctions("foldByKey", fn);
    const fresh = copier(zero);
    return this.combine("foldByKey", { create: (value: V) => fn(fresh(), value), add: fn, merge: fn }, partitioning);
  }

  /** Adds each key's values to a copy of `zero`, and merges the sums. Both functions may change their first argument. */
  aggregateByKey<K, V, U>(
    this: Pairs<K, V>,
    zero: Sum<U>,
    add: Add<U, V>,
    merge: Add<U, U>,
    partitioning?: Partitioning<K>,
  ): RDD<[K, U]> {
    const [first, addOne, both] = aggregation<U, V>("aggregateByKey", zero, add, merge);
    const fresh = copier(first);
    const create = (value: V): U => addOne(fresh(), value);
    return this.combine("aggregateByKey", { create, add: addOne, merge: both }, partitioning);
  }

  /** Like `aggregateByKey`, but `create` makes each sum from a key's first value. */
  combineByKey<K, V, C extends Hint>(
    this: Pairs<K, V>,
    create: (value: V) => C,
    add: (combined: C, value: V) => C,
    merge: (a: C, b: C) => C,
    partitioning?: Partitioning<K>,
  ): RDD<[K, C]> {
    checkFunctions("combineByKey", create, add, merge);
    return this.combine("combineByKey", { create, add, merge }, partitioning);
  }

  /** Gathers each key's values into an array, in their order. One key's values must fit in a task's memory. */
  groupByKey<K, V>(this: Pairs<K, V>, partitioning?: Partitioning<K>): RDD<[K, V[]]> {
    checkPartitioning(partitioning);
    return this.derive("groupByKey", (b, node) => groupByKey(b, node, partitioning));
  }

  /** For each key in any of the RDDs, the values that each of them has. */
  cogroup<K, V, W>(this: Pairs<K, V>, other: Pairs<K, W>, partitioning?: Partitioning<K>): RDD<[K, [V[], W[]]]>;
  cogroup<K, V, W, X>(
    this: Pairs<K, V>,
    second: Pairs<K, W>,
    third: Pairs<K, X>,
    partitioning?: Partitioning<K>,
  ): RDD<[K, [V[], W[], X[]]]>;
  cogroup(this: RDD<Pair>, other: RDD<Pair>, ...rest: unknown[]): RDD<unknown> {
    const inputs = rest[0] instanceof RDD ? [this, other, rest.shift() as RDD<Pair>] : [this, other];
    const partitioning = rest[0] as Partitioning | undefined;
    checkPartitioning(partitioning);
    return new RDD(RDD.planOver(this.plan.state, "cogroup", inputs, (b, all) => cogroup(b, all, partitioning)));
  }

  /** Every pair of values that share a key. It is quickest with the smaller RDD as `other`. */
  join<K, V, W>(this: Pairs<K, V>, other: Pairs<K, W>, partitioning?: Partitioning<K>): RDD<[K, [V, W]]> {
    return this.joinAs("join", other, { left: false, right: false }, partitioning);
  }

  /** Like `join`, but a pair with no match in `other` is kept, with `undefined` for the missing value. */
  leftOuterJoin<K, V, W>(
    this: Pairs<K, V>,
    other: Pairs<K, W>,
    partitioning?: Partitioning<K>,
  ): RDD<[K, [V, W | undefined]]> {
    return this.joinAs("leftOuterJoin", other, { left: true, right: false }, partitioning);
  }

  /** Like `join`, but a pair of `other` with no match is kept, with `undefined` for the missing value. */
  rightOuterJoin<K, V, W>(
    this: Pairs<K, V>,
    other: Pairs<K, W>,
    partitioning?: Partitioning<K>,
  ): RDD<[K, [V | undefined, W]]> {
    return this.joinAs("rightOuterJoin", other, { left: false, right: true }, partitioning);
  }

  /** Like `join`, but a pair of either RDD with no match is kept, with `undefined` for the missing value. */
  fullOuterJoin<K, V, W>(
    this: Pairs<K, V>,
    other: Pairs<K, W>,
    partitioning?: Partitioning<K>,
  ): RDD<[K, [V | undefined, W | undefined]]> {
    return this.joinAs("fullOuterJoin", other, { left: true, right: true }, partitioning);
  }

  /** A `join`, or a `leftOuterJoin`, with no shuffle: every task gets all of `small`, which must fit in its memory. */
  broadcastJoin<K, V, W>(this: Pairs<K, V>, small: Pairs<K, W>, how?: "inner"): RDD<[K, [V, W]]>;
  broadcastJoin<K, V, W>(this: Pairs<K, V>, small: Pairs<K, W>, how: "left"): RDD<[K, [V, W | undefined]]>;
  broadcastJoin(this: RDD<Pair>, small: RDD<Pair>, how: "inner" | "left" = "inner"): RDD<unknown> {
    checkArgument("The kind of join", how, oneOf("inner", "left"));
    return this.deriveWith("broadcastJoin", small, (b, node, right) => broadcastJoin(b, node, right, how === "left"));
  }

  /** The pairs whose keys are not in `other`. */
  subtractByKey<K, V, W>(this: Pairs<K, V>, other: Pairs<K, W>, partitioning?: Partitioning<K>): RDD<[K, V]> {
    checkPartitioning(partitioning);
    return this.deriveWith("subtractByKey", other, (b, node, keys) =>
      filterByKeys(b, node, keys, "absent", partitioning),
    );
  }

  /** Moves each pair to its key's partition. Later joins and reductions by the same partitioner need no shuffle. */
  partitionBy<K, V>(this: Pairs<K, V>, partitioning: Partitioning<K>, ...extra: []): RDD<[K, V]> {
    checkNoMore("partitionBy", extra, "To place the keys yourself, pass { numPartitions, getPartition }.");
    checkPartitioning(partitioning ?? null);
    return this.derive("partitionBy", (b, node) => byKey(b, node, choosePartitioner(partitioning, []), asIs)) as RDD<
      [K, V]
    >;
  }

  /** Like `partitionBy`, into ranges of keys that hold about as many pairs each. It runs a job to sample the keys. */
  partitionByRange<K, V>(this: Pairs<K, V>, numPartitions?: number): RDD<[K, V]> {
    checkPartitions(numPartitions);
    return this.derive("partitionByRange", async (b, node) =>
      byKey(b, node, await evenRanges(b, node, true, numPartitions), asIs),
    ) as RDD<[K, V]>;
  }

  /** Sorts by the natural order of the keys. Ties keep their order. It runs a job to sample the keys. */
  sortByKey<K, V>(this: Pairs<K, V>, ascending: boolean = true, numPartitions?: number): RDD<[K, V]> {
    checkArgument("ascending", ascending, flag);
    checkPartitions(numPartitions);
    return this.derive("sortByKey", async (b, node) =>
      sortWithin(b, node, await evenRanges(b, node, ascending, numPartitions), ascending),
    );
  }

  /** Like `partitionBy`, with each partition sorted by key. */
  repartitionAndSortWithinPartitions<K, V>(this: Pairs<K, V>, partitioning: Partitioning<K>): RDD<[K, V]> {
    checkPartitioning(partitioning ?? null);
    return this.derive("repartitionAndSortWithinPartitions", (b, node) =>
      sortWithin(b, node, choosePartitioner(partitioning, []), true),
    );
  }

  /** Like `sample`, with a fraction for each key. Keys that are not in `fractions` are left out. */
  sampleByKey<K, V>(
    this: Pairs<K, V>,
    withReplacement: boolean,
    fractions: ReadonlyMap<K, number>,
    seed: number = randomSeed(),
  ): RDD<[K, V]> {
    checkArgument("withReplacement", withReplacement, flag);
    checkArgument("The fractions", fractions, { expected: "a Map", accepts: (value) => value instanceof Map });
    checkArgument("The seed", seed, finite);
    const table = new KeyTable<K>();
    const byIndex: number[] = [];
    for (const [key, fraction] of fractions) {
      checkArgument("A fraction", fraction, between(0, withReplacement ? Infinity : 1));
      byIndex[table.add(key)] = fraction;
    }
    const fractionOf = (pair: Pair<K, V>): number => byIndex[table.find(keyOf(pair))] ?? 0;
    return this.derive("sampleByKey", (b, node) =>
      piped(b, node, true, (partition) => sampleOperator(withReplacement, fractionOf, randomFor(seed, partition))),
    ) as RDD<[K, V]>;
  }

  // Actions, which run jobs.

  /** All of the records, in order. They must fit in the driver: save a large result to files instead. */
  collect(): Promise<T[]> {
    return this.run("collect", collecting<T>());
  }

  /** The number of records. */
  count(): Promise<number> {
    return this.act("count", "count", (action, node) => {
      // Programs call `count` to fill a cache, so a cached RDD must compute its records instead of using the source's
      // count.
      const count = node.marks.storage || node.marks.checkpoint ? undefined : node.source?.count;
      const inTask: typeof counting.inTask = count
        ? (_, task) => count(task.context.partitionId, task)
        : counting.inTask;
      return action.counted(action.runJob(node, { ...counting, inTask }));
    });
  }

  /** The first `count` records. It reads one partition, and then more only as it needs them. */
  take(count: number): Promise<T[]> {
    checkArgument("The count of take", count, wholeFrom(0));
    return this.act("take", "peek", (action, node) => take(action, node, count));
  }

  /** The first record. It fails if there is none. */
  first(): Promise<T> {
    return this.act("first", "peek", async (action, node) => only("first", await take(action, node, 1)));
  }

  /** Whether there are no records. */
  isEmpty(): Promise<boolean> {
    return this.act("isEmpty", "peek", async (action, node) => (await take(action, node, 1)).length === 0);
  }

  /** The `count` smallest records, smallest first. Uses the natural order unless `compare` is given. */
  takeOrdered(count: number, compare?: (a: T, b: T) => number): Promise<T[]> {
    return this.takeLeast("takeOrdered", count, order("takeOrdered", compare));
  }

  /** The `count` largest records, largest first. */
  top(count: number, compare?: (a: T, b: T) => number): Promise<T[]> {
    const ascending = order("top", compare);
    return this.takeLeast("top", count, (a, b) => ascending(b, a));
  }

  /** The smallest record. It fails if the RDD is empty. */
  min(compare?: (a: T, b: T) => number): Promise<T> {
    const ascending = order("min", compare);
    return this.reduceAs("min", (a, b) => (ascending(b, a) < 0 ? b : a));
  }

  /** The largest record. It fails if the RDD is empty. */
  max(compare?: (a: T, b: T) => number): Promise<T> {
    const ascending = order("max", compare);
    return this.reduceAs("max", (a, b) => (ascending(b, a) > 0 ? b : a));
  }

  /**
   * Exactly `count` random records, in random order. Without replacement, it returns all the records if there are
   * fewer.
   */
  takeSample(withReplacement: boolean, count: number, seed: number = randomSeed()): Promise<T[]> {
    checkArgument("withReplacement", withReplacement, flag);
    checkArgument("The count of takeSample", count, wholeFrom(0));
    checkArgument("The seed", seed, finite);
    return this.act("takeSample", "peek", (action, node) => takeSample(action, node, withReplacement, count, seed));
  }

  /** Combines the records with an associative function. It fails if there are none. */
  reduce(fn: (a: T, b: T) => T, ...extra: []): Promise<T> {
    checkFunctions("reduce", fn);
    checkNoMore("reduce", extra, "To start from a value, use fold or aggregate.");
    return this.reduceAs("reduce", fn);
  }

  /** Like `reduce`, but each partition, and then the merge, starts from a copy of `zero`. */
  fold(zero: T, fn: (a: T, b: T) => T): Promise<T> {
    checkFunctions("fold", fn);
    return this.run("fold", aggregating(zero, fn, fn));
  }

  /** Adds each partition's records to a copy of `zero`, and merges the sums. Both functions may change their first argument. */
  aggregate<U>(zero: Sum<U>, add: Add<U, T>, merge: Add<U, U>): Promise<U> {
    return this.run("aggregate", aggregating(...aggregation<U, T>("aggregate", zero, add, merge)));
  }

  /** Like `aggregate`, but tasks merge the sums in up to `depth` levels, so that the driver gets only a few. */
  treeAggregate<U>(zero: Sum<U>, add: Add<U, T>, merge: Add<U, U>, depth: number = 2): Promise<U> {
    const [first, addOne, both] = aggregation<U, T>("treeAggregate", zero, add, merge);
    checkArgument("The depth", depth, wholeFrom(1));
    const { inTask, merge: mergeAll } = aggregating(first, addOne, both);
    const sums = this.derive("treeAggregate", (b, node) => treeLevels(b, node, inTask, both, depth));
    return sums.run("treeAggregate", { inTask: reducing(both).inTask, merge: (parts) => mergeAll(parts.flat()) });
  }

  /** Like `reduce`, but tasks merge the results in up to `depth` levels. */
  treeReduce(fn: (a: T, b: T) => T, depth: number = 2): Promise<T> {
    checkFunctions("treeReduce", fn);
    checkArgument("The depth", depth, wholeFrom(1));
    const { inTask, merge } = reducing(fn);
    const both = (a: T[], b: T[]): T[] => merge([a, b]);
    const sums = this.derive("treeReduce", (b, node) => treeLevels(b, node, inTask, both, depth));
    return sums.run("treeReduce", {
      inTask: reducing(both).inTask,
      merge: (parts) => only("treeReduce", merge(parts.flat())),
    });
  }

  /** How often each distinct record occurs. */
  countByValue(): Promise<Map<T, number>> {
    const counts = this.derive("countByValue", (b, node) => combineByKey(b, asKeys(b, node), TALLY, undefined));
    return counts.run("countByValue", collectingMap<T, number>());
  }

  /** The sum of the numbers, or 0. */
  sum(this: RDD<number>): Promise<number> {
    return this.run("sum", summing());
  }

  /** The count, sum, mean, extremes and spread of the numbers, in one pass. */
  stats(this: RDD<number>): Promise<Stats> {
    return this.run("stats", summarizing());
  }

  /** The mean of the numbers. */
  mean(this: RDD<number>): Promise<number> {
    return this.statistic("mean");
  }

  /** The population variance of the numbers. */
  variance(this: RDD<number>): Promise<number> {
    return this.statistic("variance");
  }

  /** The population standard deviation of the numbers. */
  stdev(this: RDD<number>): Promise<number> {
    return this.statistic("stdev");
  }

  /**
   * Counts the numbers between each edge and the next. A bucket includes its lower edge. The last also includes its
   * upper edge.
   */
  histogram(this: RDD<number>, edges: readonly number[]): Promise<number[]> {
    checkArgument("The edges of histogram", edges, {
      expected: "an array of two or more rising numbers",
      accepts: () =>
        Array.isArray(edges) && edges.length > 1 && edges.every((edge, i) => i === 0 || edge > (edges[i - 1] ?? 0)),
    });
    return this.run("histogram", bucketing([...edges]));
  }

  /**
   * Calls `fn` in the tasks for its side effects, at least once for each record. By default each task makes one call at
   * a time.
   */
  foreach(fn: (record: T) => unknown, options?: AsyncOptions): Promise<void> {
    checkFunctions("foreach", fn);
    if (options) checkOptions(options, ASYNC_RULES);
    const effect = forEffect<T>((batches, task) =>
      options
        ? drain(mapAsync(keptBatches(batches), fn, { concurrency: 1, ...options }, task), task, () => {})
        : callEach(batches, fn, task),
    );
    return this.runEffect("foreach", effect);
  }

  /** Calls `fn` in the tasks for its side effects, at least once for each partition. It may be asynchronous. */
  foreachPartition(fn: (records: IterableIterator<T>) => unknown): Promise<void> {
    checkFunctions("foreachPartition", fn);
    const effect = forEffect<T>(async (batches, task) => {
      const records = await PartitionIterator.over(batches, task);
      try {
        await fn(records);
      } finally {
        records.close();
      }
    });
    return this.runEffect("foreachPartition", effect);
  }

  /** The number of pairs that have each key. */
  countByKey<K, V>(this: Pairs<K, V>): Promise<Map<K, number>> {
    return this.combine("countByKey", TALLY, undefined).run("countByKey", collectingMap<K, number>());
  }

  /** The pairs as a `Map`. If several have the same key, the last is kept. */
  collectAsMap<K, V>(this: Pairs<K, V>): Promise<Map<K, V>> {
    return this.run("collectAsMap", collectingMap<K, V>());
  }

  /** The values that have `key`. If the RDD has a partitioner, only the key's partition is read. */
  lookup<K, V>(this: Pairs<K, V>, key: NoInfer<K>): Promise<V[]> {
    const { inTask, merge } = collecting<V>();
    const matching = filterOperator("lookup", (pair: Pair<K, V>) => keysEqual(keyOf(pair), key));
    const values = reshape<Pair<K, V>, V>(checkedValue);
    return this.act("lookup", "peek", (action, node) =>
      action.runJob(
        node,
        { inTask: (batches, task) => inTask(through(through(batches, matching, task), values, task), task), merge },
        { partitions: node.partitioner && [partitionOf(node.partitioner, key)] },
      ),
    );
  }

  /** Writes a folder of text files, with a line for each record. */
  saveAsTextFile(path: string, options?: SaveOptions): Promise<SaveResult> {
    return this.saveTo("saveAsTextFile", textSink(path, options));
  }

  /** Writes a folder of CSV files, with a row for each object. */
  saveAsCsv(path: string, options?: CsvSaveOptions): Promise<SaveResult> {
    return this.saveTo("saveAsCsv", csvSink(path, options));
  }

  /** Writes a folder of JSON Lines files. */
  saveAsJsonl(path: string, options?: SaveOptions): Promise<SaveResult> {
    return this.saveTo("saveAsJsonl", jsonlSink(path, options));
  }

  /** Writes a folder of Parquet files, with a row for each object. */
  saveAsParquet(path: string, options?: ParquetSaveOptions): Promise<SaveResult> {
    return this.saveTo("saveAsParquet", parquetSink(path, options));
  }

  /**
   * Writes one file for each `[name, content]`, such as a thumbnail. Names are paths inside the folder, and must be
   * unique.
   */
  saveAsFiles(this: RDD<NamedFile>, path: string, options?: NamedFilesOptions): Promise<SaveResult> {
    return this.saveTo("saveAsFiles", namedFilesSink(path, options));
  }

  // Where partitions are kept.

  /** Keeps each partition in the memory of the executor that computes it, for later jobs to read. */
  cache(): this {
    return this.persist();
  }

  /** Like `cache`, with a choice of memory, disk or both. A partition that is evicted or lost is computed again. */
  persist(level: StorageLevel = "MEMORY_ONLY"): this {
    checkArgument("The storage level", level, oneOf("MEMORY_ONLY", "MEMORY_AND_DISK", "DISK_ONLY"));
    this.plan.state.requireBody("persist");
    this.plan.marks.storage = { ...this.plan.marks.storage, level };
    return this;
  }

  /** Frees the cached partitions, and stops caching more. */
  unpersist(): this {
    const { state, marks, nodeIfBuilt } = this.plan;
    state.requireBody("unpersist");
    if (nodeIfBuilt && marks.storage?.firstJobId !== undefined) state.runtime.unpersist(nodeIfBuilt.id);
    marks.storage = undefined;
    return this;
  }

  /** The level given to `persist`, if any. */
  getStorageLevel(): StorageLevel | undefined {
    return this.plan.marks.storage?.level;
  }

  /**
   * Runs a job that stores the records until the run ends. Later jobs read the stored records instead of computing them
   * again.
   */
  checkpoint(): Promise<void> {
    return this.act("checkpoint", "plan", async (action, node) => {
      const storing: Reducer<T, StoredPartition, StoredPartition[]> = { inTask: writeCheckpoint, merge: (all) => all };
      if (node.marks.checkpoint) return;
      action.state.runtime.mention({ holdsScratch: true });
      node.marks.checkpoint = await action.runJob(node, storing);
    });
  }

  /** Whether `checkpoint` has finished. */
  isCheckpointed(): boolean {
    return this.plan.marks.checkpoint !== undefined;
  }

  /** Names the RDD in plans and in the UI. */
  setName(name: string): this {
    checkArgument("The name", name, text);
    this.plan.state.requireBody("setName");
    this.plan.marks.name = name;
    return this;
  }

  /** The number of partitions. Finding it may take listing the input, or sampling it for a sort. */
  getNumPartitions(): Promise<number> {
    return this.act("getNumPartitions", "plan", async (_, node) => node.numPartitions);
  }

  private derive<U>(name: string, build: (b: Builder, node: Node<T>) => Built<U>): RDD<U> {
    return new RDD(new Plan(this.plan.state, name, [this.plan], (b, [node]) => build(b, node as Node<T>)));
  }

  private deriveWith<O, U>(
    name: string,
    other: RDD<O>,
    build: (b: Builder, node: Node<T>, other: Node<O>) => Built<U>,
  ): RDD<U> {
    const plan = RDD.planOver(this.plan.state, name, [this, other] as RDD<unknown>[], (b, nodes) =>
      build(b, nodes[0] as Node<T>, nodes[1] as Node<O>),
    );
    return new RDD(plan);
  }

  private act<R>(
    name: string,
    purpose: Intent["purpose"],
    perform: (action: Action, node: Node<T>) => Promise<R>,
  ): Promise<R> {
    const { plan } = this;
    return Action.start(plan.state, { name, purpose, subject: plan, readsSoFar: () => plan.readsSoFar }, (action) =>
      action.withNode(plan, (node) => {
        action.use.reads = node.reads ?? [];
        return perform(action, node);
      }),
    );
  }

  private runEffect(name: string, effect: Reducer<T, null, void>): Promise<void> {
    return this.act(name, "effect", (action, node) => beforeEffect(action, () => action.runJob(node, effect)));
  }

  private run<P, R>(name: string, reducer: Reducer<T, P, R>): Promise<R> {
    return this.act(name, "compute", (action, node) => action.runJob(node, reducer));
  }

  /** @internal */
  static planOver<I, U>(
    state: ProgramState,
    name: string,
    inputs: readonly RDD<I>[],
    build: (b: Builder, nodes: readonly Node<I>[]) => Built<U>,
  ): Plan<U> {
    const plans = inputs.map((input) => {
      if (input instanceof RDD) return input.plan;
      throw new FlintworkError(`${name} needs an RDD, not ${preview(input)}`);
    });
    return new Plan(state, name, plans, (b, nodes) => build(b, nodes as Node<I>[]));
  }

  private eachPartition<U>(
    name: string,
    fn: (index: number, records: IterableIterator<T>) => Yielded<U>,
    preservesPartitioning: boolean,
  ): RDD<U> {
    checkArgument("preservesPartitioning", preservesPartitioning, flag);
    return this.derive(name, (b, node) =>
      transformed(b, node, preservesPartitioning, async (input, partition, task) => {
        const records = await PartitionIterator.over(input, task);
        return resultsOf(name, fn(partition, records), [records], task);
      }),
    );
  }

  private combine<K, V, C>(
    this: Pairs<K, V>,
    name: string,
    combiner: Combiner<V, C>,
    partitioning: Partitioning<K> | undefined,
  ): RDD<[K, C]> {
    checkPartitioning(partitioning);
    return this.derive(name, (b, node) => combineByKey(b, node, combiner, partitioning));
  }

  private joinAs<K, R>(
    this: RDD<Pair<K>>,
    name: string,
    other: RDD<Pair<K>>,
    outer: Outer,
    partitioning: Partitioning<K> | undefined,
  ): RDD<R> {
    checkPartitioning(partitioning);
    return this.deriveWith(name, other, (b, left, right) => join(b, left, right, outer, partitioning)) as RDD<R>;
  }

  private saveTo(name: string, sink: RecordSink<T>): Promise<SaveResult> {
    return this.act(name, "save", (action, node) => save(action, node, sink));
  }

  private takeLeast(name: string, count: number, compare: Compare<T>): Promise<T[]> {
    checkArgument(`The count of ${name}`, count, wholeFrom(0));
    return this.act(name, "compute", async (action, node) =>
      count === 0 ? [] : action.runJob(node, least(count, compare)),
    );
  }

  private reduceAs(name: string, fn: (a: T, b: T) => T): Promise<T> {
    return this.act(name, "compute", async (action, node) => only(name, await action.runJob(node, reducing(fn))));
  }

  private statistic(this: RDD<number>, name: keyof Stats): Promise<number> {
    return this.act(name, "compute", async (action, node) => (await action.runJob(node, summarizing()))[name]);
  }
}
