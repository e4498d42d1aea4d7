import { PermanentError } from "../../protocol/errors.ts";
import { preview, type Row } from "./write-partition.ts";

/** JSON, without `JSON.stringify`'s silent losses: what it would write as `{}` or `null` is converted or refused. */
export function toJson(record: unknown): string {
  const json = JSON.stringify(record, replace);
  if (json === undefined) throw new PermanentError(`${preview(record)} cannot be written as JSON`);
  return json;
}

function replace(this: Row, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new PermanentError(`${key ? `The field "${key}"` : "A record"} is ${value}, which JSON cannot hold`);
  }
  if (typeof value !== "object") return value;
  // By now a Buffer has been through its own `toJSON`.
  const original = this[key];
  if (original instanceof Set || ArrayBuffer.isView(original)) return [...(original as Iterable<unknown>)];
  if (!(value instanceof Map)) return value;
  return [...value.keys()].every((name) => typeof name === "string") ? Object.fromEntries(value) : [...value];
}

/** A value as a line of text or a CSV field. */
export function toText(value: unknown): string {
  if (typeof value !== "object" || value === null) return String(value);
  return value instanceof Date ? value.toISOString() : toJson(value);
}
