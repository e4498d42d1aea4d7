import { FlintworkError, PermanentError } from "../../../core/errors.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { sizeOf } from "../../../data/codec/size-of.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import { drain } from "../../../data/shuffle/batches.ts";
import { Flow, keptBatches } from "../../../data/shuffle/flow.ts";
import { sizeLimit, tooLarge } from "../../../data/shuffle/memory.ts";
import { buffer, PartitionIterator } from "../../../data/shuffle/record-buffer.ts";
import { unpin, watchPinning } from "../../../data/shuffle/unpin.ts";
import type { Node, Reader } from "../node.ts";
import { type Builder, checkWidth } from "../plan.ts";
import { resultsOf, through, type Yielded } from "./narrow.ts";
import { flatMapOperator } from "./per-record.ts";

type Piece<T> = readonly [node: Node<T>, partition: number];

/** Joins neighbouring partitions, so the order of the records is kept. */
export function coalesce<T>(b: Builder, parent: Node<T>, most: number): Node<T> {
  const numPartitions = Math.min(most, parent.numPartitions);
  const start = (group: number): number => Math.floor((group * parent.numPartitions) / numPartitions);
  const groups = times(numPartitions, (group) => times(start(group + 1) - start(group), (i) => start(group) + i));
  return b.node({
    numPartitions,
    edges: [{ parent, partitions: groups }],
    compute: (partition, reader) =>
      inTurn(
        (groups[partition] as number[]).map((index) => [parent, index]),
        reader,
      ),
  });
}

export function cartesian<T, U>(b: Builder, left: Node<T>, right: Node<U>): Node<[T, U]> {
  const width = right.numPartitions;
  const numPartitions = left.numPartitions * width;
  checkWidth(b.name, numPartitions);
  return b.node({
    numPartitions,
    edges: [
      { parent: left, partitions: times(numPartitions, (partition) => [Math.floor(partition / width)]) },
      { parent: right, partitions: times(numPartitions, (partition) => [partition % width]) },
    ],
    async compute(partition, { read, task }) {
      const others = await buffer(await read(right, partition % width), task);
      function* pairsWith(record: T): Generator<[T, U]> {
        for (const more of others) for (const other of more) yield [record, other];
      }
      return through(await read(left, Math.floor(partition / width)), flatMapOperator(b.name, pairsWith), task);
    },
  });
}

export function zipPartitions<T, U, V>(
  b: Builder,
  left: Node<T>,
  right: Node<U>,
  fn: (left: IterableIterator<T>, right: IterableIterator<U>) => Yielded<V>,
): Node<V> {
  if (left.numPartitions !== right.numPartitions) {
    throw new FlintworkError(
      `${b.name} needs RDDs with as many partitions as each other, not ${left.numPartitions} and ${right.numPartitions}`,
    );
  }
  return b.node({
    numPartitions: left.numPartitions,
    edges: [{ parent: left }, { parent: right }],
    async compute(partition, { read, task }) {
      const lefts = await PartitionIterator.over(await read(left, partition), task);
      const rights = await PartitionIterator.over(await read(right, partition), task);
      return resultsOf(b.name, fn(lefts, rights), [lefts, rights], task);
    },
  });
}

export function* zipRecords<T, U>(lefts: Iterator<T>, rights: Iterator<U>): Generator<[T, U]> {
  for (;;) {
    const [left, right] = [lefts.next(), rights.next()];
    if (left.done && right.done) return;
    if (left.done || right.done) {
      throw new PermanentError(
        "zip needs RDDs with as many records as each other in every partition. Join them by zipWithIndex instead.",
      );
    }
    yield [left.value, right.value];
  }
}

export async function glom<T>(input: Batches<T>, task: TaskScope): Promise<Batches<T[]>> {
  const records: T[] = [];
  let bytes = 0;
  const mustUnpin = watchPinning(task.memory);
  await drain(keptBatches(input), task, (batch) => {
    if (mustUnpin()) unpin(records);
    bytes += sizeOf(batch);
    if (bytes > sizeLimit(task)) {
      throw tooLarge(`Partition ${task.context.partitionId}, as one array,`, "Use more partitions", task);
    }
    for (const record of batch) records.push(record);
  });
  return [[records]];
}

export function times<T>(length: number, make: (index: number) => T): T[] {
  return Array.from({ length }, (_, index) => make(index));
}

export function inTurn<T>(pieces: readonly Piece<T>[], { read, task }: Reader): Batches<T> | Promise<Batches<T>> {
  const parts = pieces.map((piece) => () => read(...piece));
  return parts.length === 1 ? read(...(pieces[0] as Piece<T>)) : Flow.inTurn(parts, task);
}
