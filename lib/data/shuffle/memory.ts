import { PermanentError, RAISE_MEMORY } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import type { TaskScope } from "../../core/runtime.ts";
import { sizeOf } from "../codec/size-of.ts";

const MIB = 2 ** 20;
/** The rest of the heap is for batches in flight, the user's own data and garbage. */
const WORKING_SHARE = 0.4;
/** Each sorter or table may hold this much, whatever the task's others hold, so that it never spills tiny files. */
const GUARANTEED_SHARE = 1 / 16;

const pools = new WeakMap<TaskScope, { used: number }>();

/** What one sorter, table or buffer holds of the working memory that all of a task's share. */
export class Reservation {
  readonly #pool: { used: number };
  readonly #memory: number;
  #bytes = 0;

  constructor(task: TaskScope) {
    this.#pool = pools.get(task) ?? { used: 0 };
    this.#memory = task.memory;
    pools.set(task, this.#pool);
  }

  get bytes(): number {
    return this.#bytes;
  }

  get mustSpill(): boolean {
    return this.#pool.used > WORKING_SHARE * this.#memory && this.#bytes > GUARANTEED_SHARE * this.#memory;
  }

  add(bytes: number): void {
    this.#bytes += bytes;
    this.#pool.used += bytes;
  }

  release(): void {
    this.add(-this.#bytes);
  }
}

/** The most that one record or group may take, as `sizeOf` measures it. */
export function sizeLimit(task: TaskScope): number {
  return Math.max(16 * MIB, task.memory / 2);
}

/** Measures a record, and refuses one that is too large to move. */
export function sizeOfRecord(record: unknown, task: TaskScope): number {
  const bytes = sizeOf(record);
  if (bytes > MIB && bytes > sizeLimit(task)) throw tooLarge(`The record ${preview(record)}`, "Split it up", task);
  return bytes;
}

export function groupTooLarge(key: unknown, task: TaskScope): PermanentError {
  return tooLarge(
    `The group of key ${preview(key)}`,
    "Reduce the values with reduceByKey instead of gathering them",
    task,
  );
}

export function tooLarge(what: string, advice: string, task: TaskScope): PermanentError {
  const limit = Math.round(sizeLimit(task) / MIB);
  return new PermanentError(
    `${what} needs more than ${limit} MiB, half of the task's memory. ${advice}, or ${RAISE_MEMORY}.`,
  );
}
