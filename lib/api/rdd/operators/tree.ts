import type { TaskScope } from "../../../core/runtime.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import type { Node } from "../node.ts";
import type { Builder } from "../plan.ts";
import { combineByKey } from "./by-key.ts";
import { piped, transformed } from "./narrow.ts";
import { reshape } from "./per-record.ts";

/** One sum for each partition, then shuffles that merge neighbouring sums for as long as that saves time. */
export function treeLevels<T, U>(
  b: Builder,
  parent: Node<T>,
  sumOf: (batches: Batches<T>, task: TaskScope) => Promise<U>,
  merge: (a: U, b: U) => U,
  depth: number,
): Node<U> {
  const fanIn = Math.max(2, Math.ceil(parent.numPartitions ** (1 / depth)));
  let sums = transformed<T, U>(b, parent, false, async (input, _, task) => [[await sumOf(input, task)]]);
  for (;;) {
    const numPartitions = Math.ceil(sums.numPartitions / fanIn);
    if (sums.numPartitions <= fanIn + numPartitions) return sums;
    const keyed = piped(b, sums, false, (partition) =>
      reshape((sum): [number, U] => [Math.floor(partition / fanIn), sum]),
    );
    const partitioner = { numPartitions, getPartition: Number };
    const merged = combineByKey<number, U, U>(b, keyed, { create: (sum) => sum, add: merge, merge }, partitioner);
    sums = piped(b, merged, false, () => reshape((pair) => pair[1]));
  }
}
