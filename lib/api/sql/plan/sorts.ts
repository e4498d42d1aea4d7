import { known } from "../../../core/known.ts";
import { tuplesAsStructs } from "../../../data/sql/carriers.ts";
import { quoteText } from "../../../data/sql/sql-text.ts";
import { parseType, type SqlType, typeText } from "../../../data/sql/sql-types.ts";
import { BYTES_PER_VALUE } from "./estimates.ts";
import type { Exchanges } from "./exchanges.ts";
import {
  asWhole,
  BY_PLACE,
  type Fragment,
  isWhole,
  numbered,
  orderBy,
  PLACE,
  selectFrom,
  wrapped,
} from "./fragment.ts";
import { isPlain } from "./hash-keys.ts";
import { together } from "./joins.ts";
import type { Sort, SortKey, Typed } from "./relation.ts";

const SAMPLED_ROWS = 1000;

/** The column that says which range a row is in. */
export const RANGE = "range_index";

type Sorting = Pick<Sort, "keys" | "limit" | "offset" | "columns">;

export function placeSort(exchanges: Exchanges, sort: Sorting, placed: Fragment): Fragment {
  const { keys, limit, offset } = sort;
  const input = exchanges.settled(placed);
  if (isWhole(input)) return sorted(input, sort);
  if (limit === undefined && offset === 0) return sorted(ranged(exchanges, input, keys, { why: "for a sort" }), sort);
  if (limit === undefined) return sorted(exchanges.gathered(input, "for an offset"), sort);
  const firstOfEach = sorted(input, { keys, limit: limit + offset, offset: 0, columns: input.columns });
  return sorted(exchanges.gathered(firstOfEach, "to merge the first rows of each"), sort);
}

/** A filter of sorted rows leaves them sorted, even if they must move to meet another table. */
export function keepingOrder(
  exchanges: Exchanges,
  input: Fragment,
  columns: readonly string[],
  filter: (input: Fragment, columns: readonly string[]) => Fragment,
): Fragment {
  const kept = filter(numbered(input), [...columns, ...Object.keys(PLACE)]);
  const sort = { keys: BY_PLACE, offset: 0, columns };
  const hasStayed = input.inputs.every((each) => kept.inputs.includes(each));
  return hasStayed ? sorted(kept, sort) : placeSort(exchanges, sort, kept);
}

function sorted(input: Fragment, sort: Sorting): Fragment {
  const { keys, limit, offset, columns } = sort;
  const clauses = [
    selectFrom(input, columns),
    orderBy(keys),
    limit !== undefined && `LIMIT ${limit}`,
    offset > 0 && `OFFSET ${offset}`,
  ];
  const fragment = wrapped(input, clauses.filter(Boolean).join(" "), columns);
  const bytes = Math.min(fragment.bytes, (limit ?? Infinity) * (columns.length + 1) * BYTES_PER_VALUE);
  return { ...fragment, bytes, isOrdered: input.isOrdered || keys.length > 0, isRepeatable: false };
}

/** Each task gets a range of the keys, and the tasks are in the order of their ranges. */
export function ranged(
  exchanges: Exchanges,
  input: Fragment,
  keys: readonly SortKey[],
  { why, keepsRange }: { readonly why: string; readonly keepsRange?: boolean },
): Fragment {
  // The leading keys are enough to keep the ranges in order.
  const values = exchanges.typed(keys.map(({ id }) => id)).map(sortedAs);
  const leading = values.includes(undefined) ? keys.slice(0, values.indexOf(undefined)) : keys;
  if (leading.length === 0 || exchanges.buckets === 1) return exchanges.gathered(input, why);
  const rows = exchanges.settled(exchanges.cut(input, { description: "kept, to be sampled for a sort" }));
  if (isWhole(rows)) return rows;

  const key = sortKeyOf(leading.map(({ direction }, index) => [known(values[index]), direction]));
  exchanges.types.sampled = "BLOB";
  const sampling = `${selectFrom(rows, [`${key} AS sampled`])} USING SAMPLE reservoir(${SAMPLED_ROWS} ROWS) REPEATABLE (1)`;
  const sample = exchanges.gathered({ ...wrapped(rows, sampling, ["sampled"]), isVolatile: true }, "as a sample");
  const tiles = selectFrom(sample, ["sampled", `ntile(${exchanges.buckets}) OVER (ORDER BY sampled) - 1 AS tile`]);
  const least = `SELECT min(sampled) AS bound FROM (${tiles}) WHERE tile > 0 GROUP BY tile`;
  const keyed = `SELECT *, ${key} AS sort_key, 0 AS ${RANGE} FROM ${rows.from}, (SELECT list(bound ORDER BY bound) AS bounds FROM (${least}))`;
  const from = `(${searched(keyed, exchanges.buckets)})`;
  const columns = keepsRange ? [...rows.columns, RANGE] : rows.columns;
  const description = `ranged on ${leading.map(({ id }) => id).join(", ")}`;
  return exchanges.cut(together([rows, asWhole(sample)], from, columns), { description, bucket: RANGE });
}

/** Bytes that sort as the rows do. The values come from `sortedAs`. Without a text at its end, a short key is a number. */
export function sortKeyOf(keys: readonly (readonly [value: string, direction: SortKey["direction"]])[]): string {
  const parts = keys.map(([value, direction]) => `${value}, ${quoteText(direction)}`);
  return `create_sort_key(${parts.join(", ")}, '', 'ASC NULLS LAST')`;
}

/** What `create_sort_key` must be given for its keys to be in the order of the values, if anything will do. */
export function sortedAs({ sql, type }: Typed): string | undefined {
  return isPlain(type) ? withIntervalsNormalized(sql, parseType(tuplesAsStructs(type))) : undefined;
}

/** The sort key for 25 hours comes before that for a day. */
function withIntervalsNormalized(sql: string, type: SqlType): string {
  if (!typeText(type).includes("INTERVAL")) return sql;
  if (typeof type === "string") return type === "INTERVAL" ? `normalized_interval(${sql})` : sql;
  if ("list" in type) return `list_transform(${sql}, lambda item: ${withIntervalsNormalized("item", type.list)})`;
  if (!("fields" in type)) return sql;
  const fields = type.fields.map((field, index) =>
    withIntervalsNormalized(`struct_extract_at(${sql}, ${index + 1})`, field.type),
  );
  return `CASE WHEN ${sql} IS NOT NULL THEN row(${fields.join(", ")}) END`;
}

/** Counts the bounds that each row's key has reached, by a binary search. An `asof` join takes ten times as long. */
function searched(keyed: string, ranges: number): string {
  let sql = keyed;
  for (let step = 2 ** Math.floor(Math.log2(ranges - 1)); step >= 1; step /= 2) {
    const further = `${RANGE} + ${step}`;
    sql = `SELECT * REPLACE (if(sort_key >= bounds[${further}], ${further}, ${RANGE}) AS ${RANGE}) FROM (${sql})`;
  }
  return sql;
}
