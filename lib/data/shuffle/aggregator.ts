import type { TaskScope } from "../../core/runtime.ts";
import { sizeOf } from "../codec/size-of.ts";
import { type Batches, batchesAt, batchesOf, drain } from "./batches.ts";
import { Flow } from "./flow.ts";
import { KeyTable } from "./key-table.ts";
import { keyOf, keysEqual, valueIn } from "./keys.ts";
import { groupTooLarge, Reservation, sizeLimit } from "./memory.ts";
import { radixOrder } from "./radix-sort.ts";
import { SortedRuns } from "./sorted-runs.ts";
import { unpin, watchPinning } from "./unpin.ts";

/** How the values of one key become one result. */
export interface Combiner<V, C> {
  create(value: V): C;
  add(combined: C, value: V): C;
  merge(a: C, b: C): C;
}

export function grouping<V>(): Combiner<V, V[]> {
  return {
    create: (value) => [value],
    add(group, value) {
      group.push(value);
      return group;
    },
    merge(group, more) {
      for (const value of more) group.push(value);
      return group;
    },
  };
}

type Spilled<K, C> = [hash: number, key: K, combined: C];

/** What a key takes in the table, and while the table is sorted. */
const ENTRY_BYTES = 48;
/** Memory is checked each time about this much has come in. */
const CHECK_BYTES = 64 * 1024;

/**
 * Combines values by key, and spills. Keys come out in the order of their hashes, spilled or not, so a retry on an
 * executor with other memory gives the same rows in the same order.
 */
export class Aggregator<K, C> {
  table = new KeyTable<K>();
  /** By key number. */
  combined: C[] = [];
  readonly #runs: SortedRuns<Spilled<K, C>>;
  readonly #memory: Reservation;
  /** The bytes spilled so far for each large key. All of them are in memory at once during the merge. */
  readonly #large = { table: new KeyTable<K>(), bytes: [] as number[] };

  /** With `overflow`, that is given what the table holds when it is full, and nothing is spilled here. */
  constructor(
    readonly task: TaskScope,
    readonly merge: (a: C, b: C) => C,
    private readonly overflow?: (keys: readonly K[], combined: readonly C[]) => void,
  ) {
    this.#runs = new SortedRuns(task, (a, b) => a[0] - b[0]);
    this.#memory = new Reservation(task);
  }

  get hasSpilled(): boolean {
    return !this.#runs.isEmpty;
  }

  async insert<V>(pairs: Batches<readonly [K, V]>, combiner: Omit<Combiner<V, C>, "merge">): Promise<void> {
    if (pairs instanceof Flow) return this.#insertFlow(pairs, combiner);
    const mustUnpin = watchPinning(this.task.memory);
    await drain(pairs, this.task, (batch) => {
      this.#account(this.#insertAll(batch.map(keyOf), batch.map(valueIn), batch.length, combiner), mustUnpin);
    });
  }

  /** Can be read once. */
  entries(): Iterable<[K, C][]> {
    if (!this.hasSpilled) return this.#take((key, combined): [K, C] => [key, combined]);
    this.#spill();
    return batchesOf(this.#mergeRuns());
  }

  release(): void {
    this.table = new KeyTable();
    this.combined = [];
    this.#memory.release();
  }

  /** Pairs of primitives cannot change, so they wait to be looked up together, which is quicker. */
  async #insertFlow<V>(flow: Flow<readonly [K, V]>, combiner: Omit<Combiner<V, C>, "merge">): Promise<void> {
    const mustUnpin = watchPinning(this.task.memory, () => flow.batchesRead);
    const keys: K[] = [];
    const values: V[] = [];
    let waiting = 0;
    let taken = 0;
    let grown = 0;
    let batch = 0;
    const insertWaiting = (): void => {
      grown += this.#insertAll(keys, values, waiting, combiner);
      waiting = 0;
    };
    await flow.each((pair) => {
      const key = keyOf(pair);
      const value = valueIn(pair);
      if (isObject(key) || isObject(value)) {
        if (waiting > 0) insertWaiting();
        const index = this.table.add(key);
        if (index === this.combined.length && isObject(key)) this.table.keys[index] = flow.stored(key);
        grown += this.#combine(index, flow.kept(value), combiner.create, combiner.add);
      } else {
        keys[waiting] = key;
        values[waiting++] = value;
        taken += ENTRY_BYTES + (typeof value === "string" ? value.length : 0);
      }
      if (grown + taken < CHECK_BYTES && batch === flow.batchesRead) return;
      insertWaiting();
      this.#account(grown, mustUnpin);
      grown = taken = 0;
      batch = flow.batchesRead;
    });
    insertWaiting();
    this.#account(grown, mustUnpin);
  }

