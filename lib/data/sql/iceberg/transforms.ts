// Iceberg's partition transforms as plain SQL, so that any stage of a query can compute them. Writing and pruning share them.
import { partsOf } from "../../tables/iceberg/partitioning.ts";
import { digitsOf, kindOf, type Type } from "../../tables/iceberg/schema.ts";
import { holdsBytes, MICROS_PER_DAY } from "../../tables/iceberg/values.ts";
import { toValueSql } from "./types.ts";

const MASK = 2 ** 32 - 1;

/** The result reaches JavaScript as a `Value`. */
export function transformSql(transform: string, sql: string, type: Type): string {
  const { name, width } = partsOf(transform);
  const value = toValueSql(sql, type);
  const micros = kindOf(type).endsWith("_ns") ? floorDivided(value, 1000) : value;
  const instant = type === "date" ? sql : `make_timestamp(${micros})`;
  switch (name) {
    case "identity":
      return value;
    case "bucket": {
      const hash = holdsBytes(type) || digitsOf(type) ? hashOfHex(hexOf(value, type)) : hashOfLong(micros);
      return `CAST((${hash} & ${2 ** 31 - 1}) % ${width} AS BIGINT)`;
    }
    case "truncate":
      if (type === "string") return `encode(substring(${sql}, 1, ${width}))`;
      return type === "binary" ? `from_hex(left(hex(${sql}), ${2 * width}))` : roundedDown(value, width);
    case "year":
      return `(year(${instant}) - 1970)`;
    case "month":
      return `((year(${instant}) - 1970) * 12 + month(${instant}) - 1)`;
    case "day":
      return type === "date" ? value : floorDivided(micros, MICROS_PER_DAY);
    case "hour":
      return floorDivided(micros, MICROS_PER_DAY / 24n);
    default:
      return "CAST(NULL AS BIGINT)";
  }
}

/** DuckDB's `%` and `//` round towards zero. */
function roundedDown(sql: string, width: number | bigint): string {
  return `(${sql} - (${sql} % ${width} + ${width}) % ${width})`;
}

function floorDivided(sql: string, width: number | bigint): string {
  return `(${roundedDown(sql, width)} // ${width})`;
}

/** A decimal is hashed as the fewest bytes of two's complement that hold it. */
function hexOf(value: string, type: Type): string {
  if (!digitsOf(type)) return `hex(${value})`;
  return String.raw`regexp_replace(lpad(hex(${value}), 32, '0'), '^(?:00)+([0-7])|^(?:FF)+([89A-F])', '\1\2')`;
}

// Murmur3, 32 bits, seed 0. Each 32-bit word is held in a UBIGINT, where the product of two cannot overflow.

function hashOfLong(sql: string): string {
  const word = (shift: number): string => scrambled(`CAST((${sql} >> ${shift}) & ${MASK} AS UBIGINT)`);
  return finished(`xor(${stirred(`xor(${stirred(word(0))}, ${word(32)})`)}, ${constant(8)})`);
}

function hashOfHex(sql: string): string {
  const bytes = [7, 5, 3, 1].map((at) => `substring(hex_digits, CAST(word_at AS BIGINT) + ${at}, 2)`);
  const mixed = `xor(hash_so_far, ${scrambled(`CAST('0x' || ${bytes.join(" || ")} AS UBIGINT)`)})`;
  const step = `CASE WHEN word_at + 8 <= strlen(hex_digits) THEN ${stirred(mixed)} ELSE ${mixed} END`;
  const starts = "CAST(range(0, strlen(hex_digits), 8) AS UBIGINT[])";
  const folded = `list_reduce(${starts}, lambda hash_so_far, word_at: ${step}, ${constant(0)})`;
  return finished(bound("hex_digits", sql, `xor(${folded}, CAST(strlen(hex_digits) // 2 AS UBIGINT))`));
}

function scrambled(word: string): string {
  return times(rotated(times(word, 0xcc9e2d51), 15), 0x1b873593);
}

function stirred(hash: string): string {
  return `((${rotated(hash, 13)} * ${constant(5)} + ${constant(0xe6546b64)}) & ${constant(MASK)})`;
}

function finished(hash: string): string {
  const folded = (sql: string, bits: number): string => bound("word", sql, `xor(word, word >> ${constant(bits)})`);
  return folded(times(folded(times(folded(hash, 16), 0x85ebca6b), 13), 0xc2b2ae35), 16);
}

function times(word: string, factor: number): string {
  return `((${word} * ${constant(factor)}) & ${constant(MASK)})`;
}

/** The product holds the word twice, side by side. */
function rotated(word: string, bits: number): string {
  return `(((${word} * ${constant(2 ** 32 + 1)}) >> ${constant(32 - bits)}) & ${constant(MASK)})`;
}

function constant(value: number): string {
  return `CAST(${value} AS UBIGINT)`;
}

/** `body`, in which `name` stands for `sql`, which is then spelt out and computed once. */
function bound(name: string, sql: string, body: string): string {
  return `list_transform([${sql}], lambda ${name}: ${body})[1]`;
}
