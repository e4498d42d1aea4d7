import { checkFunctions } from "../../core/checks.ts";

/** Any type at all. As a constraint, it makes TypeScript infer `[word, 1]` as a tuple rather than an array. */
// biome-ignore lint/complexity/noBannedTypes: `{}` is every value but null and undefined
// biome-ignore lint/suspicious/noConfusingVoidType: a function may return nothing
export type Hint = {} | null | undefined | void | [Hint, ...Hint[]];

/**
 * In effect just `U`, since no value fits `[never]`. The tuple makes TypeScript infer `[0, 0]` as `[number, number]`.
 * `Hint` would infer the literal type `0`.
 */
export type Sum<U> = U | [never];

export type Add<U, T> = (sum: U, value: T) => Sum<U>;

/** The arguments of an aggregation, checked and with their plain types. */
export function aggregation<U, T>(
  name: string,
  ...parts: [zero: Sum<U>, add: Add<U, T>, merge: Add<U, U>]
): [zero: U, add: (sum: U, value: T) => U, merge: (a: U, b: U) => U] {
  checkFunctions(name, parts[1], parts[2]);
  return parts as ReturnType<typeof aggregation<U, T>>;
}
