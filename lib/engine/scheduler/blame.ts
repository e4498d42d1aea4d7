/** An error, tagged with the run or sender that the scheduler was working on. */
export class Blamed extends Error {
  constructor(
    readonly culprit: { readonly runId: string } | { readonly sender: string },
    cause: unknown,
  ) {
    super("The scheduler hit an internal error", { cause });
  }
}

/** Does work for one run, so that a throw fails only that run. The innermost tag wins. */
export function forRun<T>(runId: string | undefined, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw runId === undefined || error instanceof Blamed ? error : new Blamed({ runId }, error);
  }
}
