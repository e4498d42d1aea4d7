import { realTimers } from "../../core/real-time.ts";
import { isMadeByBody } from "./body-promises.ts";
import { watchTimeZone } from "./time-zone.ts";

/** Mistakes that throw no error. They can be detected only in a thread that the program has to itself. */
export interface ThreadFaults {
  ignoredTimeZone(): Error | undefined;
  /** For the end of a task, or of the program. Until then, it may yet await the promise. */
  unawaitedRejection(): Promise<Error | undefined>;
}

export function watchThread(): ThreadFaults {
  const unhandled = new Map<Promise<unknown>, unknown>();
  // An executor's replay stops short of the body's end.
  process.on("unhandledRejection", (reason, promise) => isMadeByBody(promise) || unhandled.set(promise, reason));
  process.on("rejectionHandled", (promise) => unhandled.delete(promise));
  return {
    ignoredTimeZone: watchTimeZone(),
    async unawaitedRejection() {
      // Node tells of rejections once no microtask is waiting.
      await new Promise((resolve) => realTimers.setImmediate(resolve));
      const reasons = [...unhandled.values()].filter((reason) => (reason as Error | undefined)?.name !== "AbortError");
      unhandled.clear();
      return reasons.map((cause) => new Error("A promise that nothing awaits was rejected", { cause }))[0];
    },
  };
}
