import type { TaskScope } from "../../../core/runtime.ts";
import { Aggregator, type Combiner, grouping } from "../../../data/shuffle/aggregator.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import { type Frame, recordsIn } from "../../../data/shuffle/frames.ts";
import { hashJoin, probe } from "../../../data/shuffle/hash-join.ts";
import type { Joined, Outer } from "../../../data/shuffle/join-terms.ts";
import { KeyTable } from "../../../data/shuffle/key-table.ts";
import { keyOf } from "../../../data/shuffle/keys.ts";
import type { Node } from "../node.ts";
import { choosePartitioner, type Partitioning, samePartitioner } from "../partitioner.ts";
import type { Builder } from "../plan.ts";
import { collectFrames } from "../reducers.ts";
import { byKey, exchangeByKey, type Pair, partitioned } from "./exchange.ts";
import { JoinKeys } from "./join-keys.ts";
import { piped, through, transformed } from "./narrow.ts";
import { filterOperator, mapOperator, reshape } from "./per-record.ts";

/** Combines in each map task too, so that a key crosses the shuffle once from each. */
export function combineByKey<K, V, C>(
  b: Builder,
  parent: Node<Pair<K, V>>,
  combiner: Combiner<V, C>,
  partitioning: Partitioning | undefined,
): Node<[K, C]> {
  const partitioner = choosePartitioner(partitioning, [parent]);
  if (samePartitioner(parent.partitioner, partitioner)) return byKey(b, parent, partitioner, combining(combiner));
  const { merge } = combiner;
  const merging = combining<K, C, C>({ create: (combined) => combined, add: merge, merge });
  return exchangeByKey<Pair<K, V>, [K, C], [K, C]>(b, parent, partitioner, combining(combiner), merging);
}

export function groupByKey<K, V>(
  b: Builder,
  parent: Node<Pair<K, V>>,
  partitioning: Partitioning | undefined,
): Node<[K, V[]]> {
  return byKey(b, parent, choosePartitioner(partitioning, [parent]), combining(grouping<V>()));
}

export function cogroup<K>(
  b: Builder,
  parents: readonly Node<Pair<K>>[],
  partitioning: Partitioning | undefined,
): Node<[K, unknown[][]]> {
  const partitioner = choosePartitioner(partitioning, parents);
  const keys = new JoinKeys(b);
  const sides = parents.map((parent, index) => partitioned(b, parent, partitioner, keys.ofSide(index === 0 ? 0 : 1)));
  const { merge } = grouping();
  const node = b.node<[K, unknown[][]]>({
    numPartitions: partitioner.numPartitions,
    partitioner,
    edges: [...new Set(sides)].map((parent) => ({ parent })),
    async compute(partition, { read, task }) {
      const groups = new Aggregator<K, unknown[][]>(task, (a, more) =>
        a.map((group, i) => merge(group, more[i] ?? [])),
      );
      for (const [index, side] of sides.entries()) {
        await groups.insert(await read(side, partition), {
          create: (value) => sides.map((_, i) => (i === index ? [value] : [])),
          add(all, value) {
            all[index]?.push(value);
            return all;
          },
        });
      }
      const watch = keys.watch(task);
      const look = reshape((entry: [K, unknown[][]]) => {
        const [key, [left, ...rights]] = entry;
        watch(key, left?.length ? (rights.some((group) => group.length > 0) ? "both" : "left") : "right");
        return entry;
      });
      return through(groups.entries(), look, task);
    },
  });
  return keys.of(node);
}

export function join<K, V, W>(
  b: Builder,
  left: Node<Pair<K, V>>,
  right: Node<Pair<K, W>>,
  outer: Outer,
  partitioning: Partitioning | undefined,
): Node<Joined<K, V, W>> {
  const partitioner = choosePartitioner(partitioning, [left, right]);
  const keys = new JoinKeys(b);
  const lefts = partitioned(b, left, partitioner, keys.ofSide(0));
  const rights = partitioned(b, right, partitioner, keys.ofSide(1));
  const node = b.node<Joined<K, V, W>>({
    numPartitions: partitioner.numPartitions,
    partitioner,
    edges: [...new Set<Node>([lefts, rights])].map((parent) => ({ parent })),
    compute: async (partition, { read, task }) =>
      hashJoin(() => read(lefts, partition), await read(rights, partition), outer, keys.watch(task), task),
  });
  return keys.of(node);
}

/** Collects the right side once. Each task decodes a copy of its own, which it is free to change. */
export async function broadcastJoin<K, V, W>(
  b: Builder,
  left: Node<Pair<K, V>>,
  right: Node<Pair<K, W>>,
  keepUnmatched: boolean,
): Promise<Node<Joined<K, V, W>>> {
  const frames: Frame[] = await b.action.runJob(right, collectFrames(), { origin: b });
  const keys = new JoinKeys(b);
  const node = transformed(b, left, true, (input, _, task) => {
    const table = new KeyTable<K>();
    const combined: W[][] = [];
    for (const frame of frames) {
      for (const pair of recordsIn<Pair<K, W>>(frame)) {
        const index = table.add(keyOf(pair));
        combined[index] ??= [];
        combined[index].push(pair[1]);
      }
    }
    return probe<K, V, W>(input, { table, combined }, { keepUnmatched, watch: keys.watch(task) }, task);
  });
  return keys.of(node);
}

/** Turns each record into a key. */
export function asKeys<T>(b: Builder, parent: Node<T>): Node<Pair<T, true>> {
  return piped(b, parent, false, () => reshape((record): Pair<T, true> => [record, true]));
}

export function keysOf<K>(b: Builder, parent: Node<Pair<K>>): Node<K> {
  return piped(b, parent, false, () => reshape(keyOf));
}

/** Each key once, with nothing of its values. */
export function distinctKeys<K>(b: Builder, parent: Node<Pair<K>>, partitioning?: Partitioning): Node<Pair<K, true>> {
  const present = (): true => true;
  return combineByKey(b, parent, { create: present, add: present, merge: present }, partitioning);
}

/** The left pairs whose keys the right side has, or those whose keys it lacks. */
export function filterByKeys<K, V>(
  b: Builder,
  left: Node<Pair<K, V>>,
  right: Node<Pair<K>>,
  keep: "present" | "absent",
  partitioning: Partitioning | undefined,
): Node<[K, V]> {
  const partitioner = choosePartitioner(partitioning, [left, right]);
  const joined = join(b, left, distinctKeys(b, right, partitioner), { left: true, right: false }, partitioner);
  const wanted = keep === "present" ? true : undefined;
  const kept = piped(b, joined, true, () => filterOperator(b.name, (row) => row[1][1] === wanted));
  return piped(b, kept, true, () => mapOperator(b.name, (row): [K, V] => [row[0], row[1][0] as V]));
}

function combining<K, V, C>(
  combiner: Combiner<V, C>,
): (input: Batches<Pair<K, V>>, partition: number, task: TaskScope) => Promise<Batches<[K, C]>> {
  return async (input, _, task) => {
    const aggregator = new Aggregator<K, C>(task, combiner.merge);
    await aggregator.insert(input, combiner);
    return aggregator.entries();
  };
}

export const TALLY = {
  create: (): number => 1,
  add: (count: number): number => count + 1,
  merge: (a: number, b: number): number => a + b,
};
