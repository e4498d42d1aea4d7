// A join's copied side may have few keys, as a calendar has once it is filtered. A task can then leave unread the folders
// and row groups of the other side that hold none of them.
import { type Fragment, isWhole, selectFrom } from "./fragment.ts";
import type { Equality, Relation, Scan } from "./relation.ts";
import type { Sieve } from "./stage.ts";

const INTEGER = /^((TINY|SMALL|BIG)INT|INTEGER)$/;

/** The types that files' statistics order as DuckDB does, and whose text is the same in any time zone. */
const ORDERED = /^(VARCHAR|DECIMAL\(\d+,\d+\)|DATE|TIMESTAMP)$/;

/** `large` has the rows of `relation`, and loses those that match none of `small`. Each equality's left reads it. */
export function withSieves(
  large: Fragment,
  relation: Relation,
  small: Fragment,
  equalities: readonly Equality[],
): Fragment {
  if (!isWhole(small) || small.isVolatile) return large;
  const sieves = equalities.flatMap(({ left, right, matchesNulls }): Sieve[] => {
    const scan = scanOf(relation, left.sql)?.name;
    const isRead = large.spreads.some(({ inputs }) => inputs.some(({ name }) => name === scan));
    const isAlike =
      [left, right].every(({ type }) => INTEGER.test(type)) || (left.type === right.type && ORDERED.test(left.type));
    if (!scan || !isRead || !isAlike || matchesNulls) return [];
    return [{ scan, id: left.sql, keys: selectFrom(small, [`${right.sql} AS key`]) }];
  });
  return { ...large, sieves: [...large.sieves, ...small.sieves, ...sieves] };
}

/** The scan that a column comes from, if a row that it does not give changes no other row on the way. */
function scanOf(relation: Relation, id: string): Scan | undefined {
  if (!relation.columns.includes(id)) return undefined;
  switch (relation.kind) {
    case "scan":
      return relation;
    case "filter":
    case "project":
    case "apply":
      return scanOf(relation.input, id);
    case "join":
      if (relation.type === "FULL") return undefined;
      return scanOf(relation.left, id) ?? (relation.type === "INNER" ? scanOf(relation.right, id) : undefined);
    default:
      return undefined;
  }
}
