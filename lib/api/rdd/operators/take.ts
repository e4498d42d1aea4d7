import { copyBatch } from "../../../data/codec/values.ts";
import { Flow } from "../../../data/shuffle/flow.ts";
import type { Action } from "../action.ts";
import type { Node } from "../node.ts";
import type { Reducer } from "../rdd-job.ts";
import { collecting, countingEach } from "../reducers.ts";
import { times } from "./combine.ts";
import { randomFor } from "./sampling.ts";

const SCALE_UP = 4;

export async function take<T>(action: Action, node: Node<T>, count: number): Promise<T[]> {
  let records: T[] = [];
  for (let scanned = 0; records.length < count && scanned < node.numPartitions; ) {
    const left = count - records.length;
    // Try 1.5 times as many partitions as the records found so far suggest.
    const estimate = records.length === 0 ? Infinity : Math.ceil((1.5 * left * scanned) / records.length);
    const width = Math.min(estimate, Math.max(1, SCALE_UP * scanned), node.numPartitions - scanned);
    const partitions = times(width, (index) => scanned + index);
    records = records.concat(await action.runJob(node, collecting<T>(left), { partitions }));
    scanned += width;
  }
  action.use.isEmpty = count > 0 && records.length === 0;
  return records;
}

/** Counts the partitions, draws positions, and fetches the records that are there. */
export async function takeSample<T>(
  action: Action,
  node: Node<T>,
  withReplacement: boolean,
  count: number,
  seed: number,
): Promise<T[]> {
  if (count === 0) return [];
  const starts = startsOf(await action.runJob(node, countingEach));
  const drawn = drawPositions(starts.at(-1) as number, count, withReplacement, randomFor(seed, -1));
  const wanted = new Set(drawn);
  const fetching: Reducer<T, [number, T][], T[]> = {
    async inTask(batches, task) {
      const found: [number, T][] = [];
      let position = starts[task.context.partitionId] as number;
      await Flow.of(batches, task).each((record) => {
        if (wanted.has(position)) found.push(...copyBatch<[number, T]>([[position, record]]));
        position++;
      });
      return found;
    },
    merge(parts) {
      const records = new Map(parts.flat());
      return drawn.map((position) => records.get(position) as T);
    },
  };
  return drawn.length === 0 ? [] : action.runJob(node, fetching, { recounts: node });
}

/** The position of each partition's first record, and then the total. */
export function startsOf(counts: readonly number[]): number[] {
  const starts = [0];
  for (const count of counts) starts.push((starts.at(-1) as number) + count);
  return starts;
}

function drawPositions(total: number, count: number, withReplacement: boolean, random: () => number): number[] {
  const below = (limit: number): number => Math.floor((random() + random() / 2 ** 32) * limit) % limit;
  if (withReplacement) return total === 0 ? [] : times(count, () => below(total));
  // The start of a Fisher–Yates shuffle, holding only the places that it has changed.
  const moved = new Map<number, number>();
  return times(Math.min(count, total), (index) => {
    const other = index + below(total - index);
    const position = moved.get(other) ?? other;
    moved.set(other, moved.get(index) ?? index);
    return position;
  });
}
