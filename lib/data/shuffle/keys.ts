import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import { extraNanos } from "../codec/fine-dates.ts";
import { Kind, kindOf, refuseCycles } from "../codec/kinds.ts";

type Fields = Record<string, unknown>;

const float = new DataView(new ArrayBuffer(8));

/**
 * A well-mixed 32-bit integer that equal keys share. It decides where stored records are, so changing it needs a new
 * `ENGINE_VERSION`.
 */
export function hashKey(key: unknown, depth = 0): number {
  if (typeof key === "string") return hashString(key);
  return typeof key === "number" ? hashNumber(key) : hashOther(key, depth);
}

function hashOther(key: unknown, depth: number): number {
  if (depth === 16) refuseCycles(key, "");
  const kind = kindOf(key, "");
  let hash = 0;
  switch (kind) {
    case Kind.bigint:
      return isSameNumber(key as bigint, Number(key)) ? hashNumber(Number(key)) : hashString(String(key));
    case Kind.date:
      return hashNumber(Number(key));
    case Kind.array:
    case Kind.typedArray:
      for (const item of key as unknown[]) hash = mix(Math.imul(hash, 31) + hashKey(item, depth + 1));
      return hash;
    case Kind.object:
    case Kind.bareObject:
      for (const name in key as Fields) hash += mix(hashString(name) ^ hashKey((key as Fields)[name], depth + 1));
      return mix(hash);
    case Kind.map:
    case Kind.set:
      for (const item of key as Set<unknown>) hash += hashKey(item, depth + 1);
      return mix(hash);
    default:
      return hashString(String(key));
  }
}

function hashString(text: string): number {
  let hash = 0x811c9dc5 | 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return mix(hash);
}

function hashNumber(number: number): number {
  if ((number | 0) === number || Number.isNaN(number)) return mix(number | 0);
  float.setFloat64(0, number);
  return mix(mix(float.getInt32(0)) ^ float.getInt32(4));
}

/** MurmurHash3's finalizer. */
export function mix(bits: number): number {
  const first = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}

/** By value: `0` equals `-0` and `0n`, `NaN` equals itself, and the order of properties or members does not matter. */
export function keysEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a === "bigint" && typeof b === "number") return isSameNumber(a, b);
  if (typeof a === "number" && typeof b === "bigint") return isSameNumber(b, a);
  if (typeof a !== "object" || typeof b !== "object") return Object.is(a, b);
  const kind = comparedAs(a);
  if (kind !== comparedAs(b)) return false;
  switch (kind) {
    case Kind.date:
      return Object.is(Number(a), Number(b)) && extraNanos(a as Date) === extraNanos(b as Date);
    case Kind.array:
    case Kind.typedArray: {
      const [left, right] = [a as unknown[], b as unknown[]];
      return left.length === right.length && left.every((item, i) => keysEqual(item, right[i]));
    }
    case Kind.map:
    case Kind.set: {
      const [left, right] = [[...(a as Set<unknown>)], [...(b as Set<unknown>)]];
      return left.length === right.length && includesAll(left, right) && includesAll(right, left);
    }
    default: {
      const [left, right] = [a as Fields, b as Fields];
      const names = Object.keys(left);
      const same = (name: string): boolean => Object.hasOwn(right, name) && keysEqual(left[name], right[name]);
      return names.length === Object.keys(right).length && names.every(same);
    }
  }
}

/** These comparisons are exact, where a conversion would round. */
function isSameNumber(bigint: bigint, number: number): boolean {
  return bigint >= number && bigint <= number;
}

function comparedAs(key: unknown): Kind {
  const kind = kindOf(key, "");
  return kind === Kind.bareObject ? Kind.object : kind;
}

function includesAll(items: readonly unknown[], wanted: readonly unknown[]): boolean {
  return wanted.every((one) => items.some((other) => keysEqual(one, other)));
}

/** Kinds in their natural order. Numbers and bigints are compared with each other. */
const RANKS: Partial<Record<Kind, number>> = {
  [Kind.undefined]: 0,
  [Kind.null]: 1,
  [Kind.boolean]: 2,
  [Kind.number]: 3,
  [Kind.bigint]: 3,
  [Kind.string]: 4,
  [Kind.date]: 5,
  [Kind.array]: 6,
  [Kind.typedArray]: 6,
};

/** The natural order: missing values first, `NaN` after other numbers, and arrays element by element. */
export function compareKeys(a: unknown, b: unknown): number {
  if (typeof a === "string" && typeof b === "string") return a < b ? -1 : a === b ? 0 : 1;
  if (typeof a === "number" && typeof b === "number") return compareNumbers(a, b);
  const order = rankOf(a) - rankOf(b);
  if (order !== 0 || a === null || a === undefined) return order;
  if (typeof a === "bigint" || typeof b === "bigint") return compareNumbers(a as number, b as number);
  if (typeof a !== "object") return compareNumbers(Number(a), Number(b));
  if (!("length" in a)) return compareNumbers(Number(a), Number(b)) || extraNanos(a as Date) - extraNanos(b as Date);
  const [left, right] = [a as unknown[], b as unknown[]];
  for (let i = 0; i < left.length && i < right.length; i++) {
    const items = compareKeys(left[i], right[i]);
    if (items !== 0) return items;
  }
  return left.length - right.length;
}

export function keyOrder(ascending: boolean): (a: unknown, b: unknown) => number {
  return ascending ? compareKeys : (a, b) => compareKeys(b, a);
}

function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

function rankOf(key: unknown): number {
  const rank = RANKS[kindOf(key, "")];
  if (rank !== undefined) return rank;
  throw new PermanentError(
    `${preview(key)} has no natural order. Sort by a number, string, date or array of them, or give takeOrdered, top, min or max a comparator.`,
  );
}

/** With `[0]`, V8 would convert each pair of numbers to the layout of other pairs, which takes five times as long. */
export function keyOf<K>(record: readonly [K, unknown]): K {
  if (Array.isArray(record) && record.length === 2) return record.at(0) as K;
  throw new PermanentError(`Expected a [key, value] pair, but found ${preview(record)}`);
}

/** Of a pair that `keyOf` has checked. */
export function valueIn<V>(pair: readonly [unknown, V]): V {
  return pair.at(1) as V;
}

/** Copies a string. V8 keeps a whole file's buffer alive for a long substring of it, but not for a copy. */
export function detached<K>(key: K): K {
  return typeof key === "string" && key.length > 12 ? (` ${key}`.slice(1) as K) : key;
}
