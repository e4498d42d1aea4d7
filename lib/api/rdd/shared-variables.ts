import { checkArgument, finite } from "../../core/checks.ts";
import { rememberCredentials } from "../../core/credentials.ts";
import { PermanentError } from "../../core/errors.ts";
import type { ProgramState } from "./program-state.ts";

/** A total that tasks add to. If a task runs more than once, only the attempt whose result is used counts. */
export interface Accumulator {
  add(amount: number): void;
  /** The total as of the latest action to end. Only the program's body can read it. */
  readonly value: number;
}

/** A value for tasks to read. */
export interface Broadcast<T> {
  readonly value: T;
}

export function accumulator(state: ProgramState, initial: number): Accumulator {
  const id = state.nextId.accumulator++;
  const { runtime } = state;
  // A retry must not reuse tasks from code that lacked this accumulator, since they added nothing to it.
  runtime.mention({ about: "accumulator" });
  let addedInBody = initial;
  return {
    add(amount) {
      checkArgument("An accumulator's amount", amount, finite);
      const task = runtime.currentTask();
      if (task?.isRecount) return;
      if (task) task.accumulators.set(id, (task.accumulators.get(id) ?? 0) + amount);
      else if (state.isInBody) addedInBody += amount;
      else throw new PermanentError("An accumulator can be added to in a task or the program's body, and nowhere else");
    },
    get value() {
      if (runtime.currentTask()) throw new PermanentError("A task can add to an accumulator, but cannot read it");
      return addedInBody + runtime.accumulated(id);
    },
  };
}

export function lazy<T>(state: ProgramState, create: () => T): () => T {
  const id = state.nextId.lazy++;
  const inDriver = new Map<number, unknown>();
  return () => {
    if (state.isInBody) {
      throw new PermanentError(
        "The function that sc.lazy returns can be called in a task or sc.once, but not in the program's body",
      );
    }
    const values = state.runtime.currentTask()?.lazyValues ?? inDriver;
    if (!values.has(id)) {
      const value = create();
      values.set(id, value);
      // A failure is not kept, so that a retry can succeed.
      if (value instanceof Promise) value.then(rememberCredentials, () => values.delete(id));
      else rememberCredentials(value);
    }
    return values.get(id) as T;
  };
}
