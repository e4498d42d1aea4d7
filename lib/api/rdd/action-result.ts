/** An action's promise, which knows whether the program has ever waited for it. */
export class ActionResult<R> extends Promise<R> {
  isAwaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  /**
   * Marks the promise as handled at once. Otherwise a failure while the body awaits something else would be an
   * unhandled rejection.
   */
  static of<R>(work: Promise<R>, wake: (resume: () => void) => void): ActionResult<R> {
    const result = new ActionResult<R>((resolve, reject) =>
      work.then(
        (value) => wake(() => resolve(value)),
        (error) => wake(() => reject(error)),
      ),
    );
    result.catch(() => {});
    result.isAwaited = false;
    return result;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return "[Promise of an action: await it]";
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise, and `await` calls this
  override then<A = R, B = never>(
    onValue?: ((value: R) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }
}

export interface FailedAction {
  readonly result: ActionResult<unknown>;
  readonly error: unknown;
}

/**
 * A forgotten `await` must not hide a failure. If the program did await a failed action, it may have abandoned the
 * others on purpose, so nothing is thrown.
 */
export function throwIfUnheard(failures: readonly FailedAction[]): void {
  const [first] = failures;
  if (first && !failures.some(({ result }) => result.isAwaited)) throw first.error;
}
