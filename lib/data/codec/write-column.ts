import type { ByteWriter } from "./bytes.ts";
import {
  type ExtraProperty,
  extrasOfArray,
  extrasOfInstance,
  extrasOfTypedArray,
  hiddenProperties,
  LOST,
} from "./extra-properties.ts";
import { extraNanos } from "./fine-dates.ts";
import { isStorable, Kind, kindOf, MAX_DEPTH, refusal, refuseCycles } from "./kinds.ts";

/** Stored in place of a kind, before a column that holds several. */
export const MIXED = 255;
/** Stored in place of a width, before arrays or objects that differ in shape. */
export const RAGGED = 255;
/** Stored before a kind or `MIXED`, for a column that is followed by its values' extra properties. */
export const WITH_EXTRAS = 254;
/** Stored before a kind or `MIXED`, for a column that is followed by the nanoseconds of its fine dates. */
export const WITH_NANOS = 253;
/** Flags of an extra property. */
export const ENUMERABLE = 1;
export const REPEAT = 2;
export const LEFT_OUT = 4;

const MAX_TUPLE = 4;
/** Few records are this deep, so few pay for the search for cycles. */
const SUSPICIOUS_DEPTH = 4;

type Fields = Record<string, unknown>;

/** Where a column lies in its records. */
interface Place {
  readonly path: string;
  readonly depth: number;
  /**
   * Its values are pairs whose reader takes only the key and the value, so the slow search for extra properties is
   * skipped.
   */
  readonly areUnpacked?: boolean;
}

/** Takes values apart until only columns of numbers and strings are left, which are quick to write and to read. */
export function writeColumn(out: ByteWriter, values: readonly unknown[], place: Place = { path: "", depth: 0 }): void {
  if (values.length === 0) return;
  const { path, depth } = place;
  if (depth === SUSPICIOUS_DEPTH) for (const value of values) refuseCycles(value, path);
  // The search for cycles does not follow extra properties, so a depth limit catches those.
  if (depth > MAX_DEPTH + 2 * SUSPICIOUS_DEPTH)
    throw refusal("a circular reference", path.slice(0, 60), "Refer to it by an id instead.");
  const primitive = primitiveKindOf(values);
  if (primitive !== undefined) {
    out.uint8(primitive);
    writeKind(out, primitive, values, place);
    return;
  }
  const extras = findExtras(place.areUnpacked ? [] : values, path);
  if (extras.size > 0) out.uint8(WITH_EXTRAS);
  const hasNanos = values.some(nanosIn);
  if (hasNanos) out.uint8(WITH_NANOS);
  writeValues(out, values, place);
  if (hasNanos) out.numbers(Array.from(values, nanosIn));
  if (extras.size > 0) writeExtras(out, extras, place);
}

/** Most values here are pairs, and `instanceof` is slow to rule them out. */
function nanosIn(value: unknown): number {
  return !Array.isArray(value) && value instanceof Date ? extraNanos(value) : 0;
}

/** Most columns hold only numbers or only strings, which these loops find far sooner than `kindOf`. */
function primitiveKindOf(values: readonly unknown[]): Kind | undefined {
  let i = 0;
  while (i < values.length && typeof values[i] === "number") i++;
  if (i > 0) return i === values.length ? Kind.number : undefined;
  while (i < values.length && typeof values[i] === "string") i++;
  return i === values.length ? Kind.string : undefined;
}

/** By the index of the value that has them. */
function findExtras(values: readonly unknown[], path: string): Map<number, ExtraProperty[]> {
  const found = new Map<number, ExtraProperty[]>();
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (typeof value !== "object" || value === null) continue;
    const extras = Array.isArray(value) ? extrasOfArray(value) : extrasOfObject(value, path);
    if (!extras) continue;
    for (const extra of extras) if (!isStorable(extra[1], [value])) extra[1] = LOST;
    found.set(i, extras);
  }
  return found;
}

function extrasOfObject(value: object, path: string): ExtraProperty[] | undefined {
  const kind = kindOf(value, path);
  if (kind === Kind.typedArray) return extrasOfTypedArray(value as Uint8Array);
  if (kind !== Kind.object && kind !== Kind.bareObject) return extrasOfInstance(value);
  const isVisible = (key: symbol): boolean => Object.prototype.propertyIsEnumerable.call(value, key);
  if (Object.getOwnPropertySymbols(value).some(isVisible)) {
    throw refusal("a property keyed by a symbol", path);
  }
  return hiddenProperties(value, Object.keys(value).length);
}

