// Text that DuckDB's cast is known to keep exactly, and that fits a guess of its type. See `quick-read.ts`.

import { bitsOf, digitsOf, NULL } from "../sql-types.ts";
import { doubt } from "./block.ts";

/** But for that of `-0`, which DuckDB reads as 0. */
const MINUS = String.raw`(?:-(?!0(?!\.)))?`;
const LEAP_YEAR = String.raw`(?:\d\d(?:0[48]|[2468][048]|[13579][26])|2000)`;
const MONTH_AND_DAY = String.raw`(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31`;
const DAY = String.raw`(?:\d{4}-(?:${MONTH_AND_DAY})|${LEAP_YEAR}-02-29)`;
const MINUTE = String.raw`[T ](?:[01]\d|2[0-3]):[0-5]\d`;
const SECOND = String.raw`:[0-5]\d(?:\.\d{1,6})?`;
const ZONE = String.raw`(?:Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)`;

/** Of any simple type but text. `digits` is the most that a decimal may have. */
export function patternOf(leaf: string, digits = 38): string {
  const whole = (most: number): string => (most > 0 ? String.raw`(?:0|[1-9]\d{0,${most - 1}})` : "0");
  switch (leaf) {
    case NULL:
      return "(?!)";
    case "BOOLEAN":
      return "(?:[tT][rR][uU][eE]|[fF][aA][lL][sS][eE])";
    case "DOUBLE":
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
  if (leaf === "BIGINT") return String.raw`${sign}(?:[1-8]\d{18}|${whole(18)})`;
  if (bitsOf(leaf)) return sign + whole(before - 1);
  return String.raw`${sign}(?![\d.]{${digits + 1}})${whole(before)}${after > 0 ? String.raw`(?:\.\d{1,${after}})?` : ""}`;
}
