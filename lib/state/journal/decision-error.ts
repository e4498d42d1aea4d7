import { messageOf } from "../../core/errors.ts";

/** An error from a round's decisions. They do no I/O, so it is a bug, and a retry will not help. */
export class DecisionError extends Error {
  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
  }
}

/** Tells a throw from `decide` apart from the faults of the commit and the commands around it. */
export function deciding<T>(decide: () => T): T {
  try {
    return decide();
  } catch (cause) {
    throw new DecisionError(cause);
  }
}

/** For the log: a bug is found by its stack. */
export function traceOf({ cause }: DecisionError): string {
  let inner = cause;
  while (inner instanceof Error && inner.cause !== undefined) inner = inner.cause;
  return inner instanceof Error ? String(inner.stack) : String(inner);
}
