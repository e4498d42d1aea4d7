import type { TaskScope } from "../../core/runtime.ts";
import { Aggregator, grouping } from "./aggregator.ts";
import { type Batches, pipe } from "./batches.ts";
import { Flow, Only, Sharing } from "./flow.ts";
import type { Joined, KeyWatch, Outer } from "./join-terms.ts";
import type { KeyTable } from "./key-table.ts";
import { keyOf, valueIn } from "./keys.ts";
import { SpilledJoin } from "./spilled-join.ts";

/** The right side, by key number. */
export interface JoinTable<K, W> {
  readonly table: KeyTable<K>;
  readonly combined: readonly W[][];
}

const NO_MATCH: readonly undefined[] = [undefined];
const NO_ROWS: readonly never[] = [];

/** Gives the left rows in their order, each with its matches in theirs, and then any unmatched right rows. */
export async function hashJoin<K, V, W>(
  readLeft: () => Promise<Batches<readonly [K, V]>>,
  right: Batches<readonly [K, W]>,
  outer: Outer,
  watch: KeyWatch,
  task: TaskScope,
): Promise<Batches<Joined<K, V, W>>> {
  const spilled = new SpilledJoin<K, V, W>(outer, watch, task);
  const groups = new Aggregator<K, W[]>(task, grouping<W>().merge, (keys, values) => spilled.takeOver(keys, values));
  await groups.insert(spilled.diverting(right), grouping<W>());
  if (spilled.hasTakenOver) return spilled.joinTo(await readLeft());
  const matched = new Uint8Array(groups.combined.length);
  const joined = probe<K, V, W>(await readLeft(), groups, { keepUnmatched: outer.left, matched, watch }, task);
  if (!outer.right) return joined;

  function* unmatched(): Generator<Joined<K, V, W>> {
    for (const index of groups.table.inHashOrder()) {
      if (matched[index]) continue;
      for (const value of groups.combined[index] as W[]) yield [groups.table.keys[index] as K, [undefined, value]];
    }
  }
  return Flow.inTurn([() => joined, () => Flow.lazily(unmatched(), task)], task);
}

interface Probing {
  readonly keepUnmatched: boolean;
  /** Set to 1 for each key of the right side that has had a match. */
  readonly matched?: Uint8Array;
  readonly watch: KeyWatch;
}

/** Rows share their values: the left one with its other matches, and the right one with every row of its key. */
export function probe<K, V, W>(
  left: Batches<readonly [K, V]>,
  { table, combined }: JoinTable<K, W>,
  { keepUnmatched, matched, watch }: Probing,
  task: TaskScope,
): Flow<Joined<K, V, W>> {
  for (const key of table.keys) watch(key, "right");
  // Where the keys come in batches, it is quicker to look them up together.
  let numbers: Int32Array | undefined;
  let position = 0;
  const lookAhead = (batch: (readonly [K, V])[]): (readonly [K, V])[][] => {
    numbers = table.numbersOf(batch.map(keyOf), "leave");
    position = 0;
    return [batch];
  };
  const only = new Only<Joined<K, V, W>>();
  const rowsOf = (pair: readonly [K, V]): Iterable<Joined<K, V, W>> | typeof only => {
    const key = keyOf(pair);
    const index = numbers ? (numbers[position++] as number) : table.find(key);
    watch(key, index < 0 ? "left" : "both");
    if (index < 0 && !keepUnmatched) return NO_ROWS;
    if (index >= 0 && matched) matched[index] = 1;
    const matches = index < 0 ? NO_MATCH : (combined[index] as W[]);
    if (matches.length > 1) return rowsWith(key, valueIn(pair), matches as W[]);
    only.record = [key, [valueIn(pair), matches.at(0)]];
    return only;
  };
  const pairs = left instanceof Flow ? left : new Flow(pipe(left, lookAhead), task);
  return pairs.through<Joined<K, V, W>>({ expands: true, apply: rowsOf }, Sharing.reused);
}

function* rowsWith<K, V, W>(key: K, value: V, matches: readonly W[]): Generator<Joined<K, V, W>> {
  for (let i = 0; i < matches.length; i++) yield [key, [value, matches.at(i)]];
}
