import { AsyncLocalStorage } from "node:async_hooks";
import { promiseHooks } from "node:v8";

/** What a body needs where it has no thread of its own, and runs among a test's code and other runs'. */
export interface SharedThread {
  /** Whether the body is being replayed, in which case what it prints is dropped. */
  isRepeating(): boolean;
}

/** Node's own, and those of Vite, which Vitest uses. */
const MODULE_LOADER = /^node:internal\/(modules\/esm|process\/esm_loader|vm)|\bvite(-node)?[/\\]dist[/\\]/;
/**
 * Limits how many callers are inspected. Each look takes microseconds, and a body may call an async function millions
 * of times.
 */
const MOST_LOOKS = 10_000;

const resumed = new AsyncLocalStorage<object>();

/** A body can wake code that is not its own, by resolving a promise that the test awaits. */
export function descendsFrom(body: object): boolean {
  return resumed.getStore() === body;
}

/** All that one waking of a body has led to. */
export interface Followed {
  /** The `import()` calls that it has begun since this was last asked. In a bundle they would need no I/O. */
  takeImports(): Promise<unknown>[];
  /**
   * Also marks the body's promises as handled. One that is awaited only after the next action looks unhandled until
   * then, and for ever in a replay that stops there. The test runner would report that as a failure.
   */
  stop(): void;
}

/** Calls `resume` and follows all that it leads to. */
export function follow(body: object, resume: () => void): Followed {
  const [promises, imports]: [Promise<unknown>[], Promise<unknown>[]] = [[], []];
  let looks = 0;
  const note = (promise: Promise<unknown>, parent: Promise<unknown> | undefined): void => {
    if (!descendsFrom(body)) return;
    promises.push(promise);
    if (!parent && looks++ < MOST_LOOKS && MODULE_LOADER.test(callerOf(note))) imports.push(promise);
  };
  const stopHook = promiseHooks.onInit(note);
  resumed.run(body, resume);
  return {
    takeImports: () => imports.splice(0),
    stop() {
      stopHook();
      // An enabled AsyncLocalStorage slows every promise in the thread.
      resumed.disable();
      // Use the base `then`, because an action's own `then` would count as the program awaiting it.
      for (const promise of promises) Promise.prototype.then.call(promise, undefined, ignore);
    },
  };
}

/** The file whose code made the promise that `hook` is being told of. Nothing else tells an `import()` from other I/O. */
function callerOf(hook: (...args: never[]) => void): string {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  Object.assign(Error, { prepareStackTrace: (_: Error, sites: NodeJS.CallSite[]) => sites, stackTraceLimit: 3 });
  Error.captureStackTrace(holder, hook);
  const files = holder.stack?.map((site) => site.getFileName());
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return files?.find((file) => file && file !== "node:internal/promise_hooks") ?? "";
}

function ignore(): void {}
