import { known } from "../../../core/known.ts";
import { keptBy } from "./estimates.ts";
import type { Exchanges } from "./exchanges.ts";
import { asTable, asWhole, combined, evaluating, type Fragment, isWhole, narrowed, selectFrom } from "./fragment.ts";
import { isHashedOn, type KeyPair, keyPairs, pairsInUse } from "./hash-keys.ts";
import { type Equality, equalitiesBetween, type Join } from "./relation.ts";
import { skewOf } from "./shares.ts";
import { withSieves } from "./sieves.ts";

type Side = 0 | 1;
export type Sides = readonly [left: Fragment, right: Fragment];

export interface Meeting {
  readonly equalities: readonly Equality[];
  /** A side whose unmatched rows matter may not be copied: each task would find them unmatched. */
  readonly mayCopy: readonly [left: boolean, right: boolean];
  readonly why: string;
}

export function placeJoin(exchanges: Exchanges, join: Join, left: Fragment, right: Fragment): Fragment {
  const { type, conditions, columns } = join;
  const equalities = equalitiesBetween(conditions, join.left.columns, join.right.columns);
  const mayCopy = [type === "INNER", type !== "FULL"] as const;
  const [first, second] = meet(exchanges, [left, right], { equalities, mayCopy, why: "for a join" });
  const turned = equalitiesBetween(conditions, join.right.columns, join.left.columns);
  const sides: Sides = [
    type === "INNER" || type === "SEMI" ? withSieves(first, join.left, second, equalities) : first,
    type === "FULL" ? second : withSieves(second, join.right, first, turned),
  ];
  const on = conditions.map(({ sql }) => sql).join(" AND ") || "true";
  const from = `(${asTable(sides[0])} ${type} JOIN ${asTable(sides[1])} ON ${on})`;
  const both = evaluating(together(sides, from, columns), conditions);
  // Most joins match many rows to one, and keep as many as that one's filters did.
  const [small, large] = left.bytes / left.kept < right.bytes / right.kept ? sides : [sides[1], sides[0]];
  const estimate = narrowed({ ...both, bytes: large.bytes, kept: large.kept }, type === "INNER" ? small.kept : 1);
  return {
    ...narrowed(estimate, type === "INNER" ? keptBy(conditions.filter(({ equality }) => !equality)) : 1),
    // Which row is nearest may be a tie.
    isRepeatable: both.isRepeatable && !type.startsWith("ASOF"),
    hashedOn: type === "FULL" ? undefined : type === "INNER" ? keysOfBoth(sides) : both.hashedOn,
  };
}

/** Two sides that have met, as one fragment that is distributed as the left is. */
export function together(sides: Sides, from: string, columns: readonly string[]): Fragment {
  const [left, right] = sides;
  const both = combined(sides, from, columns);
  if (isWhole(left) || isWhole(right)) {
    return { ...both, spreads: [...left.spreads, ...right.spreads], hashedOn: left.hashedOn };
  }
  const spreads = sides.map((side) => known(side.spreads[0]));
  const skewed = spreads.find((spread) => spread.skewed)?.skewed;
  const spread = { by: "bucket", inputs: spreads.flatMap(({ inputs }) => inputs), skewed } as const;
  return { ...both, spreads: [spread], hashedOn: skewed ? undefined : left.hashedOn };
}

function keysOfBoth([left, right]: Sides): Fragment["hashedOn"] {
  if (isWhole(left) || isWhole(right)) return left.hashedOn ?? right.hashedOn;
  if ([left, right].some(({ spreads }) => spreads[0]?.skewed)) return undefined;
  return left.hashedOn?.map(({ spellings, as }, index) => ({
    spellings: [...spellings, ...known(right.hashedOn?.[index]).spellings],
    as,
  }));
}

