import type { SchemaElement } from "hyparquet-writer";
import { extraNanos, fineDate } from "../codec/fine-dates.ts";
import { decimalText, floorDivide, instantText, NANOS_PER_DAY, parseDecimal, parseInstant } from "../exact-text.ts";
import { decimalSize, type LeafType, type ReadAs } from "./column-type.ts";
import { toJson } from "./json.ts";

/** All that one of Parquet's simple types means in JavaScript. */
export interface Leaf {
  readonly element: Omit<SchemaElement, "name">;
  /** The value to store, or `undefined` if this type cannot hold it. */
  store(value: unknown): unknown;
  /** Whether reading this type could have given the value, so that storing it would change nothing. */
  gives(value: unknown, as: ReadAs): boolean;
  /** Converts what is stored, where the library would round or wrap it. Throws `Unholdable`. */
  read?(stored: Stored, as: ReadAs): unknown;
}

export type Stored = number | bigint | Uint8Array;

/** A stored value that the JavaScript type asked for cannot hold. The message goes on from "the column is". */
export class Unholdable extends Error {}

export const MILLIS_PER_DAY = 86_400_000;
const MAX_DATE = 8.64e15;
const MAX_PRECISION = 76;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

export function isValidDate(value: unknown): value is Date {
  return value instanceof Date && !Number.isNaN(value.getTime());
}

/** A type that stores the values that pass a test as they are. */
function plain(element: Leaf["element"], gives: (value: unknown) => boolean): Leaf {
  return { element, gives, store: (value) => (gives(value) ? value : undefined) };
}

/** A bigint is taken if a double holds all its digits. */
function toDouble(value: unknown): number | undefined {
  if (typeof value === "number") return value;
  return typeof value === "bigint" && Number.isFinite(Number(value)) && BigInt(Number(value)) === value
    ? Number(value)
    : undefined;
}

const FLOAT: Leaf = {
  element: { type: "FLOAT" },
  store(value) {
    const double = toDouble(value);
    if (double === undefined) return undefined;
    const float = Math.fround(double);
    return Number.isFinite(float) === Number.isFinite(double) ? float : undefined;
  },
  gives: (value) => typeof value === "number" && Object.is(Math.fround(value), value),
};

function integer(bits: 8 | 16 | 32 | 64, isSigned: boolean, label?: Leaf["element"]): Leaf {
  const [least, limit] = isSigned ? [-(2 ** (bits - 1)), 2 ** (bits - 1)] : [0, 2 ** bits];
  const holds = (value: unknown): value is number | bigint =>
    (typeof value === "bigint" || Number.isSafeInteger(value)) &&
    (value as number) >= least &&
    (value as number) < limit;
  // The library writes the newer label, INTEGER, in a way that other tools cannot read.
  const named: Leaf["element"] = { converted_type: `${isSigned ? "INT" : "UINT"}_${bits}` };
  const isLong = bits === 64;
  return {
    element: { type: isLong ? "INT64" : "INT32", ...(label ?? (isSigned && bits >= 32 ? {} : named)) },
    store: (value) => (holds(value) ? (isLong ? BigInt(value) : Number(value)) : undefined),
    gives: (value) => (typeof value === "bigint") === isLong && holds(value),
    ...(!isSigned &&
      bits >= 32 && { read: (stored) => (isLong ? BigInt.asUintN(64, stored as bigint) : (stored as number) >>> 0) }),
  };
}

/** Every decimal whose digits are below this is exact as a double. */
const EXACT_LIMIT = 1e15;
/** The powers of ten that a double holds exactly. */
const EXACT_SCALE = 22;

