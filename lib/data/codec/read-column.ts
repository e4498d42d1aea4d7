import type { ByteReader } from "./bytes.ts";
import { defineExtra, LOST } from "./extra-properties.ts";
import { fineDate } from "./fine-dates.ts";
import { Kind, TYPED_ARRAYS } from "./kinds.ts";
import { ENUMERABLE, LEFT_OUT, MIXED, RAGGED, REPEAT, WITH_EXTRAS, WITH_NANOS } from "./write-column.ts";

/** The inverse of `writeColumn`. */
export function readColumn(input: ByteReader, count: number): unknown[] {
  if (count === 0) return [];
  const kind = input.uint8();
  if (kind === WITH_EXTRAS) return readExtras(input, readColumn(input, count));
  if (kind === WITH_NANOS) return readNanos(input, readColumn(input, count));
  if (kind !== MIXED) return readKind(input, kind as Kind, count);
  const kinds = input.numbers(count);
  const values = new Array<unknown>(count).fill(undefined);
  for (const each of new Set(kinds)) {
    const column = readKind(input, each as Kind, kinds.filter((other) => other === each).length);
    for (let i = 0, next = 0; i < count; i++) if (kinds[i] === each) values[i] = column[next++];
  }
  return values;
}

function readNanos(input: ByteReader, values: unknown[]): unknown[] {
  return input.numbers(values.length).map((nanos, i) => (nanos === 0 ? values[i] : fineDate(Number(values[i]), nanos)));
}

function readExtras(input: ByteReader, owners: unknown[]): unknown[] {
  for (const name of input.strings(input.uint32())) {
    const indexes = input.numbers(input.uint32());
    const flags = input.numbers(indexes.length);
    const values = readColumn(input, flags.filter((flag) => !(flag & REPEAT)).length);
    let at = -1;
    for (const [i, flag] of flags.entries()) {
      if (!(flag & REPEAT)) at++;
      defineExtra(owners[indexes[i] as number] as object, [
        name,
        flag & LEFT_OUT ? LOST : values[at],
        Boolean(flag & ENUMERABLE),
      ]);
    }
  }
  return owners;
}

function readKind(input: ByteReader, kind: Kind, count: number): unknown[] {
  switch (kind) {
    case Kind.undefined:
      return new Array(count).fill(undefined);
    case Kind.null:
      return new Array(count).fill(null);
    case Kind.boolean:
      return input.numbers(count).map(Boolean);
    case Kind.number:
      return input.numbers(count);
    case Kind.bigint:
      return input.strings(count).map(BigInt);
    case Kind.string:
      return input.strings(count);
    case Kind.date:
      return input.numbers(count).map((time) => new Date(time));
    case Kind.array:
      return readArrays(input, count);
    case Kind.object:
      return readObjects(input, count);
    case Kind.bareObject:
      return readObjects(input, count).map((object) => Object.setPrototypeOf(object, null));
    case Kind.map:
      return readLists(input, count).map((entries) => new Map(entries as [unknown, unknown][]));
    case Kind.set:
      return readLists(input, count).map((items) => new Set(items));
    case Kind.typedArray:
      return input.strings(count).map((name) => TYPED_ARRAYS[name]?.(new Uint8Array(input.bytes()).buffer));
  }
}

function readArrays(input: ByteReader, count: number): unknown[][] {
  const width = input.uint8();
  if (width === RAGGED) return readLists(input, count);
  const columns = Array.from({ length: width }, () => readColumn(input, count));
  const arrays = new Array<unknown[]>(count);
  if (width === 2) {
    const [keys, values] = columns as [unknown[], unknown[]];
    for (let i = 0; i < count; i++) arrays[i] = [keys[i], values[i]];
  } else if (width === 3) {
    const [first, second, third] = columns as [unknown[], unknown[], unknown[]];
    for (let i = 0; i < count; i++) arrays[i] = [first[i], second[i], third[i]];
  } else {
    for (let i = 0; i < count; i++) arrays[i] = columns.map((column) => column[i]);
  }
  return arrays;
}

function readLists(input: ByteReader, count: number): unknown[][] {
  const lengths = input.numbers(count);
  return cut(readColumn(input, sum(lengths)), lengths);
}

function readObjects(input: ByteReader, count: number): object[] {
  const width = input.uint8();
  if (width === RAGGED) return readRagged(input, count);
  // Copies of one template share its shape, and a key named `__proto__` is an ordinary property of each.
  const template = Object.fromEntries(input.strings(width).map((key): [string, unknown] => [key, null]));
  const objects = new Array<Record<string, unknown>>(count);
  for (let i = 0; i < count; i++) objects[i] = { ...template };
  for (const key of Object.keys(template)) {
    const column = readColumn(input, count);
    for (let i = 0; i < count; i++) (objects[i] as Record<string, unknown>)[key] = column[i];
  }
  return objects;
}

function readRagged(input: ByteReader, count: number): object[] {
  const lengths = input.numbers(count);
  const keys = input.strings(sum(lengths));
  const values = readColumn(input, keys.length);
  let at = 0;
  return lengths.map((length) => {
    let object: Record<string, unknown> = {};
    for (const end = at + length; at < end; at++) {
      const key = keys[at] as string;
      // An inherited name, such as `__proto__`, may have a setter.
      if (key in object) object = { ...object, [key]: values[at] };
      else object[key] = values[at];
    }
    return object;
  });
}

function cut<T>(items: T[], lengths: readonly number[]): T[][] {
  let end = 0;
  return lengths.map((length) => {
    end += length;
    return items.slice(end - length, end);
  });
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
