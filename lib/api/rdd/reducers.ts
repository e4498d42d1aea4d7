import { checkFunctions } from "../../core/checks.ts";
import { FlintworkError, PermanentError } from "../../core/errors.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { copier } from "../../data/codec/values.ts";
import type { Batches } from "../../data/shuffle/batches.ts";
import { drain } from "../../data/shuffle/batches.ts";
import { Flow, isNone } from "../../data/shuffle/flow.ts";
import { type Frame, recordsIn, toFrame } from "../../data/shuffle/frames.ts";
import { KeyTable } from "../../data/shuffle/key-table.ts";
import { compareKeys, keyOf } from "../../data/shuffle/keys.ts";
import type { Compare } from "../../data/shuffle/sorted-runs.ts";
import { unpin, watchPinning } from "../../data/shuffle/unpin.ts";
import { settled } from "./operators/per-record.ts";
import type { Reducer } from "./rdd-job.ts";

/**
 * `least` collects at least this many extra records between sorts. Otherwise input in reverse order would cause a sort
 * per record.
 */
const MIN_SORTED = 16;

/** The records, still encoded: a task never holds them all as objects. */
export function collectFrames<T>(limit = Infinity): Reducer<T, Frame[], Frame[]> {
  return {
    async inTask(batches, task) {
      const most = task.conf["driver.maxResultSize"] || Infinity;
      const frames: Frame[] = [];
      let [count, bytes] = [0, 0];
      const add = (batch: T[]): void => {
        const frame = toFrame(count + batch.length > limit ? batch.slice(0, limit - count) : batch);
        frames.push(frame);
        count += batch.length;
        bytes += frame.length;
        if (bytes <= most) return;
        throw new PermanentError(
          `One partition's result is larger than driver.maxResultSize (${most} bytes). Save it to files instead.`,
        );
      };
      await drain(
        batches instanceof Flow ? batches.batches("stored", limit) : batches,
        task,
        add,
        () => count >= limit,
      );
      return frames;
    },
    merge: (parts) => parts.flat(),
  };
}

export function collecting<T>(limit = Infinity): Reducer<T, Frame[], T[]> {
  return {
    inTask: collectFrames<T>(limit).inTask,
    merge(parts) {
      const records: T[] = [];
      for (const frame of parts.flat()) {
        for (const record of recordsIn<T>(frame)) if (records.push(record) === limit) return records;
      }
      return records;
    },
  };
}

/** Of pairs with equal keys, the last is kept. */
export function collectingMap<K, V>(): Reducer<readonly [K, V], Frame[], Map<K, V>> {
  const { inTask, merge } = collecting<readonly [K, V]>();
  return {
    inTask,
    merge(parts) {
      const table = new KeyTable<K>();
      return new Map(merge(parts).map((pair) => [table.keys[table.add(keyOf(pair))] as K, pair[1]]));
    },
  };
}

export const countingEach: Reducer<unknown, number, number[]> = {
  async inTask(batches, task) {
    let count = 0;
    const add = (more: number): void => {
      count += more;
    };
    await (batches instanceof Flow ? batches.each(() => add(1)) : drain(batches, task, (batch) => add(batch.length)));
    return count;
  },
  merge: (counts) => counts,
};

export const counting: Reducer<unknown, number, number> = {
  inTask: countingEach.inTask,
  merge: (counts) => counts.reduce((total, count) => total + count, 0),
};

export function aggregating<T, U>(zero: U, add: (sum: U, record: T) => U, merge: (a: U, b: U) => U): Reducer<T, U, U> {
  const fresh = copier(zero);
  return {
    async inTask(batches, task) {
      let sum = fresh();
      const flow = Flow.of(batches, task);
      await flow.each((record) => {
        sum = add(sum, flow.kept(record));
      });
      return sum;
    },
    merge: (parts) => parts.reduce((a, b) => merge(a, b), fresh()),
    mergeCallsProgram: true,
  };
}

/** The result is an array of one value, or of none if there are no records. */
export function reducing<T>(fn: (a: T, b: T) => T): Reducer<T, T[], T[]> {
  const merge = (parts: T[][]): T[] => {
    const records = parts.flat();
    return records.length === 0 ? [] : [records.reduce((a, b) => fn(a, b))];
  };
  return {
    async inTask(batches, task) {
      const reduced: T[] = [];
      const flow = Flow.of(batches, task);
      await flow.each((record) => {
        reduced[0] = reduced.length === 0 ? flow.kept(record) : fn(reduced[0] as T, flow.kept(record));
      });
      return reduced;
    },
    merge,
    mergeCallsProgram: true,
  };
}

/** The `count` least records in order. Of records that tie, the earlier come first. */
export function least<T>(count: number, compare: Compare<T>): Reducer<T, T[], T[]> {
  // Boxed, because `sort` puts `undefined` last without asking the comparator.
  const trim = (records: T[]): T[] =>
    records
      .map((record) => ({ record }))
      .sort((a, b) => compare(a.record, b.record))
      .slice(0, count)
      .map(({ record }) => record);
  return {
    async inTask(batches, task) {
      let best: T[] = [];
      let isFull = false;
      const flow = Flow.of(batches, task);
      const mustUnpin = watchPinning(task.memory, () => flow.batchesRead);
      await flow.each((record) => {
        if (isFull && !(compare(record, best[count - 1] as T) < 0)) return;
        if (mustUnpin()) unpin(best);
        best.push(flow.kept(record));
        if (best.length < 2 * count + MIN_SORTED) return;
        best = trim(best);
        isFull = true;
      });
      return trim(best);
    },
    merge: (parts) => trim(parts.flat()),
    mergeCallsProgram: true,
  };
}

/** Refuses the most common mistake, `(a, b) => a > b`, which sorts wrongly without any error. */
function checkedCompare<T>(name: string, compare: Compare<T>): Compare<T> {
  return (a, b) => {
    const order: unknown = compare(a, b);
    if (typeof order === "number") return order;
    throw new PermanentError(
      `The comparator of ${name} must return a number, as in (a, b) => a - b, not a ${typeof settled(name, order)}`,
    );
  };
}

export function forEffect<T>(run: (batches: Batches<T>, task: TaskScope) => Promise<unknown>): Reducer<T, null, void> {
  return {
    async inTask(batches, task) {
      await run(batches, task);
      return null;
    },
    merge() {},
  };
}

/** A call that returns a promise is waited for before the next record is asked for. */
export async function callEach<T>(batches: Batches<T>, fn: (record: T) => unknown, task: TaskScope): Promise<void> {
  const flow = Flow.of(batches, task);
  try {
    do {
      for (let record = flow.next(); !isNone(record); record = flow.next()) {
        const result = fn(record);
        if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") continue;
        await result;
        task.progress();
      }
    } while (await flow.refill());
  } finally {
    await flow.close();
  }
}

export function order<T>(name: string, compare: Compare<T> | undefined): Compare<T> {
  if (compare === undefined) return compareKeys;
  checkFunctions(name, compare);
  if (compare.length === 1) {
    throw new FlintworkError(
      `${name} takes a comparator, such as (a, b) => a.age - b.age, not a function of one record`,
    );
  }
  return checkedCompare(name, compare);
}

export function only<T>(name: string, records: readonly T[]): T {
  if (records.length === 0) throw new FlintworkError(`${name} needs at least one record, and the RDD is empty`);
  return records[0] as T;
}
