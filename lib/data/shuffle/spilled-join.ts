import type { TaskScope } from "../../core/runtime.ts";
import { type Batches, drain, pipe } from "./batches.ts";
import { ColumnFile } from "./column-file.ts";
import { Flow, NONE, Only, Sharing } from "./flow.ts";
import type { Joined, KeyWatch, Outer } from "./join-terms.ts";
import { keyOf, valueIn } from "./keys.ts";
import { SpillFile } from "./spill-file.ts";
import { type Matches, SplitTable } from "./split-table.ts";
import { watchPinning } from "./unpin.ts";

const NO_ROWS: readonly never[] = [];

/** Takes a join over once its right side has filled memory, and gives the same rows in the same order. */
export class SpilledJoin<K, V, W> {
  readonly #unmatched: ColumnFile<K, W> | undefined;
  #table: SplitTable<K, W> | undefined;

  constructor(
    private readonly outer: Outer,
    private readonly watch: KeyWatch,
    private readonly task: TaskScope,
  ) {
    this.#unmatched = outer.right ? new ColumnFile(task) : undefined;
  }

  get hasTakenOver(): boolean {
    return this.#table !== undefined;
  }

  takeOver(keys: readonly K[], groups: readonly W[][]): void {
    this.#table ??= new SplitTable(this.task, this.#unmatched);
    for (const [index, key] of keys.entries()) for (const value of groups[index] as W[]) this.#addRight(key, value);
  }

  /** Passes the right side on until it has taken over, and keeps the rest. */
  diverting(right: Batches<readonly [K, W]>): Batches<readonly [K, W]> {
    if (!(right instanceof Flow)) {
      return pipe(right, (batch) => {
        if (!this.#table) return [batch];
        for (const pair of batch) this.#addRight(keyOf(pair), valueIn(pair));
        return [];
      });
    }
    const mustUnpin = watchPinning(this.task.memory, () => right.batchesRead);
    const divert = (pair: readonly [K, W]): typeof pair | typeof NONE => {
      if (!this.#table) return pair;
      this.#addRight(right.stored(keyOf(pair)), right.kept(valueIn(pair)));
      if (mustUnpin()) this.#table.flush();
      return NONE;
    };
    return right.through({ expands: false, apply: divert }, Sharing.none);
  }

  async joinTo(left: Batches<readonly [K, V]>): Promise<Batches<Joined<K, V, W>>> {
    const { task } = this;
    const table = this.#table as SplitTable<K, W>;
    const pairs = new SpillFile<readonly [K, V]>(task);
    const mustUnpin = watchPinning(task.memory);
    table.flush();
    await drain(left, task, (batch) => {
      pairs.write([batch]);
      // A key is written later than its pair, and must not have changed by then.
      for (const pair of batch) table.addLeft(left instanceof Flow ? left.stored(keyOf(pair)) : keyOf(pair));
      if (mustUnpin()) table.flush();
    });
    table.match();

    const joined = this.#withMatches(pairs, table);
    const unmatched = this.#unmatched;
    return unmatched ? Flow.inTurn([() => joined, () => rowsAlone<K, V, W>(unmatched)], task) : joined;
  }

  #addRight(key: K, value: W): void {
    this.watch(key, "right");
    this.#table?.addRight(key, value);
  }

  #withMatches(pairs: SpillFile<readonly [K, V]>, table: SplitTable<K, W>): Flow<Joined<K, V, W>> {
    function* read(): Generator<(readonly [K, V])[]> {
      try {
        yield* pairs.readOnce();
      } finally {
        table.close();
      }
    }
    const only = new Only<Joined<K, V, W>>();
    const rowsOf = (pair: readonly [K, V]): Iterable<Joined<K, V, W>> | typeof only => {
      const key = keyOf(pair);
      const matches = table.matchesOf(key);
      const count = matches.first();
      this.watch(key, count === 0 ? "left" : "both");
      if (count === 0 && !this.outer.left) return NO_ROWS;
      if (count > 1) return rowsFrom(key, valueIn(pair), matches, count);
      only.record = [key, [valueIn(pair), count === 0 ? undefined : matches.second()]];
      return only;
    };
    return new Flow(read(), this.task).through<Joined<K, V, W>>({ expands: true, apply: rowsOf }, Sharing.reused);
  }
}

function* rowsFrom<K, V, W>(key: K, value: V, matches: Matches<W>, count: number): Generator<Joined<K, V, W>> {
  for (let i = 0; i < count; i++) yield [key, [value, matches.second()]];
}

function* rowsAlone<K, V, W>(unmatched: ColumnFile<K, W>): Generator<Joined<K, V, W>[]> {
  for (const [keys, values] of unmatched.read()) yield keys.map((key, i) => [key, [undefined, values[i]]]);
  unmatched.remove();
}
