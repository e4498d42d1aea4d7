import { realTimers } from "../../core/real-time.ts";
import { isMadeByBody } from "./body-promises.ts";
import { watchTimeZone } from "./time-zone.ts";

/** Mistakes that throw nowhere, and that only a thread of the program's own can notice. */
export interface ThreadFaults {
  afterBody(): Error | undefined;
  /** Rejects if the task that has just ended has made one. */
  afterTask(): Promise<void>;
}

export function watchThread(): ThreadFaults {
  const ignoredTimeZone = watchTimeZone();
  const unhandled = new Map<Promise<unknown>, unknown>();
  // The body may await a promise only after the next action has ended, and until then it looks unhandled.
  process.on("unhandledRejection", (reason, promise) => isMadeByBody(promise) || unhandled.set(promise, reason));
  process.on("rejectionHandled", (promise) => unhandled.delete(promise));
  return {
    afterBody: ignoredTimeZone,
    async afterTask() {
      const error = ignoredTimeZone();
      if (error) throw error;
      // Node tells of rejections once no microtask is waiting.
      await new Promise((resolve) => realTimers.setImmediate(resolve));
      const reasons = [...unhandled.values()].filter((reason) => (reason as Error | undefined)?.name !== "AbortError");
      unhandled.clear();
      if (reasons.length > 0)
        throw new Error("A promise that the task did not await was rejected", { cause: reasons[0] });
    },
  };
}
