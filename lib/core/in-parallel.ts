/** The SDK has 50 sockets for each service. */
const WIDTH = 48;

/**
 * Maps with a bounded number of calls in flight. It waits for all of them even after a failure, because Lambda freezes
 * calls that are still running when the handler returns.
 */
export async function inParallel<T, R>(
  inputs: readonly T[],
  call: (input: T) => Promise<R>,
  width = WIDTH,
): Promise<R[]> {
  const results: R[] = [];
  const errors: unknown[] = [];
  const queue = inputs.entries();
  const work = async (): Promise<void> => {
    for (const [index, input] of queue) {
      if (errors.length > 0) return;
      try {
        results[index] = await call(input);
      } catch (error) {
        errors.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, inputs.length) }, work));
  if (errors.length > 0) throw errors[0];
  return results;
}

/** Like `Promise.all`, but it settles only when all have, and then with the error of the first in order that has one. */
export async function together<T extends readonly unknown[]>(...calls: T): Promise<{ [K in keyof T]: Awaited<T[K]> }> {
  for (const each of await Promise.allSettled(calls)) if (each.status === "rejected") throw each.reason;
  return Promise.all(calls);
}
