// Which values can be hashed, and as what. A key that is left out only makes buckets coarser, so doubt leaves it out.
import type { Fragment, HashKey } from "./fragment.ts";
import type { Equality, Typed } from "./relation.ts";

const INTEGER_DIGITS: Readonly<Record<string, number>> = {
  TINYINT: 3,
  SMALLINT: 5,
  INTEGER: 10,
  BIGINT: 19,
  UTINYINT: 3,
  USMALLINT: 5,
  UINTEGER: 10,
  UBIGINT: 20,
  HUGEINT: 38,
};

/** The types whose values are equal only if their hashes are, and are ordered as their sort keys are. */
const PLAIN =
  /^(BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|VARCHAR|BLOB|UUID|DATE|TIME|TIMESTAMP(_S|_MS|_NS| WITH TIME ZONE)?)(\[\])*$/;
const INSTANT = /^(DATE|TIMESTAMP( WITH TIME ZONE)?)$/;
const ZONED = "TIMESTAMP WITH TIME ZONE";

export function isPlain(type: string): boolean {
  return PLAIN.test(type);
}

/** A type in which the values of two are equal whenever DuckDB finds them so. What overflows it is hashed as null. */
export function commonType(a: string, b: string): string | undefined {
  const isInteger = (type: string): boolean => type in INTEGER_DIGITS;
  if (isInteger(a) && isInteger(b)) return "BIGINT";
  if (a === b) return isPlain(a) ? a : undefined;
  const either = (test: (x: string, y: string) => boolean): boolean => test(a, b) || test(b, a);
  if (either((x, y) => x === "VARCHAR" && isInteger(y))) return "BIGINT";
  if (either((x, y) => x === "VARCHAR" && y === "DATE")) return "DATE";
  // A local time that a change of clocks skips equals an instant that has another.
  if (INSTANT.test(a) && INSTANT.test(b)) return a === ZONED || b === ZONED ? ZONED : "TIMESTAMP";
  if (either((x, y) => x === "DOUBLE" && (y === "FLOAT" || digitsOf(y) !== undefined))) return "DOUBLE";
  const [x, y] = [digitsOf(a), digitsOf(b)];
  if (!x || !y) return undefined;
  const scale = Math.max(x.scale, y.scale);
  return Math.max(x.whole, y.whole) + scale <= 38 ? `DECIMAL(38,${scale})` : undefined;
}

function digitsOf(type: string): { whole: number; scale: number } | undefined {
  const [, width = INTEGER_DIGITS[type], scale = 0] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type) ?? [];
  return width === undefined ? undefined : { whole: Number(width) - Number(scale), scale: Number(scale) };
}

export function hashKeys(keys: readonly Typed[]): HashKey[] {
  return keys.flatMap(({ sql, type }) => {
    const as = commonType(type, type);
    return as ? [{ spellings: [sql], as }] : [];
  });
}

export function bucketOf(keys: readonly HashKey[], buckets: number): string {
  return `hash(${keys.map(({ spellings, as }) => `TRY_CAST(${spellings[0]} AS ${as})`).join(", ")}) % ${buckets}`;
}

/** Whether rows that agree on all of `keys` are in one task already. */
export function isHashedWithin({ hashedOn }: Fragment, keys: readonly Typed[]): boolean {
  return hashedOn?.every(({ spellings }) => keys.some(({ sql }) => spellings.includes(sql))) ?? false;
}

/** One key of a join, as each side spells it. */
export type KeyPair = readonly [left: HashKey, right: HashKey];

export function keyPairs(equalities: readonly Equality[]): KeyPair[] {
  return equalities.flatMap(({ left, right }): KeyPair[] => {
    const as = commonType(left.type, right.type);
    return as
      ? [
          [
            { spellings: [left.sql], as },
            { spellings: [right.sql], as },
          ],
        ]
      : [];
  });
}

/** The pairs that one side is hashed on already, in its order, if it is hashed on nothing else. */
export function pairsInUse({ hashedOn }: Fragment, pairs: readonly KeyPair[], side: 0 | 1): KeyPair[] | undefined {
  const used = hashedOn?.map((key) => pairs.find((pair) => isSameKey(key, pair[side])));
  return used?.every((pair) => pair !== undefined) ? used : undefined;
}

export function isHashedOn({ hashedOn }: Fragment, keys: readonly HashKey[]): boolean {
  return hashedOn?.length === keys.length && keys.every((key, index) => isSameKey(key, hashedOn[index]));
}

function isSameKey(a: HashKey, b: HashKey | undefined): boolean {
  return a.as === b?.as && a.spellings.some((sql) => b.spellings.includes(sql));
}
