import { systemClock } from "../system-clock.ts";
import { MAX_ATTEMPTS } from "./client-options.ts";

export function chunk<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

/** Like `Promise.all` over `map`, with at most `width` at once. After a failure it lets those under way finish. */
export async function inParallel<T, U>(items: readonly T[], width: number, fn: (item: T) => Promise<U>): Promise<U[]> {
  const results: U[] = [];
  const errors: unknown[] = [];
  const pending = items.entries();
  const lane = async (): Promise<void> => {
    for (const [index, item] of pending) if (errors.length === 0) results[index] = await fn(item);
  };
  await Promise.all(Array.from({ length: width }, () => lane().catch((error) => errors.push(error))));
  if (errors.length > 0) throw errors[0];
  return results;
}

/** For failures that come with HTTP 200, which the SDK does not retry. `attempt` returns what went wrong, if anything. */
export async function untilDone(attempt: () => Promise<Error | undefined>): Promise<void> {
  for (let attempts = 1; ; attempts++) {
    const error = await attempt();
    if (!error) return;
    if (attempts === MAX_ATTEMPTS) throw error;
    await systemClock.sleep(Math.random() * 25 * 2 ** attempts);
  }
}
