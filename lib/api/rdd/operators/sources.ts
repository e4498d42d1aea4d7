import { readsInBody } from "../../../core/holdings.ts";
import { known } from "../../../core/known.ts";
import type { Steps } from "../../../core/runtime.ts";
import { copyBatch } from "../../../data/codec/values.ts";
import { batchesOf, pipeSync } from "../../../data/shuffle/batches.ts";
import type { OpenTable, RecordSource, Records } from "../../../data/tables/contract.ts";
import type { Node } from "../node.ts";
import type { Builder } from "../plan.ts";
import { shareScan } from "../scan.ts";

const MAX_BATCH = 2048;

export function fromItems<T>(
  b: Builder,
  items: readonly T[],
  numPartitions: number,
  preferredLocations?: readonly (readonly string[])[],
): Node<T> {
  b.action.state.runtime.mention({ about: items });
  return b.node({
    numPartitions,
    edges: [],
    preferredLocations,
    reads: readsInBody(b.action.state.runtime.holdings),
    compute(partition, { task }) {
      const slice = items.slice(...share(items.length, partition, numPartitions));
      return pipeSync(batchesOf(slice), (batch) => {
        task.metrics.recordsRead += batch.length;
        // Copies, because a task may change its records, and later tasks read the same items.
        return [copyBatch(batch)];
      });
    },
  });
}

export function fromRange(b: Builder, start: number, step: number, count: number, numPartitions: number): Node<number> {
  b.action.state.runtime.mention({ about: [start, step, count] });
  return b.node({
    numPartitions,
    edges: [],
    *compute(partition, { task }) {
      const [from, to] = share(count, partition, numPartitions);
      for (let at = from; at < to; at += MAX_BATCH) {
        const batch = sequence(start, step, at, Math.min(at + MAX_BATCH, to));
        task.metrics.recordsRead += batch.length;
        yield batch;
      }
    },
  });
}

export async function fromFiles<T>(b: Builder, source: RecordSource<T>): Promise<Node<T>> {
  let table: OpenTable<Records<T>> | undefined;
  const open = async (steps: Steps): Promise<OpenTable<Records<T>>> => {
    table = await source.open(steps);
    return table;
  };
  const { partitions, splitsOf, common, reads } = await shareScan(b.action.state.runtime, open, undefined);
  if (partitions === 0) return b.node({ numPartitions: 1, edges: [], reads, compute: () => [] });
  const { count } = source;
  return b.node({
    reads,
    numPartitions: partitions,
    source: {
      columns: (steps) => known(table).describe(steps),
      count: count && (async (partition, task) => count(await splitsOf(partition, partition + 1, task), task)),
    },
    edges: [],
    compute: async (partition, { task }) => source.read(await splitsOf(partition, partition + 1, task), task, common),
  });
}

function sequence(start: number, step: number, from: number, to: number): number[] {
  const numbers: number[] = [];
  for (let index = from; index < to; index++) numbers.push(start + index * step);
  return numbers;
}

/** The range of indexes in one partition. It uses bigints because `count * index` can pass 2^53. */
function share(count: number, partition: number, numPartitions: number): [from: number, to: number] {
  const at = (index: number): number => Number((BigInt(count) * BigInt(index)) / BigInt(numPartitions));
  return [at(partition), at(partition + 1)];
}