function decimal(precision: number, scale: number): Leaf {
  const factor = Number(`1e${scale}`);
  const limit = 10n ** BigInt(precision);

  function fromText(text: string): bigint | undefined {
    const parsed = parseDecimal(text);
    const shift = parsed ? parsed.exponent + scale : -1;
    return parsed && shift >= 0 && shift <= 2 * MAX_PRECISION ? parsed.digits * 10n ** BigInt(shift) : undefined;
  }

  function exactly(value: unknown): bigint | undefined {
    const quick = typeof value === "number" && scale <= EXACT_SCALE ? Math.round(value * factor) : Number.NaN;
    const isQuick = Math.abs(quick) < EXACT_LIMIT && quick / factor === value;
    const unscaled = isQuick ? BigInt(quick) : typeof value === "object" ? undefined : fromText(String(value));
    return unscaled !== undefined && unscaled < limit && unscaled > -limit ? unscaled : undefined;
  }

  const physical: Leaf["element"] =
    precision <= 18
      ? { type: precision <= 9 ? "INT32" : "INT64" }
      : { type: "FIXED_LEN_BYTE_ARRAY", type_length: Math.ceil((precision * Math.log2(10) + 1) / 8) };
  return {
    element: {
      ...physical,
      converted_type: "DECIMAL",
      precision,
      scale,
      logical_type: { type: "DECIMAL", precision, scale },
    },
    store(value) {
      // Past its 15th digit a double holds only the noise of arithmetic, as in 0.1 + 0.2.
      const mayBeNoisy = typeof value === "number" && Math.abs(value * factor) < EXACT_LIMIT / 100;
      return exactly(value) ?? (mayBeNoisy ? exactly(value.toPrecision(15)) : undefined);
    },
    gives(value, as) {
      const unscaled = exactly(value);
      if (unscaled === undefined) return false;
      return as.decimals === "string" ? decimalText(unscaled, scale) === value : typeof value === "number";
    },
    read(stored, as) {
      const unscaled = typeof stored === "object" ? fromBigEndian(stored) : stored;
      if (as.decimals === "string") return decimalText(BigInt(unscaled), scale);
      if (scale <= EXACT_SCALE && Math.abs(Number(unscaled)) < EXACT_LIMIT) return Number(unscaled) / factor;
      const text = decimalText(BigInt(unscaled), scale);
      if (fromText(String(Number(text))) === BigInt(unscaled)) return Number(text);
      if (as.decimals === "either") return text;
      throw new Unholdable(`${text}, which has more digits than a number holds. Set decimals: "string".`);
    },
  };
}

function fromBigEndian(bytes: Uint8Array): bigint | number {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (buffer.length > 0 && buffer.length <= 6) return buffer.readIntBE(0, buffer.length);
  return BigInt.asIntN(buffer.length * 8, BigInt(`0x0${buffer.toString("hex")}`));
}

function tooFar(text: string): Error {
  return new Unholdable(`${text}, which is beyond the years that a Date holds. Set timestamps: "string".`);
}

const dayText = (days: number): string => instantText(BigInt(days) * NANOS_PER_DAY, 0).replace(/T.*/, "");

function toDays(value: unknown): number | undefined {
  if (isValidDate(value)) return Math.floor(value.getTime() / MILLIS_PER_DAY);
  const nanos = typeof value === "string" ? parseInstant(value) : undefined;
  if (nanos === undefined || nanos % NANOS_PER_DAY !== 0n) return undefined;
  const days = Number(nanos / NANOS_PER_DAY);
  return days === (days | 0) ? days : undefined;
}

const DATE: Leaf = {
  element: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
  store: toDays,
  gives(value, as) {
    if (as.timestamps !== "string") return value instanceof Date && +value % MILLIS_PER_DAY === 0 && !extraNanos(value);
    const days = toDays(value);
    return days !== undefined && dayText(days) === value;
  },
  read(stored, as) {
    const days = stored as number;
    if (as.timestamps === "string") return dayText(days);
    if (Math.abs(days * MILLIS_PER_DAY) > MAX_DATE) throw tooFar(dayText(days));
    return new Date(days * MILLIS_PER_DAY);
  },
};

export const UNITS = { MILLIS: "", MICROS: "(us)", NANOS: "(ns)" } as const;
type Unit = keyof typeof UNITS;

function timestamp(unit: Unit, isAdjustedToUTC: boolean): Leaf {
  const places = { MILLIS: 3, MICROS: 6, NANOS: 9 }[unit];
  const nanosEach = 10 ** (9 - places);
  const perMilli = BigInt(10 ** (places - 3));
  const text = (ticks: bigint): string => instantText(ticks * BigInt(nanosEach), places) + (isAdjustedToUTC ? "Z" : "");

  function toTicks(value: unknown): bigint | undefined {
    if (isValidDate(value)) {
      const ticks = extraNanos(value) / nanosEach;
      return Number.isInteger(ticks) ? BigInt(+value) * perMilli + BigInt(ticks) : undefined;
    }
    const nanos = typeof value === "string" ? parseInstant(value) : undefined;
    return nanos !== undefined && nanos % BigInt(nanosEach) === 0n ? nanos / BigInt(nanosEach) : undefined;
  }

  function store(value: unknown): bigint | undefined {
    const ticks = toTicks(value);
    return ticks !== undefined && BigInt.asIntN(64, ticks) === ticks ? ticks : undefined;
  }

  return {
    element: {
      type: "INT64",
      ...(isAdjustedToUTC && unit !== "NANOS" && { converted_type: `TIMESTAMP_${unit}` }),
      logical_type: { type: "TIMESTAMP", isAdjustedToUTC, unit },
    },
    store,
    gives(value, as) {
      if (as.timestamps !== "string") {
        return (
          isValidDate(value) && extraNanos(value) % nanosEach === 0 && (unit !== "NANOS" || store(value) !== undefined)
        );
      }
      const ticks = store(value);
      return ticks !== undefined && text(ticks) === value;
    },
    read(stored, as) {
      const ticks = stored as bigint;
      if (as.timestamps === "string") return text(ticks);
      const millis = floorDivide(ticks, perMilli);
      if (Math.abs(Number(millis)) > MAX_DATE) throw tooFar(text(ticks));
      return fineDate(Number(millis), Number(ticks - millis * perMilli) * nanosEach);
    },
  };
}

