// DuckDB's values as JavaScript gets them, which are those that `sc.parquet` gives.
import type * as Api from "@duckdb/node-api";
import { PermanentError } from "../../core/errors.ts";
import { fineDate } from "../codec/fine-dates.ts";
import { fromJson } from "../columns/json.ts";
import { type DuckDb, duckdbApi } from "./duckdb.ts";
import { uniqueNames } from "./sql-text.ts";

export type Decimals = "number" | "string";

type Convert = (value: never) => unknown;

const MAX_DATE_MS = 8.64e15;
const POWERS_OF_TEN = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

export async function* streamRows(db: DuckDb, query: string, decimals: Decimals): AsyncGenerator<unknown[]> {
  const result = await db.guard(db.connection.stream(query));
  const names = uniqueNames(result.columnNames());
  const converters = result.columnTypes().map((type, at) => nullableConverter(type, decimals, `"${names[at]}"`));
  // A copy of this is quick to make, and has even `__proto__` as an ordinary field.
  const template: Record<string, unknown> = Object.fromEntries(names.map((name) => [name, null]));
  try {
    for (
      let chunk = await db.guard(result.fetchChunk());
      chunk?.rowCount;
      chunk = await db.guard(result.fetchChunk())
    ) {
      const rows = Array.from({ length: chunk.rowCount }, () => ({ ...template }));
      for (const [column, convert] of converters.entries()) {
        const [name, vector] = [names[column] as string, chunk.getColumnVector(column)];
        for (const [index, row] of rows.entries()) row[name] = convert(vector.getItem(index));
      }
      yield rows;
    }
  } finally {
    result.closeSync();
  }
}

/** An error calls the value `what`, and gives the `remedy` for a decimal that no number holds. */
export function nullableConverter(
  type: Api.DuckDBType,
  decimals: Decimals,
  what: string,
  remedy = 'Set decimals: "string".',
): (value: Api.DuckDBValue) => unknown {
  const convert = converterOf(type, decimals, what, remedy);
  return (value) => (value === null ? null : convert(value as never));
}

function converterOf(type: Api.DuckDBType, decimals: Decimals, what: string, remedy: string): Convert {
  const { DuckDBTypeId: Id, JSDuckDBValueConverter: standard } = duckdbApi();
  const inner = (child: Api.DuckDBType): ReturnType<typeof nullableConverter> =>
    nullableConverter(child, decimals, what, remedy);
  switch (type.typeId) {
    case Id.VARCHAR:
      return type.alias === "JSON" ? fromJson : String;
    case Id.DECIMAL:
      return (value: Api.DuckDBDecimalValue) => {
        if (decimals === "string") return String(value);
        const [digits, unit] = [Number(value.value), POWERS_OF_TEN[value.scale]];
        // Both are exact, so their quotient is the nearest number.
        return unit && Math.abs(digits) < 1e15 ? digits / unit : nearest(String(value), what, remedy);
      };
    case Id.DATE:
      return ({ days }: Api.DuckDBDateValue) => dateAt(days * 86_400_000);
    case Id.TIMESTAMP:
    case Id.TIMESTAMP_TZ:
      return ({ micros }: Api.DuckDBTimestampValue) => dateFrom(micros, 1000n);
    case Id.TIMESTAMP_NS:
    case Id.TIMESTAMP_TZ_NS:
      return ({ nanos }: Api.DuckDBTimestampNanosecondsValue) => dateFrom(nanos, 1_000_000n);
    case Id.BLOB:
      return ({ bytes }: Api.DuckDBBlobValue) => new Uint8Array(bytes);
    case Id.BIT:
    case Id.TIME_TZ:
      return String;
    case Id.LIST:
    case Id.ARRAY: {
      const item = inner(type.valueType);
      return ({ items }: Api.DuckDBListValue) => items.map(item);
    }
    case Id.MAP: {
      const [toKey, toValue] = [inner(type.keyType), inner(type.valueType)];
      const nameOf = (key: Api.DuckDBValue): string => String(typeof key === "object" ? key : toKey(key));
      return ({ entries }: Api.DuckDBMapValue) =>
        Object.fromEntries(entries.map((e) => [nameOf(e.key), toValue(e.value)]));
    }
    case Id.STRUCT: {
      // DuckDB's package loses its value.
      if (type.entryNames.includes("__proto__"))
        throw new PermanentError(`${what} has a field named __proto__. Cast it to json.`);
      const fields = type.entryTypes.map(inner);
      return (value: Api.DuckDBStructValue | Api.DuckDBTupleValue) =>
        "items" in value
          ? value.items.map((item, index) => fields[index]?.(item))
          : Object.fromEntries(
              type.entryNames.map((name, index) => [name, fields[index]?.(value.entries[name] ?? null)]),
            );
    }
    default:
      return (value: Api.DuckDBValue) => standard(value, type, standard);
  }
}

/** A fraction may lose its last digits, as in any number. A large amount or an id must not. */
function nearest(text: string, what: string, remedy: string): number {
  const number = Number(text);
  if (Math.abs(number) < 1e15 || BigInt(Math.trunc(number)) === BigInt(text.replace(/\..*/, ""))) return number;
  throw new PermanentError(`${what} is ${text}, which has more digits than a number holds. ${remedy}`);
}

function dateFrom(count: bigint, perMs: bigint): Date {
  const rest = ((count % perMs) + perMs) % perMs;
  return dateAt(Number((count - rest) / perMs), Number((rest * 1_000_000n) / perMs));
}

function dateAt(ms: number, nanos = 0): Date {
  if (Math.abs(ms) <= MAX_DATE_MS) return fineDate(ms, nanos);
  throw new PermanentError("A value is a date, such as infinity, that a Date cannot hold. Cast it to text.");
}
