// An exact quantile from a tally: the values at one or two ranks, and DuckDB's own arithmetic between them.
import { known } from "../../../core/known.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { type FromTally, tallyColumns } from "../plan/relation.ts";
import { mergedBy } from "../plan/running.ts";
import type { Binder } from "./binder.ts";
import type { Expression } from "./syntax.ts";

const DAY_MICROS = 86_400_000_000;

export interface Quantile {
  readonly name: string;
  /** A constant number, or a list of them. */
  readonly fractions: Expression | undefined;
  readonly isDescending: boolean;
  readonly type: string;
}

export async function quantileOf(
  binder: Binder,
  { name, fractions, isDescending, type }: Quantile,
  value: FromTally["value"],
): Promise<Pick<FromTally, "parts" | "sql" | "fractions"> | undefined> {
  // DuckDB's quantiles order the intervals in a list or a struct otherwise than its `order by` does.
  if (/.\bINTERVAL\b|\bINTERVAL\b./.test(value.type)) return undefined;
  const { upTo, total } = tallyColumns(value.id);
  const parts: FromTally["parts"][number][] = [];
  const least = (sql: string, partType: string): string => {
    const id = binder.newName("part");
    parts.push({ id, type: partType, uses: [value.id, upTo, total], ...mergedBy("min", sql, partType) });
    return id;
  };
  /** Ranks count from 0. */
  const valueAt = (rank: string, isFromTop: boolean): string => {
    const below = isFromTop ? `${total} - 1 - (${rank})` : rank;
    return least(`min(${value.id}) FILTER (WHERE ${upTo} > ${below})`, value.type);
  };
  if (!fractions) {
    // An odd count has no second value. Halfway between a value and itself, DuckDB would round it to a double.
    const middle = [`(${total} - 1) // 2`, `CASE WHEN ${total} % 2 = 0 THEN ${total} // 2 END`];
    return { parts, fractions: [0.5], sql: `list_median([${middle.map((rank) => valueAt(rank, false)).join(", ")}])` };
  }

  const given = known((await binder.typed([fractions]))[0]);
  const isList = given.type.endsWith("]");
  const texts = await binder.db.rows<[string]>(
    `SELECT CAST(unnest(${isList ? given.sql : `[${given.sql}]`}) AS VARCHAR)`,
  );
  const count = least(`min(${total}) FILTER (WHERE ${value.id} IS NOT NULL)`, "BIGINT");
  const fromBottom: number[] = [];
  const results = texts.map(([text]) => {
    const isFromTop = isDescending !== text.startsWith("-");
    fromBottom.push(isFromTop ? 1 - Math.abs(Number(text)) : Math.abs(Number(text)));
    const exact = `CAST(${quoteText(text.replace(/^-/, ""))} AS ${given.type.replace(/\[\d*\]$/, "")})`;
    if (name !== "quantile_cont") {
      const fraction = given.type.startsWith("DECIMAL") ? exact : `CAST(${exact} AS DOUBLE)`;
      return valueAt(`greatest(1, ${total} - floor(${total} - ${total} * ${fraction})) - 1`, isFromTop);
    }
    const rank = (of: string): string => `((${of} - 1) * CAST(${exact} AS DOUBLE))`;
    const [from, to] = ["floor", "ceil"].map((round) => valueAt(`${round}${rank(total)}`, isFromTop));
    return between(known(from), known(to), `(${rank(count)} - floor${rank(count)})`, isList ? type.slice(0, -2) : type);
  });
  if (results.includes(undefined)) return undefined;
  return {
    parts,
    fractions: fromBottom,
    sql: isList ? `CASE WHEN ${count} > 0 THEN [${results.join(", ")}] END` : known(results[0]),
  };
}

/** The value that is `share` of the way from one to another. */
function between(from: string, to: string, share: string, type: string): string | undefined {
  const [a, b] = [`CAST(${from} AS ${type})`, `CAST(${to} AS ${type})`];
  const unlessEqual = (sql: string): string => `CASE WHEN ${from} = ${to} THEN ${a} ELSE CAST(${sql} AS ${type}) END`;
  const mixed = (x: string, y: string): string => `${x} * (1 - ${share}) + ${y} * ${share}`;
  if (type === "DOUBLE" || type === "FLOAT") return unlessEqual(mixed(a, b));
  const micros = `CAST(round(${mixed(`epoch_us(${a})`, `epoch_us(${b})`)}) AS BIGINT)`;
  if (type === "TIMESTAMP") return unlessEqual(`make_timestamp(${micros})`);
  if (type === "TIMESTAMP WITH TIME ZONE") return unlessEqual(`make_timestamptz(${micros})`);
  // A sum of times would make midnight of 24:00.
  if (type === "TIME")
    return unlessEqual(`if(${micros} = ${DAY_MICROS}, TIME '24:00', TIME '00:00' + to_microseconds(${micros}))`);
  const [, width, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type)?.map(Number) ?? [];
  if (width === undefined || scale === undefined || scale > 18) return undefined;
  // A decimal is interpolated in units of its last digit, and what is left over is dropped.
  const units = (sql: string): string =>
    `CAST(CAST(CAST(${sql} AS DECIMAL(38,${scale})) * ${10n ** BigInt(scale)} AS HUGEINT) AS DOUBLE)`;
  const decimal = (sql: string): string => `CAST(trunc(${sql}) AS DECIMAL(38,0)) * ${(10 ** -scale).toFixed(scale)}`;
  if (width > 18) return unlessEqual(`${from} + ${decimal(`${units(`${to} - ${from}`)} * ${share}`)}`);
  const [x, y] = [units(from), units(to)];
  return unlessEqual(
    decimal(
      `CASE WHEN ${x} * ${y} <= 0 THEN ${share} * ${y} + (1 - ${share}) * ${x} ELSE ${x} + ${share} * (${y} - ${x}) END`,
    ),
  );
}
