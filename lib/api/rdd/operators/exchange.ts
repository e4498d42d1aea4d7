import type { MapOutput } from "../../../core/protocol/tasks.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import { fetchFrames, fetchRecords, shuffleRanges } from "../../../data/shuffle/fetch-frames.ts";
import { tagOf } from "../../../data/shuffle/frames.ts";
import { keyOf, mix, valueIn } from "../../../data/shuffle/keys.ts";
import { countWritten, MapOutputWriter, writeShuffle } from "../../../data/shuffle/map-output-writer.ts";
import { type MergeLayout, mergeLayout } from "../../../data/shuffle/shuffle-layout.ts";
import type { Node, ShuffleEdge } from "../node.ts";
import { type Partitioner, partitionOf, samePartitioner } from "../partitioner.ts";
import type { Builder } from "../plan.ts";
import { times } from "./combine.ts";
import { type Transform, transformed } from "./narrow.ts";

export type Pair<K = unknown, V = unknown> = readonly [K, V];

/** Moves records of type `S` between partitions. */
interface Exchange<T, S, U> {
  readonly numPartitions: number;
  readonly partitioner?: Partitioner;
  readonly areUnpacked?: boolean;
  /** Runs in each map task, before its records are sent. */
  readonly before: Transform<T, S>;
  /** Gives a map task the function that picks each record's reducer. */
  router(mapIndex: number, task: TaskScope): (record: S) => number;
  /** Runs in each reducer, on its records in the order of the maps. */
  readonly after: Transform<S, U>;
}

export function asIs<T>(input: Batches<T>): Batches<T> {
  return input;
}

export function exchangeByKey<T, S extends Pair, U>(
  b: Builder,
  parent: Node<T>,
  partitioner: Partitioner,
  before: Transform<T, S>,
  after: Transform<S, U>,
): Node<U> {
  const [{ numPartitions }, areUnpacked] = [partitioner, after !== asIs];
  const route = (pair: S): number => partitionOf(partitioner, keyOf(pair));
  return exchange(b, parent, { numPartitions, partitioner, areUnpacked, before, router: () => route, after });
}

/** Brings each key's pairs together, with no shuffle if they are already, and then applies `after`. */
export function byKey<P extends Pair, U>(
  b: Builder,
  parent: Node<P>,
  partitioner: Partitioner,
  after: Transform<P, U>,
): Node<U> {
  if (samePartitioner(parent.partitioner, partitioner)) return transformed(b, parent, true, after);
  return exchangeByKey<P, P, U>(b, parent, partitioner, asIs, after);
}

/**
 * Partitions one side of a join. Returns the parent itself if it already has this partitioner. `watch` gives each map
 * task a function that is called with its keys.
 */
export function partitioned<P extends Pair>(
  b: Builder,
  parent: Node<P>,
  partitioner: Partitioner,
  watch: (task: TaskScope) => (key: unknown) => void,
): Node<P> {
  if (samePartitioner(parent.partitioner, partitioner)) return parent;
  const router = (_: number, task: TaskScope): ((pair: P) => number) => {
    const show = watch(task);
    return (pair) => {
      const key = keyOf(pair);
      show(key);
      return partitionOf(partitioner, key);
    };
  };
  const { numPartitions } = partitioner;
  return exchange<P, P, P>(b, parent, {
    numPartitions,
    partitioner,
    areUnpacked: true,
    before: asIs,
    router,
    after: asIs,
  });
}

/**
 * Distributes records round-robin. Each map task starts at a different partition, so that small ones do not all fill
 * the first.
 */
export function repartition<T>(b: Builder, parent: Node<T>, numPartitions: number): Node<T> {
  return exchange<T, T, T>(b, parent, {
    numPartitions,
    before: asIs,
    router(mapIndex) {
      let next = mix(mapIndex) >>> 2;
      return () => next++ % numPartitions;
    },
    after: asIs,
  });
}

function exchange<T, S, U>(b: Builder, parent: Node<T>, how: Exchange<T, S, U>): Node<U> {
  const { numPartitions, partitioner, areUnpacked } = how;
  const layout = mergeLayout(parent.numPartitions, numPartitions);
  const perBlock = layout?.reducersPerBand ?? 1;
  const fromMaps: ShuffleEdge = {
    parent,
    shuffleId: b.nextShuffleId(),
    async write(mapIndex, { read, task }) {
      const records = await how.before(await read(parent, mapIndex), mapIndex, task);
      return writeShuffle(
        records,
        { count: numPartitions, perBlock, areUnpacked, of: how.router(mapIndex, task) },
        task,
      );
    },
  };
  const edge = layout ? throughMergers(b, fromMaps, layout) : fromMaps;
  return b.node({
    numPartitions,
    partitioner,
    edges: [edge],
    compute(partition, { task }) {
      const band = Math.floor(partition / perBlock);
      const writers = layout
        ? times(layout.groups, (group) => band * layout.groups + group)
        : times(parent.numPartitions, (mapIndex) => mapIndex);
      const ranges = shuffleRanges(task, edge.shuffleId, writers, layout ? partition % perBlock : partition);
      return how.after(fetchRecords<S>(ranges, task), partition, task);
    },
  });
}

function throughMergers(b: Builder, fromMaps: ShuffleEdge, layout: MergeLayout): ShuffleEdge {
  const { reducersPerBand, bands, mapsPerGroup, groups } = layout;

  /** Frames are passed on as they are, and never decoded. */
  async function merge(merger: number, task: TaskScope): Promise<MapOutput> {
    const first = (merger % groups) * mapsPerGroup;
    const maps = times(Math.min(mapsPerGroup, fromMaps.parent.numPartitions - first), (index) => first + index);
    const ranges = shuffleRanges(task, fromMaps.shuffleId, maps, Math.floor(merger / groups));
    const writer = new MapOutputWriter(task, reducersPerBand);
    for await (const frames of fetchFrames(ranges, task)) {
      task.progress();
      for (const frame of frames) writer.append(tagOf(frame) % reducersPerBand, frame);
    }
    return countWritten(await writer.commit(), task);
  }

  const mergers = b.node({ numPartitions: bands * groups, edges: [fromMaps], compute: () => [] });
  mergers.marks.name = `${b.name} (merging blocks)`;
  return { parent: mergers, shuffleId: b.nextShuffleId(), write: (merger, { task }) => merge(merger, task) };
}

export function checkedValue<V>(pair: Pair<unknown, V>): V {
  keyOf(pair);
  return valueIn(pair);
}
