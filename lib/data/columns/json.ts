import { randomUUID } from "node:crypto";
import { PermanentError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import { exactDateText } from "../exact-text.ts";
import type { Row } from "./rows.ts";

/** JSON's own functions have no bigints, so a long whole number passes through them as a string with this prefix. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d[\\d.eE+-]*)"`, "g");

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|NaN|-?Infinity/g;
const NOT_FINITE = /^(NaN|-?Infinity)$/;

/** Matches any text with a number that JavaScript might print differently. */
const MAY_RESPELL = /\d(?:[eE][+-]?\d+|\.\d*0)\s*(?:[,\]}]|$)|[\d.]{16}|-0(?![.\d])|0\.0{6}|NaN|Infinity/;

/** A number of a JSON file, such as `3.10`, that a double would not give back. */
export class WrittenNumber {
  constructor(readonly text: string) {}

  get [Symbol.toStringTag](): string {
    return "WrittenNumber";
  }

  toJSON(): string {
    return MARK + this.text;
  }
}

/** Like `fromJson`, for a reader that will give each number its type by how it was written. */
export function fromJsonAsWritten(text: string): unknown {
  if (!MAY_RESPELL.test(text)) return JSON.parse(text);
  const value = parse(text, isLongWhole);
  const isRespelt = (token: string): boolean => token[0] !== '"' && String(Number(token)) !== token;
  if (!text.match(STRING_OR_NUMBER)?.some(isRespelt)) return value;
  return parseMarked(text, isRespelt, (token) => new WrittenNumber(token));
}

/** An object's keys in the order of its text, if parsing may change that. JavaScript puts whole numbers first. */
export function writtenKeysOf(text: string): string[] {
  if (!/^\s*\{/.test(text) || !/"\d+"\s*:/.test(text)) return [];
  const marked = text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? `"_${token.slice(1)}` : "0"));
  return Object.keys(JSON.parse(marked)).map((key) => key.slice(1));
}

/**
 * `JSON.parse`, except that a whole number from 2⁵³, which a double might round, becomes a bigint, and that `NaN` and
 * `Infinity` are read, as Python writes them. A number such as `1e400` is refused, and not read as `Infinity`.
 */
export function fromJson(text: string): unknown {
  return parse(text, needsBigInt);
}

function parse(text: string, isBig: (token: string) => boolean): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return hasLargeNumber(value) ? parseMarked(text, isBig, BigInt) : value;
  } catch (error) {
    try {
      if (/NaN|Infinity/.test(text)) return parseMarked(text, isBig, BigInt);
    } catch {}
    // Throw the first error, because it describes the original text.
    throw error;
  }
}

function isLongWhole(token: string): boolean {
  return /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
}

function needsBigInt(token: string): boolean {
  if (isLongWhole(token)) return true;
  if (Math.abs(Number(token)) === Infinity) throw new RangeError(`${token} is too large for a number`);
  return false;
}

function parseMarked(text: string, isSpecial: (token: string) => boolean, revive: (token: string) => unknown): unknown {
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    NOT_FINITE.test(token) || isSpecial(token) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (key, part: unknown) => {
    if (key.startsWith(MARK)) throw new SyntaxError("A name has no quotes");
    if (typeof part !== "string" || !part.startsWith(MARK)) return part;
    const token = part.slice(MARK.length);
    return NOT_FINITE.test(token) ? Number(token) : revive(token);
  });
}

function hasLargeNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null) return false;
  if (Array.isArray(value)) return value.some(hasLargeNumber);
  for (const key in value) if (hasLargeNumber((value as Row)[key])) return true;
  return false;
}

/** JSON, without `JSON.stringify`'s silent losses: what it would write as `{}` or `null` is converted or refused. */
export function toJson(record: unknown): string {
  const json = isPlain(record, 0) ? JSON.stringify(record) : JSON.stringify(record, replace)?.replace(MARKED, "$1");
  if (json === undefined) throw new PermanentError(`${preview(record)} cannot be written as JSON`);
  return json;
}

/** Whether `JSON.stringify` can do without `replace`, which slows it. The depth is bounded because of cycles. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean" || value === undefined;
  if (value === null) return true;
  if (depth > 8) return false;
  if (Array.isArray(value)) return value.every((item) => isPlain(item, depth + 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isPlain((value as Row)[key], depth + 1)) return false;
  return true;
}

function replace(this: Row, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new PermanentError(`${subject(key)} is ${value}, which JSON cannot hold`);
  }
  // By now a Date or a Buffer has been through its own `toJSON`.
  const original = this[key];
  checkWritable(original, key);
  if (original instanceof Date) return exactDateText(original);
  if (typeof value !== "object") return value;
  if (original instanceof Set || ArrayBuffer.isView(original)) return [...(original as Iterable<unknown>)];
  if (!(value instanceof Map)) return value;
  return [...value.keys()].every((name) => typeof name === "string") ? Object.fromEntries(value) : [...value];
}

/** A value as a line of text or a CSV field. */
export function toText(value: unknown, field = ""): string {
  if (typeof value === "string") return value;
  checkWritable(value, field);
  if (typeof value !== "object" || value === null) return String(value);
  return value instanceof Date ? exactDateText(value) : toJson(value);
}

/** Refuses what would be written as `{}`, `null`, source code or nothing. */
function checkWritable(value: unknown, field: string): void {
  const problem = whyUnwritable(value);
  if (problem) throw new PermanentError(`${subject(field)} cannot be written: it is ${problem}`);
}

function whyUnwritable(value: unknown): string | undefined {
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? "an invalid Date" : undefined;
  if ("toJSON" in value || value instanceof Map || value instanceof Set || ArrayBuffer.isView(value)) return undefined;
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (tag === "Promise") return "a Promise. Await it, in mapAsync.";
  return tag === "Object" ? undefined : `an instance of ${tag}. Convert it to plain data.`;
}

function subject(field: string): string {
  return field ? `The field "${field}"` : "A value";
}
