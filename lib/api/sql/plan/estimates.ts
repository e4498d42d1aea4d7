// Estimates. They only choose between correct plans, so a bad one costs time and nothing else.
import type { Condition } from "./relation.ts";

export const KEPT_BY_SUBQUERY = 0.3;
export const KEPT_BY_GROUPING = 0.3;
export const BYTES_PER_VALUE = 16;

/** The share of rows that pass. */
export function keptBy(conditions: readonly Condition[]): number {
  const shares = conditions.map(({ limits = [], sql }) => {
    if (limits.some(({ operator }) => operator === "=") || / ~~ /.test(sql)) return 0.1;
    return limits.length > 0 ? 0.4 : 0.7;
  });
  return Math.max(
    0.01,
    shares.reduce((product, share) => product * share, 1),
  );
}
