import { promiseHooks } from "node:v8";

type Then = Promise<unknown>["then"];

/** Resolves once the promise has settled. It is called while the user's line is on the stack. */
export type Waiter = (promise: Promise<unknown>) => Promise<void>;

const { then } = Promise.prototype;
/**
 * Past this many promises in one window, the resolved ones are no longer tracked, even though one may be following a
 * pending promise.
 */
const MOST_NOTED = 20_000;
const madeInWindows = new WeakSet<Promise<unknown>>();

/** In an executor: whether a promise is a replay's, and not a task's own. */
export function isMadeByBody(promise: Promise<unknown>): boolean {
  return madeInWindows.has(promise);
}

/**
 * The pending promises that a replay's body has made. In an executor nothing would settle them, so a task that awaits
 * one must be detected, or it would hang. The body itself must see no change, not even in the order of microtasks.
 */
export class BodyPromises {
  private readonly pending = new WeakSet<Promise<unknown>>();
  private readonly watchedPrototypes = new Map<object, object>();

  /** `waiter` returns the running task's waiter, or undefined in the body. */
  constructor(private readonly waiter: () => Waiter | undefined) {}

  isPending(promise: Promise<unknown>): boolean {
    return this.pending.has(promise);
  }

  /** Runs a window, and watches the promises that it makes while `isTheBodys` holds. */
  async watch(window: () => Promise<void>, isTheBodys: () => boolean): Promise<void> {
    const made = new Set<Promise<unknown>>();
    const stopHooks = promiseHooks.createHook({
      init(promise) {
        madeInWindows.add(promise);
        if (isTheBodys()) made.add(promise);
      },
      settled: (promise) => made.size > MOST_NOTED && made.delete(promise),
    });
    await window().finally(() => stopHooks());
    for (const promise of made) {
      const forget = (): boolean => this.pending.delete(promise);
      this.pending.add(promise);
      then.call(promise, forget, forget);
    }
    // Wait one microtask, so that the promises that have settled are known.
    await undefined;
    for (const promise of made) {
      if (this.isPending(promise)) Reflect.setPrototypeOf(promise, this.watched(Object.getPrototypeOf(promise)));
    }
  }

  private watched(base: Promise<unknown>): object {
    const known = this.watchedPrototypes.get(base);
    if (known) return known;
    const waitFor = (promise: Promise<unknown>): Promise<void> | undefined =>
      this.isPending(promise) ? this.waiter()?.(promise) : undefined;
    const prototype = Object.setPrototypeOf(
      {
        /** `await` skips `then` for a promise whose constructor is `Promise`. */
        get constructor(): unknown {
          return waitFor(this as unknown as Promise<unknown>) ? undefined : base.constructor;
        },
        // biome-ignore lint/suspicious/noThenProperty: it is a promise's
        then(this: Promise<unknown>, ...handlers: Parameters<Then>): Promise<unknown> {
          return (
            waitFor(this)
              ?.then(() => this)
              .then(...handlers) ?? base.then.apply(this, handlers)
          );
        },
      },
      base,
    );
    this.watchedPrototypes.set(base, prototype);
    return prototype;
  }
}
