// A subquery stays a subquery, and DuckDB evaluates it. Only the tables that it reads are moved.
import { known } from "../../../core/known.ts";
import { KEPT_BY_SUBQUERY } from "./estimates.ts";
import {
  asTable,
  asWhole,
  combined,
  evaluating,
  type Fragment,
  isWhole,
  itemsOf,
  narrowed,
  selectFrom,
  wrapped,
} from "./fragment.ts";
import { membership } from "./hash-keys.ts";
import { meet, together } from "./joins.ts";
import type { Planner } from "./planner.ts";
import {
  type Apply,
  childrenOf,
  type Equality,
  equalitiesBetween,
  expressionsOf,
  outerColumns,
  type Relation,
  readsOnly,
} from "./relation.ts";
import { withSieves } from "./sieves.ts";

/** A table of the subquery, of which each outer row needs only the rows that are equal to it in some keys. */
interface Tie {
  readonly table: Relation;
  readonly equalities: readonly Equality[];
}

export function placeApply(planner: Planner, apply: Apply, input: Fragment): Fragment {
  const { exchanges, placed } = planner;
  const why = "for a subquery";
  let outer = input;
  let met: Fragment | undefined;
  const tables = tablesOf(apply.subquery).filter((table) => !placed.has(table));
  const tie = tieOf(apply, planner);
  if (tie && tables.includes(tie.table)) {
    const meeting = { equalities: tie.equalities, mayCopy: [false, true], why } as const;
    [outer, met] = meet(exchanges, [outer, planner.place(tie.table)], meeting);
    if (apply.use.as === "filter" && tie.table === apply.subquery)
      outer = withSieves(outer, apply.input, met, tie.equalities);
    // The SQL around it takes it for the whole table, which to each outer row it is.
    placed.set(tie.table, asWhole(met));
  }
  for (const table of tables.filter((each) => !placed.has(each))) {
    const fragment = planner.place(table);
    placed.set(table, isWhole(outer) ? exchanges.gathered(fragment, why) : exchanges.copied(fragment, why));
  }

  const subquery = planner.place(apply.subquery);
  const { spreads, hashedOn } = together([outer, met ?? subquery], "", []);
  const { from, where, isOrdered, bytes, kept } = outer;
  const both = {
    ...combined([outer, subquery], from, outer.columns),
    where,
    isOrdered,
    bytes,
    kept,
    spreads,
    hashedOn,
  };
  return withSubquery(evaluating(both, expressionsOf(apply)), apply, selectFrom(subquery, apply.selected));
}

function withSubquery(outer: Fragment, { use, columns }: Apply, subquery: string): Fragment {
  switch (use.as) {
    case "filter":
      return narrowed(
        { ...outer, columns, where: [...outer.where, `(${use.before.sql} (${subquery}))`] },
        KEPT_BY_SUBQUERY,
      );
    case "column": {
      const definition = { ...use.before, id: use.id, sql: `(${use.before.sql} (${subquery}))` };
      return wrapped(outer, selectFrom(outer, itemsOf(columns, [definition])), columns);
    }
    case "lateral": {
      const join = `${use.keepsUnmatched ? "LEFT" : "INNER"} JOIN LATERAL`;
      return { ...outer, columns, where: [], from: `(${asTable(outer)} ${join} (${subquery}) ON ${use.on.sql})` };
    }
  }
}

/** The largest parts of a subquery that can run without an outer row. */
function tablesOf(relation: Relation): Relation[] {
  return outerColumns(relation).length === 0 ? [relation] : childrenOf(relation).flatMap(tablesOf);
}

function tieOf(apply: Apply, planner: Planner): Tie | undefined {
  const { input, subquery, selected, use } = apply;
  if (outerColumns(subquery).length > 0) return tieIn(subquery, input.columns);
  // Only a plain `in` that filters: `not in` must see every null, and whether there is any row at all.
  if (use.as !== "filter" || !use.members || !readsOnly(use.before, input.columns)) return undefined;
  const rights = planner.exchanges.typed(selected);
  const equalities = use.members.flatMap((left, index) => membership(left, known(rights[index])) ?? []);
  return { table: subquery, equalities };
}

/** A filter that sits right on a table drops its other rows before anything can count or rank them. */
function tieIn(relation: Relation, outer: readonly string[]): Tie | undefined {
  if (outerColumns(relation).length === 0) return undefined;
  if (relation.kind === "filter" && outerColumns(relation.input).length === 0) {
    const equalities = equalitiesBetween(relation.conditions, outer, relation.input.columns);
    return equalities.length > 0 ? { table: relation.input, equalities } : undefined;
  }
  return childrenOf(relation)
    .map((child) => tieIn(child, outer))
    .find(Boolean);
}
