import type { TaskScope } from "../../core/runtime.ts";
import { type Batches, batchesAt, batchesOf, drain } from "./batches.ts";
import { keptBatches } from "./flow.ts";
import { keyOf, keyOrder, valueIn } from "./keys.ts";
import { Reservation, sizeOfRecord } from "./memory.ts";
import { sortedOrder } from "./sort-keys.ts";
import { SortedRuns } from "./sorted-runs.ts";

/** A stable sort of pairs by key, which spills. */
export async function sortPairs<K, V>(
  input: Batches<readonly [K, V]>,
  ascending: boolean,
  task: TaskScope,
): Promise<Iterable<[K, V][]>> {
  const compare = keyOrder(ascending);
  const runs = new SortedRuns<[K, V]>(task, (a, b) => compare(a[0], b[0]));
  const memory = new Reservation(task);
  // Keys and values are held separately, so that the pairs can be freed early. The memory saved covers the sort's own
  // arrays.
  const keys: K[] = [];
  const values: V[] = [];

  function* takeSorted(): Generator<[K, V][]> {
    yield* batchesAt(sortedOrder(keys, ascending), (index): [K, V] => [keys[index] as K, values[index] as V]);
    keys.length = values.length = 0;
    memory.release();
  }

  await drain(keptBatches(input), task, (batch) => {
    let bytes = 0;
    for (const pair of batch) {
      keys.push(keyOf(pair));
      values.push(valueIn(pair));
      bytes += 16 + sizeOfRecord(pair, task);
    }
    memory.add(bytes);
    if (memory.mustSpill) runs.add(takeSorted());
  });
  if (runs.isEmpty) return takeSorted();
  runs.add(takeSorted());
  return batchesOf(runs.merged());
}