  #account(grown: number, mustUnpin: () => boolean): void {
    this.#memory.add(grown);
    if (this.#memory.mustSpill && this.#isReallyFull()) this.#spill();
    if (!mustUnpin()) return;
    unpin(this.combined);
    // The table has already copied keys that are plain strings.
    if (this.table.keys.some((key) => typeof key === "object")) unpin(this.table.keys);
  }

  #insertAll<V>(keys: K[], values: V[], count: number, { create, add }: Omit<Combiner<V, C>, "merge">): number {
    const numbers = this.table.numbersOf(keys, "add", count);
    let grown = 0;
    for (let i = 0; i < count; i++) grown += this.#combine(numbers[i] as number, values[i] as V, create, add);
    return grown;
  }

  /** Returns the most that the table can have grown by. */
  #combine<V>(index: number, value: V, create: (value: V) => C, add: (combined: C, value: V) => C): number {
    const { combined } = this;
    if (index === combined.length) {
      combined.push(create(value));
      return ENTRY_BYTES + sizeOf(this.table.keys[index]) + sizeOf(combined[index]);
    }
    const result = add(combined[index] as C, value);
    combined[index] = result;
    return typeof result === "number" ? 0 : 8 + sizeOf(value);
  }

  /** Values may have been combined instead of kept, so the estimate can be too high. Measure before spilling. */
  #isReallyFull(): boolean {
    const estimate = this.#memory.bytes;
    let bytes = 0;
    const { keys } = this.table;
    for (let i = 0; i < keys.length; i++) bytes += ENTRY_BYTES + sizeOf(keys[i]) + sizeOf(this.combined[i]);
    this.#memory.add(bytes - estimate);
    return bytes > 0.7 * estimate;
  }

  #spill(): void {
    if (this.overflow) {
      this.overflow(this.table.keys, this.combined);
      this.release();
      return;
    }
    const limit = sizeLimit(this.task);
    const toSpilled = (key: K, combined: C, hash: number): Spilled<K, C> => {
      const bytes = sizeOf(combined);
      if (bytes > limit / 100) {
        const index = this.#large.table.add(key);
        this.#large.bytes[index] = (this.#large.bytes[index] ?? 0) + bytes;
        if (this.#large.bytes[index] > limit) throw groupTooLarge(key, this.task);
      }
      return [hash, key, combined];
    };
    this.#runs.add(this.#take(toSpilled));
  }

  *#take<E>(entry: (key: K, combined: C, hash: number) => E): Generator<E[]> {
    const { table, combined } = this;
    const hashes = table.hashes();
    yield* batchesAt(radixOrder(hashes), (i) => entry(table.keys[i] as K, combined[i] as C, hashes[i] as number));
    this.release();
  }

  *#mergeRuns(): Generator<[K, C]> {
    let sameHash: [K, C][] = [];
    let current = -1;
    for (const [hash, key, combined] of this.#runs.merged()) {
      if (hash !== current) {
        for (const entry of sameHash) yield entry;
        sameHash = [];
        current = hash;
      }
      const entry = sameHash.find((other) => keysEqual(other[0], key));
      if (entry) entry[1] = this.merge(entry[1], combined);
      else sameHash.push([key, combined]);
    }
    yield* sameHash;
  }
}

function isObject(value: unknown): boolean {
  return typeof value === "object" && value !== null;
}
