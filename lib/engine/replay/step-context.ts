import { AsyncLocalStorage } from "node:async_hooks";

const context = new AsyncLocalStorage<true>();
let running = 0;

/** Marks all that a step leads to. One that awaits a promise of the body's goes on inside the body's window. */
export async function asStep<T>(step: () => T | Promise<T>): Promise<T> {
  running++;
  try {
    return await context.run(true, step);
  } finally {
    // An enabled AsyncLocalStorage slows every promise in the thread.
    if (--running === 0) context.disable();
  }
}

export function isInStep(): boolean {
  return context.getStore() === true;
}
