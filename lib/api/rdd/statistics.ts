import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import type { Reducer } from "./rdd-job.ts";
import { aggregating } from "./reducers.ts";

/** A summary of numbers. With none, the mean and the variances are `NaN`, and `min` and `max` are infinite. */
export interface Stats {
  readonly count: number;
  readonly sum: number;
  readonly mean: number;
  readonly min: number;
  readonly max: number;
  readonly variance: number;
  readonly stdev: number;
  readonly sampleVariance: number;
  readonly sampleStdev: number;
}

/**
 * `squares` is the sum of squared distances from the mean. Unlike a plain sum of squares, it stays precise when the
 * mean is large.
 */
type Moments = Record<"count" | "sum" | "mean" | "squares" | "min" | "max", number>;

export function summing(): Reducer<number, number, number> {
  return aggregating<number, number>(
    0,
    (sum, value) => sum + asNumber(value),
    (a, b) => a + b,
  );
}

export function summarizing(): Reducer<number, Moments, Stats> {
  const none = { count: 0, sum: 0, mean: 0, squares: 0, min: Infinity, max: -Infinity };
  const { inTask, merge } = aggregating(none, addValue, mergeMoments);
  return { inTask, merge: (parts) => toStats(merge(parts)) };
}

/** Each bucket holds its lower edge. The last holds its upper edge too. */
export function bucketing(edges: readonly number[]): Reducer<number, number[], number[]> {
  const buckets = edges.length - 1;
  const add = (counts: number[], value: number): number[] => {
    if (!(asNumber(value) >= (edges[0] as number) && value <= (edges[buckets] as number))) return counts;
    let low = 0;
    for (let high = buckets - 1; low < high; ) {
      const middle = (low + high + 1) >>> 1;
      if (value >= (edges[middle] as number)) low = middle;
      else high = middle - 1;
    }
    counts[low] = (counts[low] as number) + 1;
    return counts;
  };
  return aggregating(new Array<number>(buckets).fill(0), add, (a, b) => a.map((count, i) => count + (b[i] as number)));
}

function addValue(moments: Moments, value: number): Moments {
  const distance = asNumber(value) - moments.mean;
  moments.count++;
  moments.sum += value;
  moments.mean += distance / moments.count;
  moments.squares += distance * (value - moments.mean);
  moments.min = Math.min(moments.min, value);
  moments.max = Math.max(moments.max, value);
  return moments;
}

function mergeMoments(a: Moments, b: Moments): Moments {
  if (a.count === 0 || b.count === 0) return a.count === 0 ? b : a;
  const count = a.count + b.count;
  const distance = b.mean - a.mean;
  return {
    count,
    sum: a.sum + b.sum,
    mean: a.mean + (distance * b.count) / count,
    squares: a.squares + b.squares + (distance * distance * a.count * b.count) / count,
    min: Math.min(a.min, b.min),
    max: Math.max(a.max, b.max),
  };
}

function toStats({ count, sum, squares, min, max }: Moments): Stats {
  const variance = squares / count;
  const sampleVariance = count > 1 ? squares / (count - 1) : Number.NaN;
  const [stdev, sampleStdev] = [Math.sqrt(variance), Math.sqrt(sampleVariance)];
  return { count, sum, mean: sum / count, min, max, variance, stdev, sampleVariance, sampleStdev };
}

function asNumber(value: unknown): number {
  if (typeof value === "number") return value;
  throw new PermanentError(`Expected a number, but found ${preview(value)}. Convert the records with .map(Number).`);
}
