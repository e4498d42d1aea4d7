/**
 * Narrow steps, fused. Each record goes through all of them, and to the consumer, before the next is asked for, as with
 * lazy iterators. So a step may reuse or change a record that it has handed on, and whatever keeps one takes a copy.
 * The steps are a list that one loop walks, so a long chain does not fill the stack.
 */
import type { TaskScope } from "../../core/runtime.ts";
import { sizeOf } from "../codec/size-of.ts";
import { Snapshots } from "../codec/snapshot.ts";
import { BATCH_BYTES, BATCH_RECORDS, Batcher, type Batches, isSync } from "./batches.ts";

/** No record: from a step that drops one, or from a flow that has none until it is refilled. */
export const NONE: unique symbol = Symbol("no record");
export type None = typeof NONE;

/** Who else may hold a record of a flow. */
export const Sharing = {
  /** Nobody: it was decoded, or read from a file. */
  none: 0,
  /** The user's function made it, once for each record, and it may refer to anything. */
  made: 1,
  /** It, or a part of it, may come again, changed: from a generator, or in another row of a join. */
  reused: 2,
} as const;
export type Sharing = (typeof Sharing)[keyof typeof Sharing];

/** From a step that expands, in place of an iterable of one record. It is read at once, so one can serve every call. */
export class Only<U> {
  constructor(public record?: U) {}
}

export type Step<T, U> =
  | { readonly expands: false; readonly apply: (record: T) => U | None; readonly check?: undefined }
  /** `check` sees each record that `apply` gives. */
  | {
      readonly expands: true;
      readonly apply: (record: T) => Iterable<U> | Only<U>;
      readonly check?: (record: U) => void;
    };

/** What a flow reads: batches, or other flows, each for as long as it has records without a refill. */
type Chunk = unknown[] | Flow<unknown>;
type Chunks = Iterable<Chunk> | AsyncIterable<Chunk>;

/** The records that the source, or a step that expands, has yet to give. */
class Cursor {
  items: readonly unknown[] = [];
  at = 0;
  iterator: Iterator<unknown> | undefined;
  /** The cursor to go back to when this one ends. The source's has none. */
  outer: Cursor | undefined;

  constructor(
    /** The index of the step that they go to. */
    readonly nextStep: number,
    readonly check?: (record: unknown) => void,
  ) {}
}

/** A larger record is not copied to be stored, which would double its memory. It ends its batch instead. */
const MAX_COPIED_BYTES = 2 ** 20;

/** A partition's records, one at a time. It can be read once. Iterating it gives batches that are safe to store. */
export class Flow<T> implements AsyncIterable<T[]> {
  /** How many iterators of the user's a request for a record goes through. */
  nesting = 0;
  readonly #snapshots = new Snapshots();
  readonly #steps: Step<unknown, unknown>[] = [];
  /** By step, for those that expand. */
  readonly #cursors: (Cursor | undefined)[] = [];
  readonly #first = new Cursor(0);
  #innermost = this.#first;
  #sharing: Sharing;
  #source: Chunks;
  readonly #sourceSharing: Sharing;
  #chunks: Iterator<Chunk> | AsyncIterator<Chunk> | undefined;
  #inner: Flow<unknown> | undefined;
  #readsFlows = false;
  #batchesRead = 0;
  /** Records since the latest batch was counted, and how many make one. */
  #taken = 0;
  #batchLength = 1;

  constructor(
    source: Iterable<T[] | Flow<T>> | AsyncIterable<T[] | Flow<T>>,
    private readonly task: TaskScope,
    sharing: Sharing = Sharing.none,
  ) {
    this.#source = source as Chunks;
    this.#sharing = this.#sourceSharing = sharing;
  }

  static of<T>(input: Batches<T>, task: TaskScope): Flow<T> {
    return input instanceof Flow ? input : new Flow(input, task);
  }

  /** Reads `records` only as they are asked for. */
  static lazily<T>(records: Iterable<T>, task: TaskScope): Flow<T> {
    return new Flow([[records]], task).through<T>({ expands: true, apply: (all) => all }, Sharing.reused);
  }

