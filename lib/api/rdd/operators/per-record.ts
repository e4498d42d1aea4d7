import { PermanentError } from "../../../core/errors.ts";
import { preview } from "../../../core/preview.ts";
import { NONE, Sharing, type Step } from "../../../data/shuffle/flow.ts";

/** A step, and who may hold the records that come out of it, besides those who held what went in. */
export type Operator<T, U> = Step<T, U> & { readonly sharing: Sharing };

/** For a function of Flintwork's own, which only takes a record apart or wraps it. */
export function reshape<T, U>(apply: (record: T) => U): Operator<T, U> {
  return { expands: false, apply, sharing: Sharing.none };
}

export function mapOperator<T, U>(name: string, fn: (record: T) => U): Operator<T, U> {
  return { expands: false, apply: (record) => settled(name, fn(record)), sharing: Sharing.made };
}

export function filterOperator<T>(name: string, keep: (record: T) => unknown): Operator<T, T> {
  return { expands: false, apply: (record) => (settled(name, keep(record)) ? record : NONE), sharing: Sharing.none };
}

export function flatMapOperator<T, U>(name: string, fn: (record: T) => Iterable<U>): Operator<T, U> {
  return {
    expands: true,
    apply: (record) => iterable(name, fn(record)),
    check: (result) => void settled(name, result),
    sharing: Sharing.reused,
  };
}

export function iterable<U>(name: string, results: Iterable<U>): Iterable<U> {
  if (Array.isArray(results) || typeof settled(name, results)?.[Symbol.iterator] === "function") return results;
  throw new PermanentError(
    `The function given to ${name} must return an array or another iterable, not ${preview(results)}`,
  );
}

/** Refuses a promise, which would otherwise be treated as a record, or as `true` in a filter. */
export function settled<V>(name: string, value: V): V {
  if (typeof value !== "object" || Array.isArray(value) || !(value instanceof Promise)) return value;
  value.catch(() => {});
  throw new PermanentError(`The function given to ${name} returned a promise. Use mapAsync for asynchronous work.`);
}
