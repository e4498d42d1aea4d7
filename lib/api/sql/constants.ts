import { FlintworkError } from "../../core/errors.ts";
import { preview } from "../../core/preview.ts";
import { extraNanos } from "../../data/codec/fine-dates.ts";
import { exactDateText } from "../../data/exact-text.ts";
import { quoteName, quoteText } from "../../data/sql/sql-text.ts";
import { UTC } from "../../data/sql/time-zone.ts";

/**
 * A parameter's value as a constant. It replaces the parameter in the syntax tree, never in the text, so it cannot
 * inject SQL.
 */
export function constantOf(value: unknown, zone: string): string {
  if (value === null) return "NULL";
  if (typeof value === "boolean") return String(value);
  if (typeof value === "string") return quoteText(value);
  // In a cast, so that `order by` and `group by` cannot take it for a position.
  if (typeof value === "bigint") return `CAST(${value} AS ${wholeTypeOf(value)})`;
  if (typeof value === "number") {
    if (!Number.isSafeInteger(value)) return `CAST('${value}' AS DOUBLE)`;
    return `CAST(${value} AS ${(value | 0) === value ? "INTEGER" : "BIGINT"})`;
  }
  if (value instanceof Date && !Number.isNaN(value.getTime())) {
    // In another zone, a time without one would be taken for a local time. For UTC, see `bind/dates.ts`.
    const type = zone === UTC ? "TIMESTAMP" : "TIMESTAMPTZ";
    return `CAST('${exactDateText(value)}' AS ${type}${extraNanos(value) % 1000 === 0 ? "" : "_NS"})`;
  }
  if (value instanceof Uint8Array) return `from_hex('${Buffer.from(value).toString("hex")}')`;
  if (Array.isArray(value) || value instanceof Set) {
    refuseRounding([...value]);
    // Here a number cannot be taken for a position, and thousands of casts are slow to bind.
    const itemOf = (item: unknown): string =>
      Number.isInteger(item) && Math.abs(Number(item)) < 2 ** 31 ? String(item) : constantOf(item, zone);
    return `[${[...value].map(itemOf).join(", ")}]`;
  }
  if (Object.prototype.toString.call(value) === "[object Object]" && Object.keys(value as object).length > 0) {
    const fields = Object.entries(value as object).map(
      ([name, field]) => `${quoteName(name)}: ${constantOf(field, zone)}`,
    );
    return `{${fields.join(", ")}}`;
  }
  const tag = Object(value)[Symbol.toStringTag];
  const help =
    tag === "RDD" ? " Make a table of it with db.table(rdd, schema)." : tag === "Promise" ? " Await it." : "";
  throw new FlintworkError(
    `${preview(value)} cannot be a value in a query.${value === undefined ? " Use null." : help}`,
  );
}

function wholeTypeOf(value: bigint): string {
  if (BigInt.asIntN(64, value) === value) return "BIGINT";
  if (BigInt.asIntN(128, value) === value) return "HUGEINT";
  if (BigInt.asUintN(128, value) === value) return "UHUGEINT";
  throw new FlintworkError(`${value} is too large for an integer in a query, which has up to 128 bits.`);
}

/** A list's items all take one type: that of its numbers. */
function refuseRounding(items: readonly unknown[]): void {
  const numbers = items.filter((item) => typeof item === "number" || typeof item === "bigint");
  const hasDoubles = numbers.some((item) => typeof item === "number" && !Number.isSafeInteger(item));
  const rounded = hasDoubles
    ? numbers.find((item) => typeof item === "bigint" && !Number.isSafeInteger(Number(item)))
    : numbers.length > 0 && items.find((item) => typeof item === "string" && Number(item) % 1);
  if (!rounded) return;
  throw new FlintworkError(
    `${preview(rounded)} would be rounded to the type of the other numbers in its array. Give its items one type.`,
  );
}
