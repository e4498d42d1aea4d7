// A subquery stays a subquery, and DuckDB evaluates it. Only the tables that it reads are moved.
import { known } from "../../../core/known.ts";
import { parseType } from "../../../data/sql/sql-types.ts";
import { KEPT_BY_SUBQUERY } from "./estimates.ts";
import type { Exchanges } from "./exchanges.ts";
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
  /** Each outer row must also learn whether the table has a null, and whether it has any row at all. */
  readonly seesNulls?: boolean;
}

export function placeApply(planner: Planner, apply: Apply, input: Fragment): Fragment {
  const { exchanges, placed } = planner;
  const why = "for a subquery";
  let outer = input;
  let met: Fragment | undefined;
  const tables = tablesOf(apply.subquery).filter((table) => !placed.has(table));
  const tie = tieOf(apply, planner);
  if (tie && tables.includes(tie.table)) {
    const own = planner.place(tie.table);
    const isInOneTask = isWhole(outer) && isWhole(exchanges.settled(own));
    // Its examples must be of the same rows as its shares.
    const table = tie.seesNulls && !isInOneTask ? exchanges.rereadable(own) : own;
    [outer, met] = meet(exchanges, [outer, table], { equalities: tie.equalities, mayCopy: [false, true], why });
    if (apply.use.as === "filter" && tie.table === apply.subquery && !tie.seesNulls)
      outer = withSieves(outer, apply.input, met, tie.equalities);
    // The SQL around it takes it for the whole table, which to each outer row it is.
    const seen = tie.seesNulls && !isWhole(met) ? withExamples(exchanges, met, table, apply.selected) : met;
    placed.set(tie.table, asWhole(seen));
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

/** Adds to a share of a table one of its nulls and one of its other values, if it has them. */
function withExamples(exchanges: Exchanges, share: Fragment, table: Fragment, columns: readonly string[]): Fragment {
  const picked = wrapped(table, selectFrom(table, [`DISTINCT ON (${columns} IS NULL) ${columns}`]), columns);
  const examples = exchanges.copied({ ...picked, isRepeatable: false, bytes: 0 }, "as examples for a subquery");
  const both = [share, examples];
  return combined(both, `(${both.map((each) => selectFrom(each, columns)).join(" UNION ALL ")})`, columns);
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
  if (use.as === "lateral" || !use.members || !readsOnly(use.before, input.columns)) return undefined;
  const rights = planner.exchanges.typed(selected);
  const equalities = use.members.flatMap((left, index) => membership(left, known(rights[index])) ?? []);
  if (use.as === "filter" && !use.isNegated) return { table: subquery, equalities };
  // With several parts, whether a value's null matters depends on its other parts.
  const isSimple =
    rights.length === 1 && [...rights, ...use.members].every(({ type }) => typeof parseType(type) === "string");
  return isSimple ? { table: subquery, equalities, seesNulls: true } : undefined;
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