/** Brings rows that may match into the same task: by copying a small side, or else by hashing both. */
export function meet(exchanges: Exchanges, sides: Sides, meeting: Meeting): Sides {
  const { why } = meeting;
  if (sides.every((side) => isWhole(exchanges.settled(side))) && sides.some(isWhole)) {
    return [asWhole(sides[0]), asWhole(sides[1])];
  }
  const pairs = keyPairs(meeting.equalities);
  const inUse = pairsInUse(sides[0], pairs, 0) ?? pairsInUse(sides[1], pairs, 1);
  if (inUse && sides.every((side, index) => isHashedOn(side, keysOf(inUse, index)))) return sides;

  // Copying to a side that runs in one task would leave that task all the work. Copying the larger side is nearly as
  // bad.
  const isWorthCopying = (side: Fragment, other: Fragment): boolean =>
    !isWhole(other) && (side.reads <= exchanges.smallBytes || side.bytes <= other.bytes);
  const mayCopy = sides.map(
    (side, index) => meeting.mayCopy[index] && (pairs.length === 0 || isWorthCopying(side, known(sides[1 - index]))),
  );
  const bySize = (size: (side: Fragment) => number): Side[] => (size(sides[0]) < size(sides[1]) ? [0, 1] : [1, 0]);
  const cheap = bySize(({ reads }) => reads).find((side) => mayCopy[side] && exchanges.isCheapToCopy(sides[side]));
  if (cheap !== undefined) return replaced(sides, cheap, asWhole(sides[cheap]));

  const smaller = bySize(({ bytes }) => bytes).find((side) => mayCopy[side]);
  if (smaller !== undefined && sides[smaller].bytes <= exchanges.copyBytes) {
    const stored = exchanges.cut(sides[smaller], { description: `copied to every task ${why}`, after: sides });
    const isSmall = stored.bytes <= exchanges.copyBytes;
    return isSmall
      ? replaced(sides, smaller, asWhole(stored))
      : meet(exchanges, replaced(sides, smaller, stored), meeting);
  }
  if (pairs.length > 0) return hashBoth(exchanges, sides, inUse ?? pairs, meeting);
  if (smaller !== undefined) return replaced(sides, smaller, exchanges.copied(sides[smaller], `${why} without keys`));
  return [exchanges.gathered(sides[0], `${why} without keys`), exchanges.gathered(sides[1], `${why} without keys`)];
}

/** The smaller side goes first. If it turns out small, the larger may not have to move at all. */
function hashBoth(exchanges: Exchanges, sides: Sides, pairs: readonly KeyPair[], meeting: Meeting): Sides {
  const hashed = (side: Side, fragment: Fragment, after: readonly Fragment[]): Fragment =>
    isHashedOn(fragment, keysOf(pairs, side)) ? fragment : exchanges.hashed(fragment, keysOf(pairs, side), after);
  const [first, second]: [Side, Side] = sides[0].bytes < sides[1].bytes ? [0, 1] : [1, 0];
  const mayStay = exchanges.copyBytes >= 0;
  const small = hashed(first, sides[first], mayStay ? sides : []);
  const isSmall = small.isRepeatable && small.reads <= exchanges.copyBytes;
  if (isSmall && meeting.mayCopy[first]) return replaced(sides, first, asWhole(small));
  const sieves = isSmall && small.kept < 1 && meeting.mayCopy[second];
  const rest = sieves && !sides[second].hashedOn ? sieved(sides[second], small, meeting.equalities) : sides[second];
  const both = replaced(replaced(sides, first, small), second, hashed(second, rest, mayStay ? [small] : []));

  // Splitting one side's bucket copies the other's. What was in place before the join relies on whole buckets.
  for (const side of [second, first]) {
    const [spread] = both[side].spreads;
    const [input] = both[side].inputs;
    const maySplit = both[side] !== sides[side] && meeting.mayCopy[1 - side] && both[1 - side]?.isRepeatable;
    if (maySplit && spread && input && skewOf(input, exchanges).some((ways) => ways > 1)) {
      return replaced(both, side, { ...both[side], spreads: [{ ...spread, skewed: input }] });
    }
  }
  return both;
}

/** Drops the rows that match nothing in a small side which cannot itself be copied, before they are exchanged. */
function sieved(large: Fragment, small: Fragment, equalities: readonly Equality[]): Fragment {
  const on = equalities.map((e) => `${e.left.sql} ${e.matchesNulls ? "IS NOT DISTINCT FROM" : "="} ${e.right.sql}`);
  const from = `(${asTable(large)} SEMI JOIN (${selectFrom(small, small.columns)}) ON ${on.join(" AND ")})`;
  return narrowed({ ...together([large, asWhole(small)], from, large.columns), bytes: large.bytes }, small.kept);
}

function keysOf(pairs: readonly KeyPair[], side: number): KeyPair[number][] {
  return pairs.map((pair) => known(pair[side]));
}

function replaced([left, right]: Sides, side: Side, fragment: Fragment): Sides {
  return side === 0 ? [fragment, right] : [left, fragment];
}
