// Exact casts, for values that come from a file or go to one. DuckDB's own cast rounds numbers, and drops offsets and
// fields. These keep the value, or report the one that does not fit.
import { quoteName, quoteText } from "./sql-text.ts";
import {
  digitsOf,
  fieldsOf,
  findField,
  isFloat,
  isInstant,
  mapLeaves,
  NULL,
  type SqlType,
  typeText,
} from "./sql-types.ts";

/** Both are SQL. */
export interface Cast {
  /** Meaningless where `misfit` is not null. */
  readonly value: string;
  /** The text of the first part of the value that the type does not hold, or null. Absent, it holds any. */
  readonly misfit?: string | undefined;
}

/** The digits of a second that each type holds, if not six. */
const PLACES: Readonly<Record<string, number>> = { _S: 0, _MS: 3, _NS: 9 };

const DAY = String.raw`-?\d{4,}\D\d\d?\D\d\d?( \(BC\))?`;
const OFFSET = " ?(Z|UTC|[+-][0-9:]+)?";

/** The value, or an error that goes `before` VALUE `after`. Those are SQL. */
export function orRefuse({ value, misfit }: Cast, before: string, after: string): string {
  if (!misfit) return value;
  return `CASE WHEN ${misfit} IS NULL THEN ${value} ELSE error(${before} || left(${misfit}, 80) || ${after}) END`;
}

/** The type that holds the same values as they are written in a text file. */
function asText(type: SqlType): SqlType {
  const text = mapLeaves(type, (leaf) => (leaf === "JSON" ? leaf : "VARCHAR"));
  return typeof text === "object" && "list" in text ? { list: text.list } : text;
}

/** With `mayDrop`, a struct's fields that `to` lacks are left out. Otherwise they must be null. */
export function exactCast(sql: string, from: SqlType, to: SqlType, mayDrop = false, depth = 0): Cast {
  const none = `CAST(NULL AS ${typeText(to)})`;
  if (from === NULL) return { value: none };
  if (isSame(from, to)) return { value: sql };
  const within = (part: string, a: SqlType, b: SqlType): Cast => exactCast(part, a, b, mayDrop, depth + 1);
  const unless = (fits: string): string => `CASE WHEN (${fits}) IS NOT TRUE THEN CAST(${sql} AS VARCHAR) END`;

  if (typeof to === "string") {
    if (typeof from === "object") {
      const isText = to === "JSON" || to === "VARCHAR";
      return isText ? { value: `CAST(to_json(${sql}) AS ${to})` } : { value: none, misfit: unless("false") };
    }
    if (from === "JSON" && to !== "VARCHAR") return within(`(${sql} ->> '$')`, "VARCHAR", to);
    const [value, fits] = from === "VARCHAR" ? fromText(sql, to) : fromValue(sql, from, to);
    return { value, misfit: fits && unless(fits) };
  }
  if (from === "VARCHAR" || from === "JSON") {
    const parsed = `TRY_CAST(${sql} AS ${typeText(asText(to))})`;
    const { value, misfit } = within(parsed, asText(to), to);
    return { value, misfit: firstOf([unless(`${parsed} IS NOT NULL`), misfit]) };
  }

  const item = `item_${depth}`;
  const each = (list: string, body: string): string => `list_transform(${list}, lambda ${item}: ${body})`;
  const anyOf = (list: string, misfit?: string): string | undefined =>
    misfit && `list_any_value(${each(list, misfit)})`;
  if (typeof from === "object" && "list" in from && "list" in to) {
    const { value, misfit } = within(item, from.list, to.list);
    const wrongLength = to.length && unless(`len(${sql}) = ${to.length}`);
    return {
      value: `TRY_CAST(${value === item ? sql : each(sql, value)} AS ${typeText(to)})`,
      misfit: firstOf([wrongLength, anyOf(sql, misfit)]),
    };
  }
  if (typeof from === "object" && "map" in from && "map" in to) {
    const [key, value] = [
      within(`${item}.key`, from.map[0], to.map[0]),
      within(`${item}.value`, from.map[1], to.map[1]),
    ];
    const entries = `map_entries(${sql})`;
    return {
      value: `map_from_entries(${each(entries, `{key: ${key.value}, value: ${value.value}}`)})`,
      misfit: anyOf(entries, firstOf([key.misfit, value.misfit])),
    };
  }
  const own = fieldsOf(from);
  if (own.length === 0 || !("fields" in to)) return { value: none, misfit: unless("false") };
  const part = (name: string): string => `struct_extract(${sql}, ${quoteText(name)})`;
  const fields = to.fields.map((field) => {
    const found = findField(own, field);
    return { name: field.name, found, ...within(found ? part(found.name) : "NULL", found?.type ?? NULL, field.type) };
  });
  const lost = mayDrop ? [] : own.filter((field) => !fields.some(({ found }) => found === field));
  const struct = `{${fields.map(({ name, value }) => `${quoteName(name)}: ${value}`).join(", ")}}`;
  return {
    value: `CASE WHEN ${sql} IS NOT NULL THEN ${struct} END`,
    misfit: firstOf([
      ...fields.map(({ misfit }) => misfit),
      ...lost.map(({ name }) => unless(`${part(name)} IS NULL`)),
    ]),
  };
}

