// The counts that quantiles go by: how many of a group's values are no greater than each, and how many it has in all.
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, projected } from "./fragment.ts";
import { type NamedExpr, tallyColumns } from "./relation.ts";
import { countOf, placeRunning, runningCount } from "./running.ts";

/** `values` are the ids of tallied values. One order serves them all, since each row has a value of only one. */
export function withRanks(
  exchanges: Exchanges,
  tally: Fragment,
  keys: readonly string[],
  values: readonly string[],
): Fragment {
  if (values.length === 0) return tally;
  const counts = values.map((id) => {
    const { times, upTo, total } = tallyColumns(id);
    return { upTo, total, count: `sum(${times}) FILTER (WHERE ${id} IS NOT NULL)` };
  });
  const added = counts.flatMap(({ upTo, total }) => [upTo, total]).map((id) => exchanges.column(id, "BIGINT"));
  const columns = [...tally.columns, ...added];
  const soFar = `ORDER BY ${[...keys, ...values].join(", ")} ROWS UNBOUNDED PRECEDING`;
  if (keys.length === 0) {
    const order = values.map((id) => ({ id, direction: "ASC NULLS LAST" }) as const);
    const definitions = counts.flatMap(({ count, upTo, total }) => [
      runningCount(upTo, count, soFar),
      countOf(total, count),
    ]);
    return placeRunning(exchanges, { definitions, order, columns }, tally);
  }

  // DuckDB's running total within a partition can take quadratic time. So this one runs through all of a task's groups,
  // and each then takes off what came before it.
  const groups = exchanges.grouped(tally, exchanges.typed(keys), "for a quantile");
  const through = counts.map(({ count, upTo }) => bigint(`through_${upTo}`, `${count} OVER (${soFar})`));
  const counted = projected(groups, [...tally.columns, ...through.map(({ id }) => id)], through);
  const group = `OVER (PARTITION BY ${keys.join(", ")})`;
  const own = counts.flatMap(({ count, upTo, total }) => [
    bigint(upTo, `through_${upTo} - max(through_${upTo}) ${group} + ${count} ${group}`),
    bigint(total, `${count} ${group}`),
  ]);
  return { ...projected(counted, columns, own), holdsGroups: "for the aggregate quantile" };
}

function bigint(id: string, sql: string): NamedExpr {
  return { id, sql: `CAST(${sql} AS BIGINT)`, uses: [] };
}
