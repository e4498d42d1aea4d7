/**
 * A quantile is spread by its group's keys or, with no keys, by its values. A `rollup` has groups of both kinds, and no
 * key is in all its sets. So the sets that share a key become an aggregate of their own, and the total another.
 */
import { known } from "../../../core/known.ts";
import { commonKeys, type Grouping } from "./aggregates.ts";
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, projected } from "./fragment.ts";
import type { AggregateCall } from "./relation.ts";
import { placeSetOperation } from "./set-operations.ts";

type GroupingSets = NonNullable<Grouping["sets"]>;

/** A volatile call must see each row only once. */
export function wantsSetsApart(exchanges: Exchanges, aggregate: Grouping): boolean {
  const { keys, calls } = aggregate;
  return (
    keys.length > 0 &&
    commonKeys(exchanges, aggregate).length === 0 &&
    calls.some(({ fromTally }) => fromTally?.fractions) &&
    !calls.some(({ volatile }) => volatile)
  );
}

export function withSetsApart(
  exchanges: Exchanges,
  aggregate: Grouping,
  place: (part: Grouping) => Fragment,
): Fragment {
  const { columns } = aggregate;
  const branches = byFirstKey(aggregate).map((sets) => {
    const keys = aggregate.keys.filter((key) => sets.some((set) => set.includes(key)));
    const lacking = aggregate.keys.filter((key) => !keys.includes(key));
    const part = place({
      keys,
      sets: sets.length > 1 ? sets : undefined,
      calls: aggregate.calls.map((call) => (call.isGrouping ? groupingWithout(lacking, call) : call)),
      columns: columns.filter((id) => !lacking.includes(id)),
    });
    const nulls = lacking.map((id) => ({ id, sql: `CAST(NULL AS ${exchanges.types[id]})`, uses: [] }));
    return projected(part, columns, nulls);
  });
  const sources = Object.fromEntries(columns.map((id) => [id, branches.map(() => id)]));
  return placeSetOperation(exchanges, { operator: "UNION ALL", sources, columns }, branches);
}

function byFirstKey({ keys, sets }: Grouping): GroupingSets[] {
  const firstKeyOf = (set: readonly string[]): string | undefined => keys.find((key) => set.includes(key));
  const firstKeys = new Set(known(sets).map(firstKeyOf));
  return [...firstKeys].map((key) => known(sets).filter((set) => firstKeyOf(set) === key));
}

/** `grouping()` has a bit for each of its keys, which is set if a group lacks that key. */
function groupingWithout(lacking: readonly string[], call: AggregateCall): AggregateCall {
  const [, ...keys] = known(call.sql.match(/\w+/g) ?? undefined);
  const bits = keys.reduce(
    (sql, key) => `(${sql} * 2 + ${lacking.includes(key) ? 1 : `grouping(${key})`})`,
    "0::BIGINT",
  );
  return { ...call, sql: bits, uses: call.uses.filter((key) => !lacking.includes(key)) };
}
