// Converts what a function returns for DuckDB. A value is kept exactly or refused. For example, a number is not
// accepted as text.
import type * as Api from "@duckdb/node-api";
import { messageOf } from "../../../core/errors.ts";
import { preview } from "../../../core/preview.ts";
import { extraNanos } from "../../codec/fine-dates.ts";
import { toJson } from "../../columns/json.ts";
import { parseDecimal } from "../../exact-text.ts";
import { duckdbApi } from "../duckdb.ts";
import { bitsOf } from "../sql-types.ts";

/** Throws `WrongResult`. */
export type ToDuckDb = (value: unknown) => Api.DuckDBValue;

/** Its message continues a sentence that ends in "returned". */
export class WrongResult extends Error {}

export class UnsupportedType extends Error {}

const MS_PER_DAY = 86_400_000;

/** `path` says where in the result the value is. Throws `UnsupportedType`. */
export function resultConverter(type: Api.DuckDBType, path = ""): ToDuckDb {
  const [expected, convert] = ruleFor(type, path);
  return (value) => {
    if (value === null || value === undefined) return null;
    const converted = isPromise(value) ? undefined : convert(value);
    if (converted !== undefined) return converted;
    const place = path && ` for ${path.replace(/^\./, "")}`;
    if (!isPromise(value)) throw new WrongResult(`${preview(value)}${place}, and ${type} needs ${expected}.`);
    Promise.resolve(value).catch(() => {});
    throw new WrongResult(`a promise${place}. Do asynchronous work in an RDD, with mapAsync.`);
  };
}

/** The function gives `undefined` for what does not fit. */
type Rule = [expected: string, convert: (value: unknown) => Api.DuckDBValue | undefined];

function ruleFor(type: Api.DuckDBType, path: string): Rule {
  const api = duckdbApi();
  const { DuckDBTypeId: Id } = api;
  const bits = bitsOf(String(type));
  if (bits) return wholeRule(bits, String(type).startsWith("U"));
  switch (type.typeId) {
    case Id.BOOLEAN:
      return ["true or false", (value) => (typeof value === "boolean" ? value : undefined)];
    case Id.DOUBLE:
      return ["a number", (value) => (typeof value === "number" ? value : undefined)];
    case Id.FLOAT:
      return ["a number that it can hold", (value) => (isFloat(value) ? value : undefined)];
    case Id.DECIMAL:
      return [
        "a number or text with no more digits than that",
        (value) => {
          const scaled = scaledOf(value, type);
          return scaled === undefined ? undefined : api.decimalValue(scaled, type.width, type.scale);
        },
      ];
    case Id.VARCHAR:
      if (type.alias === "JSON") return ["what JSON can hold", jsonOf];
      return ["a string of whole characters", (value) => (isText(value) ? value : undefined)];
    case Id.BLOB:
      return [
        "a Uint8Array",
        (value) => (value instanceof Uint8Array ? api.blobValue(new Uint8Array(value)) : undefined),
      ];
    case Id.UUID:
      return [
        "a UUID as text",
        (value) =>
          typeof value === "string" && /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value)
            ? api.uuidValue(BigInt(`0x${value.replaceAll("-", "")}`))
            : undefined,
      ];
    case Id.DATE:
      return [
        "a Date at midnight in UTC",
        (value) => (isDate(value) && +value % MS_PER_DAY === 0 ? api.dateValue(+value / MS_PER_DAY) : undefined),
      ];
    case Id.TIMESTAMP:
    case Id.TIMESTAMP_TZ: {
      const make = type.typeId === Id.TIMESTAMP ? api.timestampValue : api.timestampTZValue;
      return [
        "a Date, in whole microseconds",
        (value) =>
          isDate(value) && extraNanos(value) % 1000 === 0
            ? make(BigInt(+value) * 1000n + BigInt(extraNanos(value) / 1000))
            : undefined,
      ];
    }
    case Id.LIST: {
      const item = resultConverter(type.valueType, `${path}[]`);
      const isList = (value: unknown): value is Iterable<unknown> =>
        Array.isArray(value) || value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value);
      return ["an array", (value) => (isList(value) ? api.listValue(Array.from(value, item)) : undefined)];
    }
    case Id.MAP: {
      if (String(type.keyType) !== "VARCHAR") break;
      const item = resultConverter(type.valueType, `${path}[]`);
      return [
        "an object, or a Map whose keys are strings",
        (value) => {
          const entries = value instanceof Map ? [...value] : isObject(value) ? Object.entries(value) : undefined;
          if (!entries?.every(([key]) => isText(key))) return undefined;
          return api.mapValue(entries.map(([key, each]) => ({ key, value: item(each) })));
        },
      ];
    }
    case Id.STRUCT: {
      // DuckDB's client keeps a struct's fields in a plain object.
      if (type.entryNames.includes("__proto__")) break;
      const fields = type.entryNames.map((name) => {
        return [name, resultConverter(type.typeForEntry(name), `${path}.${name}`)] as const;
      });
      return [
        "an object",
        (value) => {
          if (!isObject(value)) return undefined;
          const entries: Record<string, Api.DuckDBValue> = {};
          for (const [name, field] of fields) entries[name] = field(fieldOf(value, name));
          return api.structValue(entries);
        },
      ];
    }
  }
  throw new UnsupportedType(String(type));
}

