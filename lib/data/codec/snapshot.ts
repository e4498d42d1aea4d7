import {
  defineExtra,
  type ExtraProperty,
  extrasOfArray,
  extrasOfInstance,
  extrasOfTypedArray,
  hiddenProperties,
} from "./extra-properties.ts";
import { extraNanos, fineDate } from "./fine-dates.ts";

type Fields = Record<string, unknown>;

/** Past either limit a value may be circular, or hold one part many times, and is copied again with a table of its parts. */
const QUICK_DEPTH = 32;
const QUICK_PARTS = 4096;
/** What lies deeper cannot be stored anyway, and would fill the stack. */
const MAX_DEPTH = 512;

/**
 * Copies records as they stand, so that a later change to one does not reach whatever keeps it. Unlike the codec it
 * refuses nothing: a function or a class instance is left in the copy as it is.
 */
export class Snapshots {
  /** Whether the latest copy shares something with its original that could change. */
  isPartial = false;
  #partsLeft = 0;
  #copies: Map<object, unknown> | undefined;

  of<T>(value: T): T {
    this.isPartial = false;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value) && value.length === 2 && value.constructor === Array) {
      // The commonest record by far is a pair of primitives.
      const first = value.at(0);
      const second = value.at(1);
      const isFlat = typeof first !== "object" && typeof second !== "object";
      if (isFlat && !extrasOfArray(value)) return [first, second] as T;
    }
    this.#partsLeft = QUICK_PARTS;
    const quick = this.#copy(value, 0);
    if (this.#partsLeft >= 0) return quick as T;
    this.#copies = new Map();
    try {
      return this.#copy(value, 0) as T;
    } finally {
      this.#copies = undefined;
    }
  }

  #copy(value: unknown, depth: number): unknown {
    if (typeof value !== "object" || value === null) return value;
    if (this.#copies) {
      if (this.#copies.has(value)) return this.#copies.get(value);
      if (depth > MAX_DEPTH) return this.#share(value);
    } else if (--this.#partsLeft < 0 || depth > QUICK_DEPTH) {
      this.#partsLeft = -1;
      return value;
    }
    if (Array.isArray(value) && value.constructor === Array) return this.#copyArray(value, depth + 1);
    const prototype = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return this.#copyFields(value, { ...value }, depth + 1);
    if (prototype === null) return this.#copyFields(value, Object.assign(Object.create(null), value), depth + 1);
    return this.#copyInstance(value, prototype, depth + 1);
  }

  #copyArray(array: unknown[], depth: number): unknown[] {
    const copy = array.slice();
    this.#copies?.set(array, copy);
    for (let i = 0; i < copy.length; i++) {
      const item = copy.at(i);
      if (typeof item === "object") copy[i] = this.#copy(item, depth);
    }
    return this.#withExtras(copy, extrasOfArray(array), depth);
  }

  #copyFields(object: object, copy: Fields, depth: number): Fields {
    this.#copies?.set(object, copy);
    let count = 0;
    for (const name in copy) {
      count++;
      const field = copy[name];
      if (typeof field === "object") copy[name] = this.#copy(field, depth);
    }
    return this.#withExtras(copy, hiddenProperties(object, count), depth);
  }

  #copyInstance(value: object, prototype: object, depth: number): unknown {
    if (ArrayBuffer.isView(value) && !(value instanceof DataView)) {
      // A `Buffer`'s own `slice` makes no copy.
      const copy = Uint8Array.prototype.slice.call(value);
      return this.#withExtras(copy, extrasOfTypedArray(value as Uint8Array), depth);
    }
    let copy: object;
    if (prototype === Date.prototype) {
      copy = fineDate(Number(value), extraNanos(value as Date));
    } else if (prototype === Map.prototype) {
      const map = new Map();
      this.#copies?.set(value, map);
      for (const [key, item] of value as Map<unknown, unknown>)
        map.set(this.#copy(key, depth), this.#copy(item, depth));
      copy = map;
    } else if (prototype === Set.prototype) {
      const set = new Set();
      this.#copies?.set(value, set);
      for (const item of value as Set<unknown>) set.add(this.#copy(item, depth));
      copy = set;
    } else {
      return this.#share(value);
    }
    return this.#withExtras(copy, extrasOfInstance(value), depth);
  }

  #withExtras<C extends object>(copy: C, extras: readonly ExtraProperty[] | undefined, depth: number): C {
    if (!extras) return copy;
    for (const [name, value, enumerable] of extras) defineExtra(copy, [name, this.#copy(value, depth), enumerable]);
    return copy;
  }

  #share(value: object): object {
    this.isPartial = true;
    return value;
  }
}
