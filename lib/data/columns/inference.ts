import { extraNanos } from "../codec/fine-dates.ts";
import type { LeafType, ParquetType, ReadAs } from "./column-type.ts";
import { leafOf } from "./leaf-types.ts";
import type { Row } from "./rows.ts";
import { keyStorer } from "./store-values.ts";

// A column keeps the type that it had in the input, if every value is one that reading that type could have given.
// Otherwise it gets the type that holds all its values. Neither depends on their order, or on which task saw them.

/** What the values at one place in the records have been. */
export interface Seen {
  marks: number;
  /** A struct's fields by name, or under `""` a list's items or a map's values. */
  readonly inner: Map<string, Seen>;
}

const STRING = 1;
const BOOLEAN = 2;
const NUMBER = 4;
const BIGINT = 8;
const DATE = 16;
const BYTES = 32;
/** A list, struct or map, as in the input. */
const NESTED = 64;
/** Any other object. */
const OBJECT = 128;
const KINDS = 255;

const CHANGED = 1 << 8;
const HAS_MICROS = 1 << 9;
const HAS_NANOS = 1 << 10;
const NOT_INT64 = 1 << 11;
const NOT_UINT64 = 1 << 12;
const NOT_DECIMAL = 1 << 13;
const NOT_DOUBLE = 1 << 14;

/** For a column with bigints, in order of preference. */
const WHOLE_TYPES: readonly (readonly [LeafType, ruledOutBy: number])[] = [
  ["int64", NOT_INT64],
  ["uint64", NOT_UINT64],
  ["decimal(38,0)", NOT_DECIMAL],
  ["double", NOT_DOUBLE],
];

const KIND_NAMES = [
  [STRING, "strings"],
  [BOOLEAN, "booleans"],
  [NUMBER, "numbers"],
  [BIGINT, "bigints"],
  [DATE, "dates"],
  [BYTES, "bytes"],
] as const;

export function seenAt(parent: Map<string, Seen>, name: string): Seen {
  const seen = parent.get(name) ?? { marks: 0, inner: new Map() };
  parent.set(name, seen);
  return seen;
}

export function addSeen(total: Map<string, Seen>, more: ReadonlyMap<string, Seen>): void {
  for (const [name, { marks, inner }] of more) {
    const seen = seenAt(total, name);
    seen.marks |= marks;
    addSeen(seen.inner, inner);
  }
}

export type Watch = (value: unknown) => void;

/** Gives the function that notes a value in `seen`. `was` is the type in the input, or `"null"` for none. */
export function watcher(seen: Seen, was: ParquetType, as: ReadAs): Watch {
  const { gives } = leafOf(typeof was === "string" ? was : "null");
  const enter = typeof was === "string" ? undefined : nestedWatcher(seen, was, as);
  return (value) => {
    if (value === null || value === undefined) return;
    seen.marks |= enter?.(value) ? NESTED : marksOf(value) | (gives(value, as) ? 0 : CHANGED);
  };
}

/** The function says whether the value is of the nested type, and if so notes what is inside it. */
function nestedWatcher(seen: Seen, was: Exclude<ParquetType, string>, as: ReadAs): (value: unknown) => boolean {
  if ("struct" in was) {
    const fields = new Map<string, Watch>();
    return (value) => {
      if (!isPlainObject(value)) return false;
      for (const name in value) {
        if (!fields.has(name)) fields.set(name, watcher(seenAt(seen.inner, name), fieldOf(was.struct, name), as));
        fields.get(name)?.(value[name]);
      }
      return true;
    };
  }
  const watch = watcher(seenAt(seen.inner, ""), "list" in was ? was.list : was.map[1], as);
  const storeKey = "map" in was ? keyStorer(was.map[0], "") : undefined;
  return (value) => {
    const isMap = storeKey && isPlainObject(value) && Object.keys(value).every((key) => storeKey(key) !== undefined);
    const items = isMap ? Object.values(value) : !storeKey && Array.isArray(value) ? value : undefined;
    for (const item of items ?? []) watch(item);
    return items !== undefined;
  };
}

function isPlainObject(value: unknown): value is Row {
  return typeof value === "object" && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function fieldOf(struct: Readonly<Record<string, ParquetType>>, name: string): ParquetType {
  return (Object.hasOwn(struct, name) ? struct[name] : undefined) ?? "null";
}

function marksOf(value: unknown): number {
  if (typeof value === "string") return STRING;
  if (typeof value === "boolean") return BOOLEAN;
  if (typeof value === "number") {
    return NUMBER | (Number.isSafeInteger(value) ? (value < 0 ? NOT_UINT64 : 0) : NOT_INT64 | NOT_UINT64 | NOT_DECIMAL);
  }
  if (typeof value === "bigint") {
    if (Number.isSafeInteger(Number(value))) return BIGINT | (value < 0n ? NOT_UINT64 : 0);
    return WHOLE_TYPES.reduce((marks, [type, not]) => marks | (leafOf(type).store(value) ? 0 : not), BIGINT);
  }
  if (!(value instanceof Date)) return value instanceof Uint8Array ? BYTES : OBJECT;
  const nanos = extraNanos(value);
  return DATE | (nanos === 0 ? 0 : nanos % 1000 === 0 ? HAS_MICROS : HAS_NANOS);
}

/** The type for what was seen, or `undefined` for simple values that no one type holds. */
export function inferType(seen: Seen, was: ParquetType): ParquetType | undefined {
  const { marks } = seen;
  const kinds = marks & KINDS;
  if (kinds === 0) return was;
  if (typeof was === "string" && !(marks & CHANGED)) return was;
  if (typeof was !== "string" && kinds === NESTED) return nestedType(seen, was);
  if (kinds & (NESTED | OBJECT)) return "json";
  if (kinds === STRING) return "string";
  if (kinds === BOOLEAN) return "boolean";
  if (kinds === BYTES) return "bytes";
  // Numbers that are all whole today may have fractions in a later save, so they are always doubles.
  if (kinds === NUMBER) return "double";
  if (kinds === DATE) return marks & HAS_NANOS ? "timestamp(ns)" : marks & HAS_MICROS ? "timestamp(us)" : "timestamp";
  if (was === "json") return was;
  return (kinds | NUMBER) === (BIGINT | NUMBER) ? WHOLE_TYPES.find(([, not]) => !(marks & not))?.[0] : undefined;
}

function nestedType({ inner }: Seen, was: Exclude<ParquetType, string>): ParquetType {
  function typeAt(name: string, type: ParquetType): ParquetType {
    const seen = inner.get(name);
    return seen ? (inferType(seen, type) ?? "json") : type;
  }
  if ("list" in was) return { list: typeAt("", was.list) };
  if ("map" in was) return { map: [was.map[0], typeAt("", was.map[1])] };
  const names = [...new Set([...Object.keys(was.struct), ...inner.keys()])].filter((name) => inner.has(name));
  if (names.length === 0) return was;
  return { struct: Object.fromEntries(names.map((name) => [name, typeAt(name, fieldOf(was.struct, name))])) };
}

/** As in "strings and numbers". */
export function kindsText({ marks }: Seen): string {
  const names = KIND_NAMES.filter(([kind]) => marks & kind).map(([, name]) => name);
  return names.length > 1 ? names.join(" and ") : "bigints of over 38 digits";
}
