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
