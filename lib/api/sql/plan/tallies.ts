/**
 * Some aggregates need all of a group's values in one place: those with `distinct`, quantiles, `mode`, `histogram`. One
 * large group would then overload one task. So a first aggregate counts each value, with the value as an extra key.
 * This is the *tally*. A second aggregate computes the results from it. Both run in two steps.
 */
import { known } from "../../../core/known.ts";
import {
  bySet,
  commonKeys,
  type Grouping,
  isInPlace,
  MAX_SET_KEYS,
  placeAggregate,
  reliesOnOrder,
} from "./aggregates.ts";
import type { Exchanges } from "./exchanges.ts";
import { type Fragment, numbered, PLACE_NUMBER, projected } from "./fragment.ts";
import { hashKeys } from "./hash-keys.ts";
import { narrowValues, type Wanted } from "./narrow-values.ts";
import { type AggregateCall, type FromTally, type NamedExpr, tallyColumns } from "./relation.ts";
import { counting, mergedBy } from "./running.ts";
import { wantsSetsApart, withSetsApart } from "./sets-apart.ts";
import { withRanks } from "./tally-ranks.ts";

type Tally = FromTally & Wanted & ReturnType<typeof tallyColumns>;

/** Places any aggregate, with a tally where that spreads it better. */
export function placeTallied(exchanges: Exchanges, aggregate: Grouping, placed: Fragment): Fragment {
  const input = exchanges.settled(placed);
  if (!wantsTally(exchanges, aggregate, input)) return placeAggregate(exchanges, aggregate, input);
  if (wantsSetsApart(exchanges, aggregate)) {
    const rows = exchanges.rereadable(input);
    return withSetsApart(exchanges, aggregate, (part) => placeTallied(exchanges, part, rows));
  }
  const { calls } = aggregate;
  const tallies = talliesOf(calls);
  const parts = calls.flatMap(({ fromTally }) => fromTally?.parts ?? []);
  const read = new Set(parts.flatMap(({ uses }) => uses));
  const plain = calls.filter(({ fromTally, isGrouping }) => !fromTally && (!isGrouping || !aggregate.sets));
  for (const { id, type } of [...tallies.map(({ value }) => value), ...parts]) exchanges.column(id, type);

  return bySet(exchanges, aggregate, ({ sets, marks, columns }) => {
    const keys = [...aggregate.keys, ...marks.map(({ id }) => id)];
    const first = { keys: aggregate.keys, sets, calls: [...marks, ...plain], columns: [...keys, ...idsOf(plain)] };
    const ordered = tallies.filter(({ upTo }) => read.has(upTo)).map(({ value }) => value.id);
    const tally = withRanks(exchanges, tallied(exchanges, first, tallies, read, input), keys, ordered);
    // Only a group's own row, which is for no value, has the plain aggregates.
    const picks = plain.map(({ id }): AggregateCall => {
      const picked = exchanges.column(`picked_${id}`, known(exchanges.types[id]));
      return { id: picked, uses: [id], ...mergedBy("any_value", `any_value(${id})`, known(exchanges.types[id])) };
    });
    const second = [...parts, ...picks];
    const groups = placeAggregate(exchanges, { keys, calls: second, columns: [...keys, ...idsOf(second)] }, tally);
    const results = [
      ...plain.map(({ id }) => ({ id, sql: `picked_${id}`, uses: [] })),
      ...calls.flatMap(({ id, fromTally }) => (fromTally ? { id, sql: fromTally.sql, uses: [] } : [])),
    ];
    return projected(groups, columns, results);
  });
}

/** Quantiles are left to their groups' tasks, where there are keys to share those out by. A tally would go there too. */
function wantsTally(exchanges: Exchanges, aggregate: Grouping, input: Fragment): boolean {
  const { calls, keys } = aggregate;
  const hasKeys = hashKeys(commonKeys(exchanges, aggregate)).length > 0;
  return (
    calls.some(({ fromTally }) => fromTally && (!hasKeys || !fromTally.fractions)) &&
    calls.every(({ twoSteps, fromTally, isGrouping }) => twoSteps || fromTally || isGrouping) &&
    keys.length + talliesOf(calls).length <= MAX_SET_KEYS &&
    !isInPlace(exchanges, aggregate, input) &&
    !reliesOnOrder(input, calls)
  );
}

