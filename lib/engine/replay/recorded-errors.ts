import {
  type ErrorInfo,
  FlintworkError,
  JobFailedError,
  PermanentError,
  reviveError,
  UsageError,
} from "../../core/errors.ts";
import { decodeValue, encodeValue } from "../../data/codec/values.ts";
import { keptFields, MAX_FIELD_BYTES, type Path, read, sizeOf, UNSTORABLE } from "./error-fields.ts";

// The body catches a copy of what a step or a task threw, the same in every replay. This file is what the copy keeps.

const DESCRIBED = ["name", "message", "stack", "cause"];

const CLASSES = new Map<string, { readonly prototype: Error }>(
  Object.entries({
    ...{ AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError },
    ...{ FlintworkError, JobFailedError, PermanentError, UsageError },
  }),
);

/** `ErrorInfo.details`, before it is encoded. */
interface Details {
  /** What was thrown, if it was not an error. */
  readonly thrown?: { readonly value: unknown };
  /** The names of its class and of those that it extends, short of `Error`. */
  readonly classes?: readonly string[];
  readonly fields?: ReadonlyMap<string, unknown>;
  /** The names of the fields that could not be kept. */
  readonly lost?: readonly string[];
  /** The same for what lay deeper, or inside what was thrown. */
  readonly lostInside?: readonly Path[];
  /** Fields that hold an error, or a list of them. */
  readonly inner?: ReadonlyMap<string, ErrorInfo | ErrorInfo[]>;
}

/** The classes that each copy's original had. */
const classesOfCopy = new WeakMap<object, readonly string[]>();

/** All that `name`, `message`, `stack` and `cause` leave out. `describe` is absent where errors nest too deep. */
export function detailsOf(error: unknown, describe?: (inner: Error) => ErrorInfo): string | undefined {
  if (!(error instanceof Error)) {
    const { fields, lost } = keptFields([["value", error]]);
    return fields.has("value") ? pack({ thrown: { value: fields.get("value") }, lostInside: lost }) : undefined;
  }
  const hidden = ["errors", "code"].filter((name) => name in error);
  const names = new Set([...hidden, ...Object.getOwnPropertyNames(error), ...gettersOf(Object.getPrototypeOf(error))]);
  const inner = new Map<string, ErrorInfo | ErrorInfo[]>();
  const others: [string, unknown][] = [];
  let room = MAX_FIELD_BYTES;
  for (const name of names) {
    if (DESCRIBED.includes(name)) continue;
    const value = read(error, name);
    const isErrors = Array.isArray(value) && value.length > 0 && value.every((each) => each instanceof Error);
    const held = isErrors ? describe && value.map(describe) : value instanceof Error && describe?.(value);
    room -= held ? sizeOf(held) : 0;
    if (held && room >= 0) inner.set(name, held);
    else others.push([name, isErrors || value instanceof Error ? UNSTORABLE : value]);
  }
  const { fields, lost } = keptFields(others);
  const classes = classesOfCopy.get(error) ?? lineOf(Object.getPrototypeOf(error));
  const isBare = classes.length + inner.size + others.length === 0;
  return isBare ? undefined : pack({ classes, fields, inner, lostInside: lost });
}

export function copyOf(info: ErrorInfo): unknown {
  const details: Details = info.details ? decodeValue(Buffer.from(info.details, "base64")) : {};
  const { thrown, classes = [], fields = [], inner = [], lost = [], lostInside = [] } = details;
  if (thrown) {
    for (const [, ...path] of lostInside) refuseReading(thrown.value, path, info);
    return thrown.value;
  }
  const error = reviveError({ ...info, cause: undefined });
  const shared = classes.map((name) => CLASSES.get(name)).find(Boolean);
  if (shared) Object.setPrototypeOf(error, shared.prototype);
  if (classes.length > 0) classesOfCopy.set(error, classes);
  if (info.cause) define(error, "cause", copyOf(info.cause), false);
  for (const [name, value] of fields) define(error, name, value);
  for (const [name, held] of inner) define(error, name, Array.isArray(held) ? held.map(copyOf) : copyOf(held));
  for (const path of [...lost.map((name) => [name]), ...lostInside]) refuseReading(error, path, info);
  return error;
}

/** Makes reading a lost field throw. If it read as `undefined`, the body might mistake an outage for an answer. */
function refuseReading(copy: unknown, path: Path, { name: errorName }: ErrorInfo): void {
  const [name = "", owner] = [path.at(-1), path.slice(0, -1).reduce((held, each) => Object(held)[each], copy)];
  if (typeof owner !== "object" || owner === null) return;
  const get = (): never => {
    throw new PermanentError(
      `The field "${path.join(".")}" of a caught ${errorName} cannot be read. The body gets a copy of the error. ` +
        `The copy has no credentials, and at most ${MAX_FIELD_BYTES / 1024} KB of plain data. ` +
        "Read the field where the error is thrown, inside the task or sc.once.",
    );
  };
  Object.defineProperty(owner, name, { get, set: (value) => define(owner, name, value), configurable: true });
}

function define(owner: object, name: string, value: unknown, enumerable = true): void {
  Object.defineProperty(owner, name, { value, enumerable, writable: true, configurable: true });
}

/** Those of an error's own classes. They may read `#private` fields, which no copy has. */
function gettersOf(prototype: unknown): string[] {
  if (!(prototype instanceof Error) || prototype === DOMException.prototype) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype));
  return [...own.flatMap(([name, { get }]) => (get ? [name] : [])), ...gettersOf(Object.getPrototypeOf(prototype))];
}

/**
 * Each replay has its own classes, which a stored record cannot point to. So a copied error is matched by class name
 * when the program uses `instanceof`, and gets that class and its methods then.
 */
export function isInstance(value: unknown, type: { readonly prototype?: unknown }): boolean {
  const classes = classesOfCopy.get(value as object);
  if (!classes) return false;
  const line = lineOf(type.prototype);
  if (line.length === 0 || classes.slice(-line.length).join() !== line.join()) return false;
  const isNarrower = Object.prototype.isPrototypeOf.call(Object.getPrototypeOf(value), type.prototype as object);
  // DOMException's getters throw on any object that the platform did not create.
  if (isNarrower && !line.includes("DOMException")) Object.setPrototypeOf(value, type.prototype as object);
  return true;
}

function lineOf(prototype: unknown): string[] {
  if (!(prototype instanceof Error)) return [];
  // Bundling may rename Flintwork's own classes.
  const [name = prototype.constructor.name] = [...CLASSES].find(([, type]) => type.prototype === prototype) ?? [];
  return [String(name), ...lineOf(Object.getPrototypeOf(prototype))];
}

function pack(details: Details): string {
  return Buffer.from(encodeValue(details)).toString("base64");
}
