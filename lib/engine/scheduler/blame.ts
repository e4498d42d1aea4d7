/** A throw, marked with what the scheduler was working on when it came. */
export class Blamed extends Error {
  constructor(
    readonly culprit: { readonly runId: string } | { readonly sender: string },
    cause: unknown,
  ) {
    super("The scheduler hit an internal error", { cause });
  }
}

/** Does work on behalf of one run, which is the one to fail if it throws. The innermost mark stands. */
export function forRun<T>(runId: string | undefined, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw runId === undefined || error instanceof Blamed ? error : new Blamed({ runId }, error);
  }
}