  /** Each part is opened when the one before it has ended. */
  static inTurn<T>(parts: readonly (() => Batches<T> | Promise<Batches<T>>)[], task: TaskScope): Flow<T> {
    async function* chunks(): AsyncGenerator<Flow<T>> {
      for (const open of parts) {
        const part = Flow.of(await open(), task);
        try {
          do yield part;
          while (await part.refill());
        } finally {
          await part.close();
        }
      }
    }
    const flow = new Flow<T>(chunks(), task);
    flow.#readsFlows = true;
    return flow;
  }

  /** How many batches' worth it has read or made. A string that is kept from one may keep all of it alive. */
  get batchesRead(): number {
    return this.#inner ? this.#batchesRead + this.#inner.batchesRead : this.#batchesRead;
  }

  /** Adds a step. The flow that it returns takes this one's place. */
  through<U>(step: Step<T, U>, sharing: Sharing): Flow<U> {
    const { expands, apply, check } = step as Step<unknown, unknown>;
    const count = this.#steps.push({ expands, apply, check } as Step<unknown, unknown>);
    this.#cursors.push(expands ? new Cursor(count, check) : undefined);
    this.#share(sharing);
    return this as Flow<unknown> as Flow<U>;
  }

  /** The next record, which is good until the one after it is asked for. */
  next(): T | None {
    const steps = this.#steps;
    records: for (;;) {
      const cursor = this.#innermost;
      let record: unknown;
      if (cursor.at < cursor.items.length) {
        record = cursor.items[cursor.at++];
      } else {
        record = cursor.outer ? this.#fromIterator(cursor) : this.#fromSource();
        if (isNone(record)) {
          if (!cursor.outer) return NONE;
          this.#innermost = cursor.outer;
          continue;
        }
      }
      cursor.check?.(record);
      const isSampled = ++this.#taken >= this.#batchLength;
      if (isSampled) this.#endBatch(record);
      for (let index = cursor.nextStep; index < steps.length; index++) {
        const { expands, apply } = steps[index] as Step<unknown, unknown>;
        record = apply(record);
        if (isSampled) this.#measure(record);
        if (!expands) {
          if (isNone(record)) continue records;
        } else if (record instanceof Only) {
          record = record.record;
        } else {
          this.#enter(this.#cursors[index] as Cursor, record as Iterable<unknown>);
          continue records;
        }
      }
      return record as T;
    }
  }

  /** After `NONE`: waits for more input, and says whether there is any. */
  async refill(): Promise<boolean> {
    const chunk = await this.#iterator().next();
    if (!chunk.done) this.#load(chunk.value);
    return !chunk.done;
  }

  /** Ends the generators that are open, as leaving a `for…of` does. With a synchronous source it does so at once. */
  close(): unknown {
    for (let cursor = this.#innermost; cursor.outer; cursor = cursor.outer) {
      this.#innermost = cursor.outer;
      cursor.iterator?.return?.();
    }
    return this.#chunks?.return?.();
  }

