// Shares a stage's inputs out between its tasks. With measured sizes, small buckets are merged and skewed ones split.
import { known } from "../../../core/known.ts";
import type { ShuffleSizes } from "../../../core/protocol/graph.ts";
import { type Spread, sum } from "./fragment.ts";
import type { Input, Range, Share } from "./stage.ts";

export interface Layout {
  readonly parallelism: number;
  /** The most that a task should read. */
  readonly taskBytes: number;
  partitionsOf(input: Input): number;
  bucketsOf(input: Input): number;
  sizesOf(input: Input): ShuffleSizes | undefined;
}

/** Less than this is not worth a task of its own. */
const MIN_TASK_BYTES = 2 ** 20;
const SKEW_FACTOR = 5;

export function sharesOf(spreads: readonly Spread[], layout: Layout): Share[] {
  if (spreads.length === 0) return [{}];
  const nothing = spreads.flatMap(({ inputs }) => inputs.map(({ name }) => [name, { partitions: [0, 0] }]));
  return spreads
    .flatMap((spread) => (spread.by === "bucket" ? byBucket(spread, layout) : byPartition(spread, layout)))
    .map((share) => ({ ...Object.fromEntries(nothing), ...share }));
}

function byPartition({ inputs: [only] }: Spread, layout: Layout): Share[] {
  const input = known(only);
  const sizes = layout.sizesOf(input)?.byTask;
  const ranges = sizes ? merged(sizes, targetOf(sizes, layout)) : oneByOne(layout.partitionsOf(input));
  return ranges.map((partitions) => ({ [input.name]: { partitions } }));
}

function byBucket({ inputs, skewed, most, isLargestFirst }: Spread, layout: Layout): Share[] {
  const count = layout.bucketsOf(known(inputs[0]));
  const measured = inputs.map((input) => layout.sizesOf(input)?.byBucket);
  const shareOf = (buckets: Range): Share => Object.fromEntries(inputs.map(({ name }) => [name, { buckets }]));
  if (measured.includes(undefined)) return oneByOne(count).map(shareOf);
  const sizes = oneByOne(count).map(([bucket]) => sum(measured.map((each) => each?.[bucket] ?? 0)));
  const ranges = merged(sizes, targetOf(sizes, layout));
  if (isLargestFirst) ranges.sort((a, b) => sum(sizes.slice(...b)) - sum(sizes.slice(...a)));
  return ranges.flatMap((buckets) => {
    const ways = skewed ? Math.max(...skewOf(skewed, layout, most).slice(...buckets)) : 1;
    if (!skewed || ways === 1) return [shareOf(buckets)];
    const maps = layout.partitionsOf(skewed);
    return oneByOne(ways).map(([from, to]) => {
      const partitions: Range = [Math.floor((from * maps) / ways), Math.floor((to * maps) / ways)];
      return { ...shareOf(buckets), [skewed.name]: { buckets, partitions } };
    });
  });
}

/** How many tasks each of an input's buckets deserves. */
export function skewOf(input: Input, layout: Layout, most = Infinity): number[] {
  const sizes = layout.sizesOf(input)?.byBucket ?? [];
  const total = sum(sizes);
  return sizes.map((size) => {
    const isSkewed = size > (SKEW_FACTOR * (total - size)) / (sizes.length - 1);
    return Math.max(1, Math.min(layout.partitionsOf(input), Math.ceil(size / (isSkewed ? layout.taskBytes : most))));
  });
}

function targetOf(sizes: readonly number[], { taskBytes, parallelism }: Layout): number {
  return Math.min(taskBytes, Math.max(MIN_TASK_BYTES, sum(sizes) / parallelism));
}

/** Neighbours only, so that sorted rows stay in order. A range takes the next if most of that fits. */
function merged(sizes: readonly number[], target: number): Range[] {
  const ranges: [number, number][] = [];
  let held = Infinity;
  for (const [index, size] of sizes.entries()) {
    if (held > 0 && held + size / 2 > target) {
      ranges.push([index, index]);
      held = 0;
    }
    known(ranges.at(-1))[1]++;
    held += size;
  }
  return ranges;
}

function oneByOne(count: number): Range[] {
  return Array.from({ length: count }, (_, index) => [index, index + 1]);
}
