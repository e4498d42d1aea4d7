// Single values, as partitions and bounds hold them.

import { bufferOf } from "../../codec/bytes.ts";
import { kindOf, type Type } from "./schema.ts";

/**
 * A float is a number. Text, a UUID or binary is its bytes, by which Iceberg orders it. All else is a whole number:
 * days, microseconds, a decimal's digits, or 0 and 1 for a boolean.
 */
export type Value = bigint | number | Uint8Array;

export const MICROS_PER_DAY = 86_400_000_000n;

export function holdsBytes(type: Type): boolean {
  return ["string", "uuid", "binary", "fixed"].includes(kindOf(type));
}

export function isFloat(type: Type): boolean {
  return type === "float" || type === "double";
}

export function compare(a: Value, b: Value): number {
  if (typeof a === "object" || typeof b === "object") return Buffer.compare(a as Uint8Array, b as Uint8Array);
  // Iceberg puts -0 before 0.
  return a < b ? -1 : a > b ? 1 : Number(Object.is(b, -0)) - Number(Object.is(a, -0));
}

/** Equal for equal values only. */
export function textOf(value: Value | null): string {
  return value instanceof Uint8Array ? `x${bufferOf(value).toString("hex")}` : Object.is(value, -0) ? "-0" : `${value}`;
}

/** A column that was widened keeps the shorter bounds of its older files. */
export function fromBound(type: Type, bound: Uint8Array): Value {
  const bytes = bufferOf(bound);
  if (holdsBytes(type)) return bytes;
  if (kindOf(type) === "decimal") return fromBigEndian(bytes);
  if (type === "boolean") return BigInt(bytes[0] !== 0);
  if (isFloat(type)) return bytes.length === 4 ? bytes.readFloatLE() : bytes.readDoubleLE();
  if (bytes.length === 8) return bytes.readBigInt64LE();
  const unit = kindOf(type).startsWith("timestamp") ? MICROS_PER_DAY * (kindOf(type).endsWith("_ns") ? 1000n : 1n) : 1n;
  return BigInt(bytes.readInt32LE()) * unit;
}

export function toBound(type: Type, value: Value): Buffer {
  if (typeof value === "object") return bufferOf(value);
  if (kindOf(type) === "decimal") return toBigEndian(BigInt(value));
  if (type === "boolean") return Buffer.of(Number(value));
  const bytes = Buffer.alloc(type === "int" || type === "date" || type === "float" ? 4 : 8);
  if (type === "float") bytes.writeFloatLE(Number(value));
  else if (type === "double") bytes.writeDoubleLE(Number(value));
  else if (bytes.length === 4) bytes.writeInt32LE(Number(value));
  else bytes.writeBigInt64LE(BigInt(value));
  return bytes;
}

export function fromBigEndian(bytes: Buffer): bigint {
  return BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString("hex")}`));
}

/** Two's complement, in as few bytes as hold it and no fewer than `length`. */
export function toBigEndian(value: bigint, length = 1): Buffer {
  if (BigInt.asIntN(8 * length, value) !== value) return toBigEndian(value, length + 1);
  const digits = BigInt.asUintN(8 * length, value).toString(16);
  return Buffer.from(digits.padStart(2 * length, "0"), "hex");
}
