import { sortPairs } from "../../../data/shuffle/external-sorter.ts";
import { Flow } from "../../../data/shuffle/flow.ts";
import { compareKeys, keyOf } from "../../../data/shuffle/keys.ts";
import { unpin, watchPinning } from "../../../data/shuffle/unpin.ts";
import type { Node } from "../node.ts";
import { type Partitioner, RangePartitioner } from "../partitioner.ts";
import type { Builder } from "../plan.ts";
import type { Reducer } from "../rdd-job.ts";
import { byKey, type Pair } from "./exchange.ts";
import { randomFor } from "./sampling.ts";

const SAMPLES_PER_RANGE = 200;
const MIN_SAMPLES_PER_TASK = 20;
const MAX_SAMPLES = 1_000_000;

interface Sample<K> {
  readonly keys: K[];
  readonly count: number;
}

export function sortWithin<K, V>(
  b: Builder,
  parent: Node<Pair<K, V>>,
  partitioner: Partitioner,
  ascending: boolean,
): Node<[K, V]> {
  return byKey(b, parent, partitioner, (input, _, task) => sortPairs(input, ascending, task));
}

/** Runs a job that samples the keys, unless one range is asked for. Few distinct keys give fewer ranges. */
export async function evenRanges<K>(
  b: Builder,
  parent: Node<Pair<K>>,
  ascending: boolean,
  ranges: number = parent.numPartitions,
): Promise<RangePartitioner<K>> {
  if (ranges === 1) return new RangePartitioner<K>([], ascending);
  const wanted = Math.min(SAMPLES_PER_RANGE * ranges, MAX_SAMPLES);
  const perTask = Math.max(MIN_SAMPLES_PER_TASK, Math.ceil(wanted / parent.numPartitions));
  const sampler: Reducer<Pair<K>, Sample<K>, K[]> = {
    async inTask(batches, task) {
      const random = randomFor(parent.id, task.context.partitionId);
      const keys: K[] = [];
      let count = 0;
      const flow = Flow.of(batches, task);
      const mustUnpin = watchPinning(task.memory, () => flow.batchesRead);
      await flow.each((pair) => {
        const slot = count++ < perTask ? keys.length : Math.floor(random() * count);
        if (slot >= perTask) return;
        if (mustUnpin()) unpin(keys);
        keys[slot] = flow.stored(keyOf(pair));
      });
      return { keys, count };
    },
    merge: (samples) => chooseBounds(samples, ranges),
  };
  return new RangePartitioner(await b.action.runJob(parent, sampler, { origin: b, recounts: parent }), ascending);
}

function chooseBounds<K>(samples: readonly Sample<K>[], ranges: number): K[] {
  const weighted = samples.flatMap(({ keys, count }) => keys.map((key) => ({ key, weight: count / keys.length })));
  weighted.sort((a, b) => compareKeys(a.key, b.key));
  const perRange = samples.reduce((total, { count }) => total + count, 0) / ranges;
  const bounds: K[] = [];
  let passed = 0;
  for (const { key, weight } of weighted) {
    passed += weight;
    if (bounds.length === ranges - 1) break;
    const isNew = bounds.length === 0 || compareKeys(key, bounds.at(-1)) > 0;
    if (isNew && passed >= perRange * (bounds.length + 1)) bounds.push(key);
  }
  return bounds;
}
