import { isCredential, REDACTED, withoutCredentials } from "../../core/credentials.ts";
import { kindOf } from "../../data/codec/kinds.ts";
import { encodeValue } from "../../data/codec/values.ts";

/** Kept small, because errors are sent in reports and stored in journal entries. */
export const MAX_FIELD_BYTES = 16 * 1024;
/** An HTTP client's error leads to its sockets and agents, which have thousands of parts. */
const MAX_PARTS = 5000;
const MAX_DEPTH = 12;
const MAX_LOST_NAMED = 200;
/** The language and loggers look for these on any object. */
const PROBED = ["constructor", "then", "toJSON", "toString", "valueOf"];

export const UNSTORABLE: unique symbol = Symbol("unstorable");

/** The names that lead to a field. */
export type Path = readonly string[];

interface Kept {
  readonly value: unknown;
  readonly lost: readonly Path[];
}

/** What may be stored of an error's fields: plain data, without credentials. The rest is named in `lost`. */
export function keptFields(all: readonly [string, unknown][]): { fields: Map<string, unknown>; lost: Path[] } {
  const entries = all.map(([name, value]): [string, Kept] => [name, new Copier().field(name, value, [])]);
  const { value, lost } = fitted(entries);
  return { fields: new Map(value), lost: lost.toSorted((a, b) => a.length - b.length).slice(0, MAX_LOST_NAMED) };
}

const NOTHING: Kept = { value: UNSTORABLE, lost: [] };

class Copier {
  #partsLeft = MAX_PARTS;

  field(name: string, value: unknown, ancestors: readonly object[], parent?: string): Kept {
    return isCredential(name, value, parent) ? NOTHING : this.#copy(value, ancestors, name);
  }

  #copy(value: unknown, ancestors: readonly object[], holder?: string): Kept {
    if (this.#partsLeft-- < 0) return NOTHING;
    const whole = (copy: unknown): Kept => ({ value: copy, lost: [] });
    if (typeof value === "string") return value.length > MAX_FIELD_BYTES ? NOTHING : whole(withoutCredentials(value));
    if (typeof value === "function" || typeof value === "symbol") return NOTHING;
    if (typeof value !== "object" || value === null || value instanceof Date) return whole(value);
    if (ancestors.length > MAX_DEPTH || ancestors.includes(value)) return NOTHING;
    if (ArrayBuffer.isView(value)) {
      if (value.byteLength > MAX_FIELD_BYTES) return NOTHING;
      const text = Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("latin1");
      return text === withoutCredentials(text) ? whole(value) : NOTHING;
    }
    const inside = [...ancestors, value];
    if (Array.isArray(value) || value instanceof Set || value instanceof Map) return this.#list(value, inside);
    // Streams and sockets are left out, because they hold the bytes that they sent, which may include credentials.
    const isStream = "pipe" in value && typeof read(value, "pipe") === "function";
    const isPlain = isPlainObject(value);
    const names = isPlain ? Object.getOwnPropertyNames(value) : namesOf(value);
    if (names.length > MAX_PARTS) return NOTHING;
    const entries = names.map((name): [string, Kept] => {
      const isData = isPlain || (value instanceof Response || value instanceof URL ? true : Object.hasOwn(value, name));
      const field = isData && (isPlain || !name.startsWith("_")) ? read(value, name) : UNSTORABLE;
      const isSkipped = isStream && typeof field === "object" && field !== null && !isPlainObject(field);
      return [name, isSkipped ? NOTHING : this.field(name, field, inside, holder)];
    });
    const { value: fields, lost } = fitted(entries);
    return fields.length === 0 && !isPlain ? NOTHING : { value: Object.fromEntries(fields), lost };
  }

  /** Headers come as `[name, value, name, value]` and as pairs, so an item that follows a credential's name is one. */
  #list(list: readonly unknown[] | Set<unknown> | Map<unknown, unknown>, inside: readonly object[]): Kept {
    if (("size" in list ? list.size : list.length) > MAX_PARTS) return NOTHING;
    const items = [...list].map((item, index, all) => {
      const before = Array.isArray(list) ? all[index - 1] : undefined;
      const isSecret = typeof before === "string" && isNameOfNext(before, index) && isCredential(before, item);
      return isSecret ? { value: REDACTED, lost: [] } : this.#copy(item, inside);
    });
    const lost = items.flatMap((item, index) => item.lost.map((path) => [String(index), ...path]));
    const values = items.map(({ value }) => value);
    if (values.includes(UNSTORABLE) || (lost.length > 0 && !Array.isArray(list))) return NOTHING;
    if (list instanceof Map) return { value: new Map(values as [unknown, unknown][]), lost };
    return { value: list instanceof Set ? new Set(values) : values, lost };
  }
}

/** `index` is the next one's. A command's options may come anywhere. */
function isNameOfNext(text: string, index: number): boolean {
  return /^[\w-]+$/.test(text) && (index % 2 === 1 || text.startsWith("-"));
}

/** Keeps the smallest fields first: a code or a status matters more than a response's body. */
function fitted(entries: readonly [string, Kept][]): { value: [string, unknown][]; lost: Path[] } {
  const sized = entries.map(([name, { value }]) => ({ name, size: name.length + sizeOf(value) }));
  const dropped = new Set<string>();
  let room = MAX_FIELD_BYTES - 64;
  for (const { name, size } of sized.sort((a, b) => a.size - b.size)) {
    room -= size;
    if (room < 0) dropped.add(name);
  }
  const kept = entries.filter(([name]) => !dropped.has(name));
  return {
    value: kept.map(([name, { value }]) => [name, value]),
    lost: [
      ...[...dropped].filter((name) => !PROBED.includes(name)).map((name) => [name]),
      ...kept.flatMap(([name, { lost }]) => lost.map((path) => [name, ...path])),
    ],
  };
}

/** An instance's own fields, and the getters of its classes. To call a method that a copy lacks fails by itself. */
function namesOf(instance: object): string[] {
  const names = Object.getOwnPropertyNames(instance);
  for (let at = Object.getPrototypeOf(instance); at && Object.getPrototypeOf(at); at = Object.getPrototypeOf(at)) {
    for (const [name, { get }] of Object.entries(Object.getOwnPropertyDescriptors(at))) if (get) names.push(name);
  }
  return [...new Set(names)];
}

function isPlainObject(value: object): boolean {
  try {
    return kindOf(value, "") !== undefined;
  } catch {
    return false;
  }
}

export function read(object: object, name: string): unknown {
  try {
    return Reflect.get(object, name);
  } catch {
    return UNSTORABLE;
  }
}

export function sizeOf(value: unknown): number {
  try {
    return value === UNSTORABLE ? Infinity : encodeValue(value).length;
  } catch {
    return Infinity;
  }
}