/** A column for each name. Every match of a `matchAll` has the whole text as its `input`, so repeats are left out. */
function writeExtras(out: ByteWriter, extras: ReadonlyMap<number, ExtraProperty[]>, place: Place): void {
  const columns = new Map<string, { owners: number[]; flags: number[]; values: unknown[] }>();
  for (const [owner, properties] of extras) {
    for (const [name, value, enumerable] of properties) {
      const column = columns.get(name) ?? { owners: [], flags: [], values: [] };
      columns.set(name, column);
      const isRepeat = typeof value === "string" && value === column.values.at(-1);
      column.owners.push(owner);
      column.flags.push((enumerable ? ENUMERABLE : 0) | (isRepeat ? REPEAT : 0) | (value === LOST ? LEFT_OUT : 0));
      if (!isRepeat) column.values.push(value === LOST ? undefined : value);
    }
  }
  out.uint32(columns.size);
  out.strings([...columns.keys()]);
  for (const [name, { owners, flags, values }] of columns) {
    out.uint32(owners.length);
    out.numbers(owners);
    out.numbers(flags);
    writeColumn(out, values, inside(place, `.${name}`));
  }
}

function writeValues(out: ByteWriter, values: readonly unknown[], place: Place): void {
  const { path } = place;
  const kind = kindOf(values[0], path);
  let same = 1;
  while (same < values.length && kindOf(values[same], path) === kind) same++;
  if (same === values.length) {
    out.uint8(kind);
    writeKind(out, kind, values, place);
    return;
  }
  const kinds = Array.from(values, (value) => kindOf(value, path));
  out.uint8(MIXED);
  out.numbers(kinds);
  for (const each of new Set(kinds)) {
    const ofKind = values.filter((_, i) => kinds[i] === each);
    writeKind(out, each, ofKind, place);
  }
}

function writeKind(out: ByteWriter, kind: Kind, values: readonly unknown[], place: Place): void {
  switch (kind) {
    case Kind.undefined:
    case Kind.null:
      break;
    case Kind.number:
      out.numbers(values as number[]);
      break;
    case Kind.boolean:
    case Kind.date:
      out.numbers(values.map(Number));
      break;
    case Kind.string:
      out.strings(values as string[]);
      break;
    case Kind.bigint:
      out.strings(values.map(String));
      break;
    case Kind.array:
      writeArrays(out, values as unknown[][], place);
      break;
    case Kind.object:
    case Kind.bareObject:
      writeObjects(out, values as Fields[], place);
      break;
    case Kind.map:
    case Kind.set:
      writeLists(out, (values as Iterable<unknown>[]).map(toArray), place);
      break;
    case Kind.typedArray:
      out.strings((values as object[]).map((value) => value.constructor.name));
      for (const view of values as ArrayBufferView[]) {
        out.bytes(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
      }
  }
}

function writeArrays(out: ByteWriter, arrays: readonly unknown[][], place: Place): void {
  const width = (arrays[0] as unknown[]).length;
  let alike = 1;
  while (alike < arrays.length && (arrays[alike] as unknown[]).length === width) alike++;
  if (width > MAX_TUPLE || alike < arrays.length) {
    out.uint8(RAGGED);
    writeLists(out, arrays, place);
    return;
  }
  out.uint8(width);
  for (let i = 0; i < width; i++) {
    const column = new Array<unknown>(arrays.length);
    for (let row = 0; row < column.length; row++) column[row] = (arrays[row] as unknown[]).at(i);
    writeColumn(out, column, inside(place, `[${i}]`));
  }
}

function writeLists(out: ByteWriter, lists: readonly unknown[][], place: Place): void {
  out.numbers(lists.map((list) => list.length));
  writeColumn(out, joined(lists), inside(place, "[…]"));
}

/** `flat` is many times slower, and drops holes. */
function joined<T>(lists: readonly T[][]): T[] {
  const items: T[] = [];
  for (const list of lists) for (let i = 0; i < list.length; i++) items.push(list.at(i) as T);
  return items;
}

function writeObjects(out: ByteWriter, objects: readonly Fields[], place: Place): void {
  const first = objects[0] as Fields;
  const keys = Object.keys(first);
  if (keys.length >= RAGGED || !objects.every((object) => hasKeys(object, keys))) {
    out.uint8(RAGGED);
    const keysOfEach = objects.map((object) => Object.keys(object));
    out.numbers(keysOfEach.map((own) => own.length));
    out.strings(joined(keysOfEach));
    writeColumn(out, joined(objects.map((object) => Object.values(object))), inside(place, "[…]"));
    return;
  }
  out.uint8(keys.length);
  out.strings(keys);
  for (const key of keys) {
    const column = objects.map((object) => object[key]);
    writeColumn(out, column, inside(place, `.${key}`));
  }
}

function hasKeys(object: Fields, keys: readonly string[]): boolean {
  let count = 0;
  for (const key in object) if (key !== keys[count++]) return false;
  return count === keys.length;
}

function inside({ path, depth }: Place, step: string): Place {
  return { path: path + step, depth: depth + 1 };
}

function toArray(items: Iterable<unknown>): unknown[] {
  return [...items];
}