function isSame(from: SqlType, to: SqlType): boolean {
  if (typeof from === "string" || typeof to === "string" || typeText(from) !== typeText(to)) return from === to;
  if ("list" in from && "list" in to) return isSame(from.list, to.list);
  if ("map" in from && "map" in to) return isSame(from.map[1], to.map[1]);
  const own = fieldsOf(from);
  return fieldsOf(to).every(
    (field, at) => findField(own, field) === own[at] && isSame(own[at]?.type ?? NULL, field.type),
  );
}

function firstOf(misfits: readonly (string | undefined)[]): string | undefined {
  const all = misfits.filter(Boolean);
  return all.length > 1 ? `coalesce(${all.join(", ")})` : all[0];
}

type Leaf = [value: string, fits?: string];

/** A value fits if casting it back gives the original. */
function fromValue(sql: string, from: string, to: string): Leaf {
  if (to === "VARCHAR" && from === "BLOB") return [`TRY(decode(${sql}))`, `TRY(decode(${sql})) IS NOT NULL`];
  if (to === "VARCHAR") return [`CAST(${sql} AS VARCHAR)`];
  if (to === "JSON") return [`to_json(${sql})`];
  // A double stands for the digits that it prints as.
  const printed = (value: string): string => `CAST(${value} AS VARCHAR)`;
  if (isFloat(from) && to.startsWith("DECIMAL")) return fromText(printed(sql), to);
  const value = `TRY_CAST(${from.startsWith("DECIMAL") && isFloat(to) ? printed(sql) : sql} AS ${to})`;
  const backs = isFloat(to) ? [value, printed(value)] : [value];
  return [value, backs.map((back) => `TRY_CAST(${back} AS ${from}) = ${sql}`).join(" OR ")];
}

function fromText(sql: string, to: string): Leaf {
  const cast = (type: string, value = sql): string => `TRY_CAST(${value} AS ${type})`;
  const has = (pattern: string): string => `regexp_matches(${sql}, ${quoteText(pattern)})`;
  const hasDigitsPast = (places: number): string => has(String.raw`\.\d{${places}}\d*[1-9]`);
  const ifCast = (value: string, ...tests: string[]): Leaf => [value, [`${value} IS NOT NULL`, ...tests].join(" AND ")];
  const [, scale] = digitsOf(to) ?? [];
  if (scale !== undefined) {
    // With an exponent, the digits are compared as doubles, and so must be no more than a double has.
    const isShort = `NOT ${has(String.raw`[\d.]{18}\d*[1-9]\d*[eE]`)}`;
    const isSame = `${isShort} AND ${cast("DOUBLE")} = ${cast("DOUBLE", cast("VARCHAR", cast(to)))}`;
    return ifCast(cast(to), `CASE WHEN ${has("[eE]")} THEN ${isSame} ELSE NOT ${hasDigitsPast(scale)} END`);
  }
  // A float column accepts rounding, since asking for a double means asking for the nearest one.
  if (isFloat(to)) return ifCast(cast(to), `(isfinite(${cast(to)}) OR NOT ${has(String.raw`\d`)})`);
  const keepsDigits = `NOT ${hasDigitsPast(PLACES[/_[MN]?S$/.exec(to)?.[0] ?? ""] ?? 6)}`;
  // DuckDB ignores text after a time or a date, such as PM, so check that there is none.
  const isOnly = (pattern: string): string => has(String.raw`(?i)^\s*(${pattern})\s*$`);
  if (to === "TIME" || to === "TIME_NS") return ifCast(cast(to), keepsDigits, isOnly("[0-9:.]+ ?(Z|UTC|[+-][0:]+)?"));
  if (to === "TIME WITH TIME ZONE") return ifCast(cast(to), keepsDigits, isOnly(`[0-9:.]+${OFFSET}`));
  if (!isInstant(to)) return to === "BLOB" ? [`coalesce(${cast(to)}, encode(${sql}))`] : ifCast(cast(to));
  // Require a four-digit year first, because DuckDB reads 01/02/03 as a day in the year 1.
  const startsWithYear = has(String.raw`(?i)^\s*-?(\d{4}|infinity)`);
  if (to === "DATE") return ifCast(cast(to), isOnly(String.raw`-?infinity|${DAY}((T|\s+)[0:.]+${OFFSET})?`));
  // Refuse short zone names: BST is British or Bangladesh time, and PST in July is an hour off.
  const hasNoShortZone = `(NOT ${has(String.raw`\d\s*[A-Za-z]{2,5}\s*$`)} OR ${has(String.raw`(?i)(UTC|GMT)\s*$`)})`;
  const inUtc = to.endsWith("_NS") ? cast("TIMESTAMPTZ_NS") : cast("TIMESTAMP", cast("TIMESTAMPTZ"));
  return ifCast(/TZ|ZONE/.test(to) ? cast(to) : cast(to, inUtc), startsWithYear, keepsDigits, hasNoShortZone);
}
