import type * as t from "@babel/types";
import type { Cell, Key, Trace, Value } from "./values.ts";

// What a rehearsal notes, for the rules in `changes-in-tasks.ts` and `late-changes.ts` to judge.

/** One side of an `if`, or the like. */
export interface Arm {
  readonly branch: object;
  readonly side: number;
  readonly test: Trace;
  readonly isEquality: boolean;
  /** Where the other side jumps away: what must end before the two sides meet again. */
  readonly until?: Jump;
}

export type Jump = "pass" | "loop" | "function";

/** Work away from the body: the tasks of one action, or one `sc.once`. */
export interface Errand {
  readonly method: string;
  readonly began: Moment;
  readonly reads: Read[];
  readonly writes: Write[];
}

export interface Moment {
  readonly time: number;
  /** The user's own code that was running. */
  readonly site: t.Node;
  readonly arms: readonly Arm[];
}

/** A function as it was given to an RDD, or to `sc.once` or `sc.lazy`. */
export interface Given extends Moment {
  readonly method: string;
  readonly fn: t.Node | undefined;
}

interface Access extends Moment {
  readonly cell: Cell;
  /** Absent for a variable, and for all of an object. */
  readonly key: Key | undefined;
  readonly keyText: string | undefined;
  /** Both are absent in the body. */
  readonly errand: Errand | undefined;
  readonly given: Given | undefined;
  /** The function whose code it is. */
  readonly fn: t.Node | undefined;
  readonly isByPackage: boolean;
}

export interface Read extends Access {
  /** It is only for a log, or for the variable's own next value. */
  readonly isIdle: boolean;
  /** Of a part that is known: a change to some unknown part may, or may not, be a change to that one. */
  readonly isUnsure: boolean;
  /** A task's result depends on it. In the body: a package has handed it to the user's code. */
  isUsed: boolean;
  /** It was handed to code that is not looked into. */
  isHandedOn: boolean;
}

export interface Write extends Access {
  readonly how: "assign" | "append" | "take" | "remove";
  readonly value: Value;
  /** In the body: the errands that have begun since it last waited. */
  readonly pending: readonly Errand[];
  /** The object is a record. */
  readonly isOfRecord: boolean;
}

export interface Mistake {
  readonly site: t.Node;
  readonly problem: string;
}

/** False if they lie on two sides of one branch. */
export function canBothHappen(one: Moment, other: Moment): boolean {
  return !one.arms.some(({ branch, side }) => other.arms.some((arm) => arm.branch === branch && arm.side !== side));
}

/** Whether `one` happens whenever `other` does. */
export function goesWith(one: Moment, other: Moment): boolean {
  return one.arms.every(({ branch, side }) => other.arms.some((arm) => arm.branch === branch && arm.side === side));
}

export function placeOf({ loc }: t.Node): string {
  return `${loc?.filename}:${loc?.start.line}`;
}
