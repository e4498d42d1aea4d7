// What a join is asked and gives, in memory or spilled.

/** The sides whose rows are kept when they have no match. */
export interface Outer {
  readonly left: boolean;
  readonly right: boolean;
}

export type Joined<K, V, W> = [K, [V | undefined, W | undefined]];

/** Is told of keys, and of the sides that are known to have each. */
export type KeyWatch = (key: unknown, side: "left" | "right" | "both") => void;
