import type { ErrorInfo } from "../../core/errors.ts";

/** The call site of something that no line of the user's is calling. */
export const UNKNOWN_SITE = "unknown";

/** A frame that names a place in the user's files already. Node's own frames are indented further. */
export const MAPPED_FRAME = /^ {2}at \S/m;

/** An error thrown after an `await` has none of the user's stack frames, so the call site is added to its stack. */
export function placeAt(error: unknown, callSite: string): void {
  if (!(error instanceof Error) || callSite === UNKNOWN_SITE || MAPPED_FRAME.test(String(error.stack))) return;
  Reflect.set(error, "stack", `${error.stack}\n  at ${callSite}`);
}

/** An error that none of the user's frames led to is shown at the line that asked for the work. */
export function placed(error: ErrorInfo, callSite: string): ErrorInfo {
  return error.stack || callSite === UNKNOWN_SITE ? error : { ...error, stack: `  at ${callSite}` };
}
