// Text that DuckDB's cast is known to keep exactly, and that fits a guess of its type. See `quick-read.ts`.
// No pattern can match the same text in two ways, or a row that does not match could take for ever to fail.
import type { Split } from "../formats/splits.ts";
import { folderValue } from "./folder-columns.ts";
import { bitsOf, digitsOf, NULL } from "./sql-types.ts";
import type { Reading } from "./text-records.ts";

/** How DuckDB reads one split. */
export interface QuickFormat {
  /** Where the rows begin in the split's first lines. */
  readonly bodyStart: number;
  readonly lineBreak: string;
  /** With its line break. `withLong` lets in the numbers that a double may not hold. */
  rowPattern(withLong: boolean): string;
  /** The most that one of DuckDB's files may hold. */
  readonly maxBytes: number;
  /** A table function. */
  readerOf(paths: readonly string[]): string;
  /** The SQL for a column of the scan, if the file can have it. */
  columnAt(index: number): string | undefined;
}

export function doubt(): never {
  throw new Error("This split is left to JavaScript");
}

export function literal(text: string): string {
  return text.replace(/[^\w]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function inAnyCase(text: string): string {
  return [...text]
    .map((sign) => {
      const cases = new Set([sign, sign.toLowerCase(), sign.toUpperCase()]);
      return cases.size > 1 ? `[${literal([...cases].join(""))}]` : literal(sign);
    })
    .join("");
}

/** What a file's own copy of a column must be, if its folder decides that. A value that may need escapes is never matched. */
export function copyPattern({ file }: Split, { inFolders }: Reading, column: string): string | undefined {
  const value = inFolders.includes(column) ? folderValue(file, column) : undefined;
  if (value === undefined) return undefined;
  return value && !/[^ -~\x80-\uFFFF]|[",;|\\]/.test(value) ? literal(value) : "(?!)";
}

/** But for that of `-0`, which DuckDB reads as 0. */
const MINUS = String.raw`(?:-(?!0(?!\.)))?`;
const LEAP_YEAR = String.raw`(?:\d\d(?:0[48]|[2468][048]|[13579][26])|2000)`;
const MONTH_AND_DAY = String.raw`(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31`;
const DAY = String.raw`(?:\d{4}-(?:${MONTH_AND_DAY})|${LEAP_YEAR}-02-29)`;
const MINUTE = String.raw`[T ](?:[01]\d|2[0-3]):[0-5]\d`;
const SECOND = String.raw`:[0-5]\d(?:\.\d{1,6})?`;
const ZONE = String.raw`(?:Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)`;

/** Of any simple type but text. `digits` is the most that a decimal may have. */
export function patternOf(leaf: string, withLong = false, digits = 38): string {
  const whole = (most: number): string => (most > 0 ? String.raw`(?:0|[1-9]\d{0,${most - 1}})` : "0");
  switch (leaf) {
    case NULL:
      return "(?!)";
    case "BOOLEAN":
      return `(?:${inAnyCase("true")}|${inAnyCase("false")})`;
    case "DOUBLE":
      if (!withLong) return String.raw`${MINUS}(?![\d.]{16})${whole(15)}(?:\.\d+)?`;
      return String.raw`${MINUS}${whole(15)}(?:\.\d+)?(?:[eE][+-]?\d\d?)?`;
    case "DATE":
      return DAY;
    case "TIMESTAMP":
      return `${DAY}(?:${MINUTE}(?:${SECOND})?)?`;
    case "TIMESTAMP WITH TIME ZONE":
      return `${DAY}(?:${MINUTE}(?:${SECOND}${ZONE}?)?)?`;
  }
  const [before, after] = digitsOf(leaf) ?? doubt();
  const sign = leaf.startsWith("U") ? "" : MINUS;
  // An integer type holds only some of the numbers that have as many digits as its greatest.
  if (leaf === "BIGINT") return String.raw`${sign}(?:${whole(18)}|[1-8]\d{18})`;
  if (bitsOf(leaf)) return sign + whole(before - 1);
  return String.raw`${sign}(?![\d.]{${digits + 1}})${whole(before)}${after > 0 ? String.raw`(?:\.\d{1,${after}})?` : ""}`;
}

/** What a column that was null in the sample may hold: nothing that begins as another type's value does. */
export const PLAINLY_TEXT = String.raw`(?![-.\d]|${["true", "false", "inf", "nan"].map(inAnyCase).join("|")})`;