/** The old timestamp of Impala and Spark: a Julian day above the nanoseconds of that day. It is never written. */
export function readInt96(stored: Stored, as: ReadAs): unknown {
  // Past the year 285,000, Spark's count overflows to a negative day and time, of which the library loses the day.
  if ((stored as bigint) < 0n)
    throw new Unholdable("an INT96 that has overflowed. Read the file with db.parquet instead.");
  const nanos = (((stored as bigint) >> 64n) - 2_440_588n) * NANOS_PER_DAY + BigInt.asIntN(64, stored as bigint);
  return leafOf(nanos % 1000n === 0n ? "localTimestamp(us)" : "localTimestamp(ns)").read?.(
    nanos % 1000n === 0n ? nanos / 1000n : nanos,
    as,
  );
}

function timeOfDay(unit: Unit, isAdjustedToUTC: boolean): Leaf {
  return integer(unit === "MILLIS" ? 32 : 64, true, { logical_type: { type: "TIME", isAdjustedToUTC, unit } });
}

const isString = (value: unknown): boolean => typeof value === "string";
const isBytes = (value: unknown): value is Uint8Array => value instanceof Uint8Array;

const LEAVES = new Map<string, Leaf>([
  ["string", plain({ type: "BYTE_ARRAY", converted_type: "UTF8" }, isString)],
  ["boolean", plain({ type: "BOOLEAN" }, (value) => typeof value === "boolean")],
  ["float", FLOAT],
  ["double", { element: { type: "DOUBLE" }, store: toDouble, gives: (value) => typeof value === "number" }],
  ["date", DATE],
  ["bytes", plain({ type: "BYTE_ARRAY" }, isBytes)],
  [
    "enum",
    {
      element: { type: "BYTE_ARRAY", converted_type: "ENUM" },
      store: (value) => (typeof value === "string" ? Buffer.from(value) : isBytes(value) ? value : undefined),
      gives: isBytes,
    },
  ],
  [
    "uuid",
    {
      element: { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, logical_type: { type: "UUID" } },
      store: (value) => (typeof value === "string" && UUID.test(value.toLowerCase()) ? value.toLowerCase() : undefined),
      gives: (value) => typeof value === "string" && UUID.test(value),
    },
  ],
  // Text in a column that was JSON has most likely been through `JSON.stringify`, and must not go through it again.
  ["json", { element: { type: "BYTE_ARRAY", converted_type: "JSON" }, store: toJson, gives: (v) => !isString(v) }],
  ["null", plain({ type: "INT32", logical_type: { type: "NULL" } }, () => false)],
]);

for (const bits of [8, 16, 32, 64] as const) {
  LEAVES.set(`int${bits}`, integer(bits, true)).set(`uint${bits}`, integer(bits, false));
}
for (const [unit, suffix] of Object.entries(UNITS) as [Unit, string][]) {
  LEAVES.set(`timestamp${suffix}`, timestamp(unit, true)).set(`localTimestamp${suffix}`, timestamp(unit, false));
  LEAVES.set(`utcTime${suffix}`, timeOfDay(unit, true)).set(`time${suffix}`, timeOfDay(unit, false));
}

export function isLeafType(name: string): name is LeafType {
  const size = decimalSize(name);
  if (size) return size[0] >= Math.max(1, size[1]) && size[0] <= MAX_PRECISION;
  return LEAVES.has(name) || /^bytes\([1-9]\d*\)$/.test(name);
}

export function leafOf(type: LeafType): Leaf {
  const known = LEAVES.get(type);
  if (known) return known;
  const size = decimalSize(type);
  if (size) return decimal(...size);
  const length = Number(type.slice("bytes(".length, -1));
  return plain({ type: "FIXED_LEN_BYTE_ARRAY", type_length: length }, (v) => isBytes(v) && v.length === length);
}