/** A class's getters count, but not what every object has, such as `constructor`. */
function fieldOf(value: object, name: string): unknown {
  return name in Object.prototype && !Object.hasOwn(value, name) ? undefined : Reflect.get(value, name);
}

/** Half of a surrogate pair has no UTF-8. */
function isText(value: unknown): value is string {
  return typeof value === "string" && !/\p{Surrogate}/u.test(value);
}

function wholeRule(bits: number, isUnsigned: boolean): Rule {
  const least = isUnsigned ? 0n : -(2n ** BigInt(bits - 1));
  const most = least + 2n ** BigInt(bits) - 1n;
  const [low, high] = [Number(least), Number(most)];
  const kind = bits > 32 ? "a bigint, or a whole number under 2⁵³," : "a whole number";
  return [
    `${kind} from ${least} to ${most}`,
    (value) => {
      const fits =
        typeof value === "bigint"
          ? value >= least && value <= most
          : Number.isSafeInteger(value) && Number(value) >= low && Number(value) <= high;
      if (!fits) return undefined;
      return bits > 32 ? BigInt(value as number) : Number(value);
    },
  ];
}

function scaledOf(value: unknown, { width, scale }: Api.DuckDBDecimalType): bigint | undefined {
  if (!["number", "bigint", "string"].includes(typeof value)) return undefined;
  if (typeof value === "number" && scale <= 15) {
    const digits = Math.round(value * 10 ** scale);
    if (digits / 10 ** scale === value && Math.abs(digits) < 10 ** Math.min(width, 15)) return BigInt(digits);
  }
  // Past its 15th digit a computed double holds only noise, as in 0.1 + 0.2.
  const isNoisy = typeof value === "number" && Math.abs(value) < 10 ** (13 - scale);
  const parsed = parseDecimal(isNoisy ? value.toPrecision(15) : String(value));
  if (!parsed || parsed.exponent < -scale || parsed.exponent > width) return undefined;
  const scaled = parsed.digits * 10n ** BigInt(parsed.exponent + scale);
  return (scaled < 0n ? -scaled : scaled) < 10n ** BigInt(width) ? scaled : undefined;
}

function jsonOf(value: unknown): string {
  try {
    return toJson(value);
  } catch (error) {
    throw new WrongResult(`${preview(value)}. ${messageOf(error)}`);
  }
}

function isFloat(value: unknown): value is number {
  return typeof value === "number" && Number.isFinite(Math.fround(value)) === Number.isFinite(value);
}

function isDate(value: unknown): value is Date {
  return value instanceof Date && !Number.isNaN(+value);
}

/** An instance of a class counts, such as a `URL`. */
function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !(Symbol.iterator in value) && !(value instanceof Date);
}

function isPromise(value: unknown): boolean {
  return typeof value === "object" && typeof (value as PromiseLike<unknown>).then === "function";
}
