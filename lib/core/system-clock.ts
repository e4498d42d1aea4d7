import { randomInt } from "node:crypto";
import type { Clock } from "./ports.ts";

/** `setTimeout` fires at once for a delay longer than this. */
const MAX_TIMEOUT = 2 ** 31 - 1;

export type Timers = Pick<typeof globalThis, "setTimeout" | "clearTimeout" | "setImmediate">;

export function clockOn(timers: Timers, now: () => number): Clock {
  return {
    now,

    sleep: (ms, signal) =>
      new Promise((resolve) => {
        if (signal?.aborted) return resolve();
        const wake = (): void => {
          timers.clearTimeout(timer);
          signal?.removeEventListener("abort", wake);
          resolve();
        };
        const timer = timers.setTimeout(wake, Math.max(0, Math.min(ms, MAX_TIMEOUT)));
        signal?.addEventListener("abort", wake);
      }),

    // Node draws these in bulk, while each call of `randomBytes` asks the system.
    uniqueId: () => ((BigInt(randomInt(2 ** 32)) << 32n) | BigInt(randomInt(2 ** 32))).toString(36).padStart(13, "0"),
  };
}

export const systemClock: Clock = clockOn(globalThis, () => Date.now());