  /** Hands over each record, until `use` returns `true`. */
  async each(use: (record: T) => unknown): Promise<void> {
    try {
      do {
        if (this.#feed(use)) return;
      } while (await this.refill());
    } finally {
      await this.close();
    }
  }

  /** For a part of the latest record that the task will go on using. It keeps its identity unless it may be reused. */
  kept<V>(part: V): V {
    return this.#sharing === Sharing.reused ? this.#snapshots.of(part) : part;
  }

  /** For a part of the latest record whose identity does not matter, because it will be stored or is a key. */
  stored<V>(part: V): V {
    return this.#sharing === Sharing.none ? part : this.#snapshots.of(part);
  }

  /** Batches of records that are `kept` or `stored`. It computes no more than `limit` records. */
  async *batches(purpose: "kept" | "stored", limit = Infinity): AsyncGenerator<T[]> {
    const out = new Batcher<T>();
    let left = limit;
    let seen = 0;
    const add = (record: T): boolean => {
      // Readers count batches to tell how much of the input their records may be keeping alive.
      const isLast = --left === 0 || this.batchesRead !== seen;
      seen = this.batchesRead;
      if (purpose === "kept") return out.push(this.kept(record)) || isLast;
      if (this.#sharing === Sharing.none || typeof record !== "object") return out.push(record) || isLast;
      const isLarge = sizeOf(record) > MAX_COPIED_BYTES;
      const isFull = out.push(isLarge ? record : this.#snapshots.of(record));
      // What could not be copied must be written before it can change.
      return isFull || isLarge || this.#snapshots.isPartial || isLast;
    };
    try {
      do {
        while (left > 0 && this.#feed(add)) yield out.take();
      } while (left > 0 && (await this.refill()));
      yield out.take();
    } finally {
      await this.close();
    }
  }

  [Symbol.asyncIterator](): AsyncIterator<T[]> {
    return this.batches("stored");
  }

  /** Has `buffer` read an asynchronous source, so that the flow needs no refill. The steps still stream. */
  async bufferSource(buffer: (batches: Batches<unknown>) => Promise<Iterable<unknown[]>>): Promise<void> {
    if (Symbol.iterator in this.#source) return;
    const isPlain = !this.#readsFlows && this.#sourceSharing === Sharing.none;
    const source = isPlain ? this.#source : new Flow(this.#source, this.task, this.#sourceSharing);
    this.#source = await buffer(source as Batches<unknown>);
    if (!isPlain) this.#share(Sharing.made);
  }

  #feed(use: (record: T) => unknown): boolean {
    for (let record = this.next(); !isNone(record); record = this.next()) if (use(record) === true) return true;
    return false;
  }

  #fromSource(): unknown {
    const cursor = this.#first;
    while (cursor.at >= cursor.items.length) {
      const record = this.#inner ? this.#inner.next() : NONE;
      if (!isNone(record)) return record;
      if (!isSync(this.#source as Batches<unknown>)) return NONE;
      const chunk = (this.#iterator() as Iterator<Chunk>).next();
      if (chunk.done) return NONE;
      this.#load(chunk.value);
    }
    return cursor.items[cursor.at++];
  }

  #fromIterator(cursor: Cursor): unknown {
    const { iterator } = cursor;
    if (!iterator) return NONE;
    const result = iterator.next();
    return result.done ? NONE : result.value;
  }

  #enter(cursor: Cursor, records: Iterable<unknown>): void {
    const isArray = Array.isArray(records);
    cursor.items = isArray ? records : NO_ITEMS;
    cursor.at = 0;
    cursor.iterator = isArray ? undefined : records[Symbol.iterator]();
    cursor.outer = this.#innermost;
    this.#innermost = cursor;
  }

  #load(chunk: Chunk): void {
    const cursor = this.#first;
    if (chunk !== this.#inner && this.#sourceSharing !== Sharing.reused) {
      this.#batchesRead = this.batchesRead + 1;
      this.#taken = 0;
    }
    this.#inner = chunk instanceof Flow ? chunk : undefined;
    if (this.#inner) this.#share(this.#inner.#sharing);
    cursor.items = chunk instanceof Flow ? NO_ITEMS : chunk;
    cursor.at = 0;
    this.task.progress();
  }

  #iterator(): Iterator<Chunk> | AsyncIterator<Chunk> {
    const source = this.#source;
    this.#chunks ??= Symbol.iterator in source ? source[Symbol.iterator]() : source[Symbol.asyncIterator]();
    return this.#chunks;
  }

  #share(sharing: Sharing): void {
    if (sharing > this.#sharing) this.#sharing = sharing;
  }

  /** Batches start short and grow, in case each record is slow to compute. */
  #endBatch(record: unknown): void {
    this.#taken = 0;
    this.#batchesRead++;
    this.#batchLength = Math.min(4 * this.#batchLength, BATCH_RECORDS);
    this.#measure(record);
    this.task.progress();
  }

  #measure(record: unknown): void {
    this.#batchLength = Math.min(this.#batchLength, Math.ceil(BATCH_BYTES / sizeOf(record)));
  }
}

const NO_ITEMS: readonly unknown[] = [];

/** Asks for the type first, which spares V8 a general comparison of values of every type. */
export function isNone(record: unknown): record is None {
  return typeof record === "symbol" && record === NONE;
}

/** Batches whose records a task may go on holding, as they stood when each was handed on. */
export function keptBatches<T>(input: Batches<T>): Batches<T> {
  return input instanceof Flow ? input.batches("kept") : input;
}
