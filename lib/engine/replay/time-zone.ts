import { isMainThread } from "node:worker_threads";
import { PermanentError } from "../../core/errors.ts";

// Node applies a change of `process.env.TZ` only in a process's main thread, and ignores it in any other.

/** A bundle that sets `TZ` must run in a child process instead of a thread. */
export function setsTimeZone(code: string): boolean {
  return /\benv(\.TZ|\["TZ"\]) (\?\?|\|\|)?= /.test(code);
}

/** The function that it returns gives an error if the zone has since been set in some other way, to no effect. */
export function watchTimeZone(): () => Error | undefined {
  let heeded = process.env.TZ;
  return () => {
    const asked = process.env.TZ;
    if (isMainThread || asked === heeded || asked === undefined) return undefined;
    if (asked === Intl.DateTimeFormat().resolvedOptions().timeZone) {
      heeded = asked;
      return undefined;
    }
    return new PermanentError(
      `The program set TZ to ${asked}, and its dates would not follow. ` +
        `Write process.env.TZ = "${asked}" at the top of the program's file, where Flintwork can see it.`,
    );
  };
}
