import { Concatenation, leavesOf, startsOf } from "../../../core/concatenation.ts";
import type { Node, Reader } from "../node.ts";
import { samePartitioner } from "../partitioner.ts";
import type { Builder } from "../plan.ts";
import { inTurn } from "./combine.ts";

// `r = r.union(x)` in a loop nests one union for each iteration. To make that as cheap as one wide union, each union
// stores only where its inputs begin. A task skips over the nested unions that are not cached or checkpointed.

/** The inputs of each kind of union. */
const aligned = new WeakMap<Node, readonly Node[]>();
const concatenated = new WeakMap<Node, readonly Node[]>();

/** Inputs with one partitioner stay as they are partitioned. Otherwise their partitions follow each other. */
export function union<T>(b: Builder, parents: readonly Node<T>[]): Node<T> {
  const [first] = parents;
  const isAligned = first && parents.every((parent) => samePartitioner(parent.partitioner, first.partitioner));
  const node = isAligned ? align(b, first, parents) : concatenate(b, parents);
  (isAligned ? aligned : concatenated).set(node, parents);
  return node;
}

function align<T>(b: Builder, { numPartitions, partitioner }: Node<T>, parents: readonly Node<T>[]): Node<T> {
  return b.node({
    numPartitions,
    partitioner,
    edges: parents.map((parent) => ({ parent })),
    compute(partition, reader) {
      const sources = leavesOf(parents, (node) => inputsOf(node, aligned, reader));
      return inTurn(
        sources.map((source) => [source, partition]),
        reader,
      );
    },
  });
}

function concatenate<T>(b: Builder, parents: readonly Node<T>[]): Node<T> {
  const starts = startsOf(parents);
  const byJob = new WeakMap<Reader["isStored"], Concatenation<Node<T>>>();
  return b.node({
    numPartitions: parents.reduce((sum, parent) => sum + parent.numPartitions, 0),
    edges: parents.map((parent, index) => ({ parent, start: starts[index] })),
    compute(partition, reader) {
      const sources =
        byJob.get(reader.isStored) ?? new Concatenation(parents, (node) => inputsOf(node, concatenated, reader));
      byJob.set(reader.isStored, sources);
      return reader.read(...sources.at(partition));
    },
  });
}

function inputsOf<T>(node: Node<T>, kind: typeof aligned, reader: Reader): readonly Node<T>[] | undefined {
  return reader.isStored(node) ? undefined : (kind.get(node) as readonly Node<T>[] | undefined);
}
