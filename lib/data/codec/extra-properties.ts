import { isDeepStrictEqual } from "node:util";
import { refusal } from "./kinds.ts";

/** A property that a value's kind does not cover: `groups` on a regex match, or one that is not enumerable. */
export type ExtraProperty = [name: string, value: unknown, enumerable: boolean];

/** In place of an extra property's value that cannot be stored, such as a function or a link to a parent. */
export const LOST: unique symbol = Symbol("lost");

/** Listing a typed array's properties makes a string of each index, so a longer one is compared with a bare view. */
const MAX_LISTED = 32;
/** From here on `Object.values` is quicker than `Object.keys`, as it makes no such strings. */
const LONG = 16;
const INDICES = Array.from({ length: LONG }, (_, index) => String(index));

export function extrasOfArray(array: ArrayLike<unknown>): ExtraProperty[] | undefined {
  const { length } = array;
  if (length >= LONG && Object.values(array).length === length && !hasHoles(array)) return undefined;
  const names = Object.keys(array);
  // Indices come first, so if the last name is one, all are.
  if (names.length === 0 || names[names.length - 1] === (INDICES[length - 1] ?? String(length - 1))) return undefined;
  const others = names.filter((name) => String(Number(name) >>> 0) !== name);
  return named(array, others, true);
}

export function extrasOfTypedArray(array: Uint8Array): ExtraProperty[] | undefined {
  return array.length > MAX_LISTED && isDeepStrictEqual(array, array.subarray()) ? undefined : extrasOfArray(array);
}

function hasHoles(array: ArrayLike<unknown>): boolean {
  return Array.prototype.includes.call(array, undefined);
}

/** Of a `Date`, a `Map` or a `Set`. */
export function extrasOfInstance(instance: object): ExtraProperty[] | undefined {
  return named(instance, Object.keys(instance), true);
}

/** Of a plain object that has `visible` enumerable properties. */
export function hiddenProperties(object: object, visible: number): ExtraProperty[] | undefined {
  const names = Object.getOwnPropertyNames(object);
  if (names.length === visible) return undefined;
  const isHidden = (name: string): boolean => !Object.prototype.propertyIsEnumerable.call(object, name);
  return named(object, names.filter(isHidden), false);
}

/** A `LOST` property throws only when it is read, since a program that never reads it does not need it. */
export function defineExtra(target: object, [name, value, enumerable]: ExtraProperty): void {
  const get = (): never => {
    throw refusal(`the property "${name}", which was left out of this value when it was stored`, "");
  };
  const descriptor = value === LOST ? { get } : { value, enumerable, writable: true };
  Object.defineProperty(target, name, { ...descriptor, configurable: true });
}

function named(owner: object, names: readonly string[], enumerable: boolean): ExtraProperty[] | undefined {
  return names.length === 0 ? undefined : names.map((name) => [name, read(owner, name), enumerable]);
}

function read(owner: object, name: string): unknown {
  try {
    return Reflect.get(owner, name);
  } catch {
    return LOST;
  }
}