function talliesOf(calls: readonly AggregateCall[]): Tally[] {
  const all = calls.flatMap(({ fromTally }) => fromTally ?? []);
  return [...new Map(all.map((each) => [each.value.id, each]))].map(([id, tally]) => {
    const fractions = all.flatMap((each) => (each.value.id === id ? (each.fractions ?? []) : []));
    return { ...tally, ...tallyColumns(id), fractions };
  });
}

/** Each group gets a row for each value of each tally, in which the other tallies' columns are null. */
function tallied(
  exchanges: Exchanges,
  first: Grouping,
  tallies: readonly Tally[],
  read: ReadonlySet<string>,
  input: Fragment,
): Fragment {
  const values = tallies.map(({ value }) => value);
  const source = tallies.some(({ seenAt, order }) => read.has(seenAt) && !order) ? numbered(input) : input;
  // `<` does not order lists and structs that hold nulls.
  const narrow = tallies.filter(
    ({ fractions, value }) => fractions.length > 0 && !/^(STRUCT|TUPLE)|]$/.test(value.type),
  );
  const valued = projected(source, [...source.columns, ...idsOf(values)], values);
  const rows =
    narrow.length > 0 && first.keys.length === 0
      ? narrowValues(exchanges, exchanges.rereadable(valued), narrow)
      : valued;
  const extras = [...(first.calls.length > 0 ? [[]] : []), ...values.map(({ id }) => [id])];
  const sets = (first.sets ?? [first.keys]).flatMap((set) => extras.map((extra) => [...set, ...extra]));

  const calls = [...first.calls];
  const definitions: NamedExpr[] = [];
  const add = (id: string, call: Omit<AggregateCall, "id" | "uses">, type = "BIGINT"): void => {
    calls.push({ ...call, id: exchanges.column(id, type), uses: [] });
  };
  for (const { value, filter, order, times, upTo, seenAt } of tallies) {
    const passing = filter ? ` FILTER (WHERE ${filter.sql})` : "";
    add(`lacks_${value.id}`, { sql: `grouping(${value.id})`, isGrouping: true });
    const [place, type] = order ? [order.sql, "BLOB"] : [PLACE_NUMBER, "BIGINT"];
    if (read.has(seenAt)) add(seenAt, mergedBy("min", `min(${place})${passing}`, type), type);
    if (!read.has(times) && !read.has(upTo)) continue;
    add(`rows_${value.id}`, counting(`count(*)${passing}`));
    const sql = `CASE WHEN lacks_${value.id} = 0 THEN nullif(rows_${value.id}, 0) END`;
    definitions.push({ id: exchanges.column(times, "BIGINT"), sql, uses: [] });
  }
  const keys = [...first.keys, ...idsOf(values)];
  const tally = { keys, sets: sets.length > 1 ? sets : undefined, calls, columns: [...keys, ...idsOf(calls)] };
  const counted = placeAggregate(exchanges, tally, rows);

  const isOwnRow = values.map(({ id }) => `lacks_${id} = 1`).join(" AND ");
  const plain = first.calls.filter(({ isGrouping }) => !isGrouping);
  const own = plain.map(({ id }) => ({ id, sql: `CASE WHEN ${isOwnRow} THEN ${id} END`, uses: [] }));
  const seen = tallies.flatMap(({ seenAt }) => (read.has(seenAt) ? seenAt : []));
  const columns = [...first.columns, ...idsOf(values), ...idsOf(definitions), ...seen];
  return projected(counted, columns, [...definitions, ...own]);
}

function idsOf(all: readonly { readonly id: string }[]): string[] {
  return all.map(({ id }) => id);
}
