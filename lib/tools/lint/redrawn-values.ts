import { canBothHappen, type Mistake, placeOf } from "./accesses.ts";
import type { Delivery } from "./rdds.ts";
import type { Draw } from "./values.ts";

/**
 * Each action computes its RDD again, and so draws again. To make draws repeat would repeat keys and nonces, so what is
 * refused is one RDD's random values going out twice, with at least one of the two leaving the program.
 */
export function redrawnValues(deliveries: readonly Delivery[]): Mistake[] {
  const drawing = deliveries.filter(({ draws }) => draws.length > 0);
  return drawing.flatMap((first, index) =>
    drawing.slice(index + 1).flatMap((second) => {
      const isKeptInBody = [first, second].every(({ method }) => method.startsWith("collect"));
      if (
        isKeptInBody ||
        first.join !== second.join ||
        mayBeApart(first, second) ||
        second.isRetry ||
        !canBothHappen(first, second)
      )
        return [];
      const redrawn = first.draws.filter(
        (draw) =>
          !draw.isNonce &&
          second.draws.some((again) => again !== draw && again.site === draw.site && again.rdd === draw.rdd),
      );
      const [one, other] = [first, second].map(({ method, site }) => `the ${method} at ${placeOf(site)}`);
      const uses = first.join
        ? `once for each side of a join in the action at ${placeOf(first.site)}`
        : `once for ${one} and again for ${other}`;
      const problem =
        `This random value is drawn ${uses}, so their records would not agree. ` +
        "Call await rdd.checkpoint() on the RDD that has it, before both. A cache will not do, as it may be lost.";
      return redrawn.map(({ site }) => ({ site, problem }));
    }),
  );
}

export function undeclaredDraws(draws: readonly Draw[]): Mistake[] {
  const problem =
    "The function given to db.function returns a random value, and a query may use one call's result for many rows. " +
    "Set volatile: true.";
  return draws.map(({ site }) => ({ site, problem }));
}

/** If each filters the records in its own way, none need be in both. */
function mayBeApart(one: Delivery, other: Delivery): boolean {
  const hasOwn = (a: Delivery, b: Delivery): boolean => a.filters.some((filter) => !b.filters.includes(filter));
  return hasOwn(one, other) && hasOwn(other, one);
}
