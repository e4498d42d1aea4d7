import type { Batches } from "../formats/format.ts";
import type { TaskScope } from "../rdd/runtime.ts";
import { drain } from "./batches.ts";
import { keyOf, keyOrder } from "./keys.ts";
import { Reservation, sizeOfRecord } from "./memory.ts";
import { SortedRuns } from "./sorted-runs.ts";

/** A stable sort of pairs by key, which spills. */
export async function sortPairs<P extends readonly [unknown, unknown]>(
  input: Batches<P>,
  ascending: boolean,
  task: TaskScope,
): Promise<Iterable<P>> {
  const order = keyOrder(ascending);
  const runs = new SortedRuns<P>(task, (a, b) => order(a[0], b[0]));
  const memory = new Reservation(task);
  let pairs: P[] = [];

  function* takeSorted(): Generator<P> {
    const taken = pairs;
    pairs = [];
    const keys = taken.map(keyOf);
    const indexes = keys.map((_, i) => i).sort((a, b) => order(keys[a], keys[b]));
    for (const index of indexes) yield taken[index] as P;
    memory.release();
  }

  await drain(input, task, (batch) => {
    for (const pair of batch) {
      pairs.push(pair);
      memory.add(32 + sizeOfRecord(pair, task));
    }
    if (memory.mustSpill) runs.add(takeSorted());
  });
  if (runs.isEmpty) return takeSorted();
  runs.add(takeSorted());
  return runs.merged();
}
