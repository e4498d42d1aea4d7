import type { TaskScope } from "../../../core/runtime.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import { Flow, Sharing } from "../../../data/shuffle/flow.ts";
import type { PartitionIterator } from "../../../data/shuffle/record-buffer.ts";
import type { Node } from "../node.ts";
import type { Builder } from "../plan.ts";
import { iterable, mapOperator, type Operator, reshape, settled } from "./per-record.ts";

/** What a function over a whole partition may return. */
export type Yielded<U> = Iterable<U> | AsyncIterable<U> | Promise<Iterable<U> | AsyncIterable<U>>;

export type Transform<T, U> = (
  input: Batches<T>,
  partition: number,
  task: TaskScope,
) => Batches<U> | Promise<Batches<U>>;

/** Each partition from the parent's partition of the same number. */
export function transformed<T, U>(b: Builder, parent: Node<T>, keepsKeys: boolean, fn: Transform<T, U>): Node<U> {
  return b.node({
    numPartitions: parent.numPartitions,
    edges: [{ parent }],
    partitioner: keepsKeys ? parent.partitioner : undefined,
    compute: async (partition, { read, task }) => fn(await read(parent, partition), partition, task),
  });
}

/** Like `transformed`, but one record at a time, and fused with the steps before it. */
export function piped<T, U>(
  b: Builder,
  parent: Node<T>,
  keepsKeys: boolean,
  createOperator: (partition: number) => Operator<T, U>,
): Node<U> {
  return transformed(b, parent, keepsKeys, (input, partition, task) => through(input, createOperator(partition), task));
}

export function through<T, U>(input: Batches<T>, operator: Operator<T, U>, task: TaskScope): Flow<U> {
  return Flow.of(input, task).through(operator, operator.sharing);
}

/** Reads what the user's function returned, and then closes its inputs, which it may not have read to the end. */
export async function resultsOf<U>(
  name: string,
  returned: Yielded<U>,
  inputs: readonly PartitionIterator<unknown>[],
  task: TaskScope,
): Promise<Flow<U>> {
  const results = await returned;
  const close = (): void => {
    for (const input of inputs) input.close();
  };
  if (Symbol.asyncIterator in Object(results)) {
    return new Flow(singly(results as AsyncIterable<U>, close), task, Sharing.reused);
  }
  function* whole(records: Iterable<U>): Generator<Iterable<U>[]> {
    try {
      yield [records];
    } finally {
      close();
    }
  }
  const flow = new Flow(whole(iterable(name, results as Iterable<U>)), task);
  flow.nesting = 1 + Math.max(...inputs.map((input) => input.nesting));
  return flow.through<U>({ expands: true, apply: (records) => records }, Sharing.reused);
}

async function* singly<U>(records: AsyncIterable<U>, close: () => void): AsyncGenerator<U[]> {
  try {
    for await (const record of records) yield [record];
  } finally {
    close();
  }
}

export function keyed<T, K>(b: Builder, node: Node<T>, key: (record: T) => K): Node<[K, T]> {
  return piped(b, node, false, () => mapOperator(b.name, (record): [K, T] => [settled(b.name, key(record)), record]));
}

export function numbered<T>(
  b: Builder,
  node: Node<T>,
  first: (partition: number) => number,
  step: number,
): Node<[T, number]> {
  return piped(b, node, false, (partition) => {
    let index = 0;
    return reshape((record): [T, number] => [record, first(partition) + step * index++]);
  });
}
