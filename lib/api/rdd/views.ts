/**
 * An action's *view* is the values that the program's variables had at the body's next `await` after calling it. All
 * the action's jobs use those values, even jobs submitted much later: after a listing, a sample, or the check of an
 * output.
 */
export interface Views {
  /** Calls `perform`. All that it leads to is one action's work, other actions included. */
  asAction<T>(perform: () => T): T;
  /** The view of the action whose work is running now, if any is. */
  readonly current: number | undefined;
  /** Ids are handed out in order, and are the same in every view. */
  nextId(kind: "rdd" | "shuffle"): number;
  /** The next ids of what only the body makes, which it counts for itself. */
  readonly programIds: { accumulator: number; action: number; lazy: number };
  /** Calls `resume`, which tells the body that an action has ended. It does nothing if the body is paused at a view. */
  wake(resume: () => void): void;
  /**
   * An execution whose actions have come as far as this one's, and whose body is paused at `view`. It may be this one.
   */
  at(view: number): Promise<Views>;
}
