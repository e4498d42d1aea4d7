import { checkArgument, wholeFrom } from "../../core/checks.ts";
import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import { compareKeys, hashKey, keysEqual } from "../../data/shuffle/keys.ts";

export const MAX_PARTITIONS = 200_000;

export const partitionCount = wholeFrom(1, MAX_PARTITIONS);

export function checkPartitions(count: unknown): void {
  if (count !== undefined) checkArgument("numPartitions", count, partitionCount);
}

/** Decides which partition each key belongs to. Equal keys must get the same one. */
export interface Partitioner<K = unknown> {
  readonly numPartitions: number;
  /** A whole number from 0, below `numPartitions`. */
  getPartition(key: K): number;
}

/** A partitioner, or a number of partitions to hash the keys into. */
export type Partitioning<K = unknown> = number | Partitioner<K>;

/** Spreads keys evenly, by their value. */
export class HashPartitioner implements Partitioner {
  constructor(readonly numPartitions: number) {
    checkArgument("numPartitions", numPartitions, partitionCount);
  }

  getPartition(key: unknown): number {
    return (hashKey(key) & 0x3fffffff) % this.numPartitions;
  }
}

/** Cuts the natural order of keys at `bounds`. A key equal to a bound goes with the smaller keys. */
export class RangePartitioner<K = unknown> implements Partitioner<K> {
  readonly numPartitions: number;
  readonly bounds: readonly K[];

  constructor(
    bounds: readonly K[],
    readonly ascending: boolean = true,
  ) {
    checkArgument("bounds", bounds, { expected: "an array of keys", accepts: Array.isArray });
    this.bounds = bounds.toSorted(compareKeys);
    this.numPartitions = bounds.length + 1;
  }

  getPartition(key: K): number {
    const { bounds } = this;
    let low = 0;
    for (let high = bounds.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (compareKeys(key, bounds[middle]) > 0) low = middle + 1;
      else high = middle;
    }
    return this.ascending ? low : bounds.length - low;
  }
}

export function partitionOf(partitioner: Partitioner, key: unknown): number {
  const index = partitioner.getPartition(key);
  if (index >= 0 && index < partitioner.numPartitions && Number.isInteger(index)) return index;
  const expected = `a whole number from 0 to ${partitioner.numPartitions - 1}`;
  throw new PermanentError(`getPartition gave ${preview(index)} for the key ${preview(key)}, not ${expected}`);
}

export function samePartitioner(a: Partitioner | undefined, b: Partitioner | undefined): boolean {
  if (!a || !b) return false;
  if (a === b) return true;
  // A subclass may place keys differently.
  const areBoth = (kind: unknown): boolean => a.constructor === kind && b.constructor === kind;
  return (areBoth(HashPartitioner) || areBoth(RangePartitioner)) && keysEqual({ ...a }, { ...b });
}

export function checkPartitioning(partitioning: unknown): void {
  if (typeof partitioning !== "object" || partitioning === null) {
    checkPartitions(partitioning);
    return;
  }
  const { numPartitions, getPartition } = partitioning as Partitioner;
  checkArgument("A partitioner", partitioning, {
    expected: `an object with getPartition(key), and numPartitions that is ${partitionCount.expected}`,
    accepts: () => typeof getPartition === "function" && partitionCount.accepts(numPartitions),
  });
}

interface Partitioned {
  readonly numPartitions: number;
  readonly partitioner?: Partitioner;
}

/**
 * Unless one is given, reuses an input's partitioner to save that input's shuffle. One with far too few partitions is
 * not reused.
 */
export function choosePartitioner(asked: Partitioning | undefined, inputs: readonly Partitioned[]): Partitioner {
  if (asked !== undefined) return typeof asked === "number" ? new HashPartitioner(asked) : asked;
  const widest = inputs.toSorted((a, b) => b.numPartitions - a.numPartitions);
  const most = widest[0]?.numPartitions ?? 1;
  const kept = widest.find((input) => input.partitioner && 10 * input.numPartitions > most);
  return kept?.partitioner ?? new HashPartitioner(most);
}
