import { setMaxListeners } from "node:events";
import { backoffMs } from "../../../core/backoff.ts";
import { between, either, oneOf, type Rule, wholeFrom } from "../../../core/checks.ts";
import { withoutCredentials } from "../../../core/credentials.ts";
import { messageOf, PermanentError } from "../../../core/errors.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import type { Batches } from "../../../data/shuffle/batches.ts";
import { Batcher } from "../../../data/shuffle/batches.ts";
import { settled } from "./per-record.ts";

export interface AsyncOptions {
  /** The most calls under way at once in each task. The default is 8. */
  readonly concurrency?: number;
  /** How many times a call that throws is retried before its task fails. The default is 0. */
  readonly retries?: number;
  /** Which errors are worth another try. By default, all are. */
  readonly retryIf?: (error: unknown) => boolean;
  /**
   * The milliseconds to wait before a retry, or a function that gives them from the error and the retry's number,
   * counting from 1. By default, and when the function gives no number, the pause doubles from 0.1 s to 10 s.
   */
  readonly retryDelay?: number | ((error: unknown, retry: number) => number | undefined);
  /** The most calls that the whole stage starts in a second, retries included. */
  readonly ratePerSecond?: number;
}

export interface MapAsyncOptions extends AsyncOptions {
  /**
   * What happens when a call's last try fails: the task fails (the default), the record is skipped, or it is kept as a
   * failure.
   */
  readonly onError?: "fail" | "skip" | "keep";
}

/** What `mapAsync` gives with `onError: "keep"`. `raw` is the record, and `error` the last error's message. */
export type Called<T, U> = { ok: true; value: U } | { ok: false; raw: T; error: string };

const SKIPPED = Symbol("skipped");

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 10_000;
/** How many results may wait behind a slow call, for each call allowed at once. */
const LOOKAHEAD = 16;

const aFunction: Rule = { expected: "a function", accepts: (value) => typeof value === "function" };

export const ASYNC_RULES: Record<keyof AsyncOptions, Rule> = {
  concurrency: wholeFrom(1),
  retries: wholeFrom(0),
  retryIf: aFunction,
  retryDelay: either(between(0, Infinity), aFunction),
  ratePerSecond: { expected: "a number above 0", accepts: (value) => typeof value === "number" && value > 0 },
};

export const MAP_ASYNC_RULES: Record<keyof MapAsyncOptions, Rule> = {
  ...ASYNC_RULES,
  onError: oneOf("fail", "skip", "keep"),
};

/** Yields results in the order of the records. Starts no new call once one has failed the task. */
export async function* mapAsync<T, U>(
  input: Batches<T>,
  fn: (record: T) => U | Promise<U>,
  { concurrency = 8, retries = 0, retryIf, retryDelay, ratePerSecond = Infinity, onError = "fail" }: MapAsyncOptions,
  task: TaskScope,
): AsyncGenerator<(U | Called<T, U>)[]> {
  type Result = U | Called<T, U>;
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, task.context.signal]);
  setMaxListeners(0, signal);
  const pace = pacer((1000 * task.maxConcurrentTasks) / ratePerSecond, task, signal);
  const calls: { done: boolean; file?: string; result?: Result | typeof SKIPPED }[] = [];
  const out = new Batcher<Result>();
  let running = 0;
  let failure: { readonly error: unknown; readonly file?: string } | undefined;
  /**
   * The input file of the results in `out`. The reader may have moved on to a later file, so this one is restored for
   * errors to name.
   */
  let outFile: string | undefined;
  let wake = (): void => {};

  async function call(record: T): Promise<Result | typeof SKIPPED> {
    for (let attempt = 0; ; attempt++) {
      await pace();
      signal.throwIfAborted();
      try {
        const value = await fn(record);
        return onError === "keep" ? { ok: true, value } : value;
      } catch (error) {
        // A call that failed because its task was stopped is not the record's fault, so it is neither retried nor
        // skipped.
        if (signal.aborted || error instanceof PermanentError) throw error;
        if (attempt === retries || (retryIf && !settled("retryIf", retryIf(error)))) return giveUp(record, error);
        await task.clock.sleep(pauseMs(retryDelay, error, attempt + 1), signal);
      }
    }
  }

  function giveUp(raw: T, error: unknown): Result | typeof SKIPPED {
    if (onError === "fail") throw error;
    if (onError === "keep") return { ok: false, raw, error: withoutCredentials(messageOf(error)) };
    task.metrics.recordsSkipped++;
    return SKIPPED;
  }

  async function start(record: T, file: string | undefined): Promise<void> {
    const entry: (typeof calls)[number] = { done: false, file };
    calls.push(entry);
    running++;
    try {
      entry.result = await call(record);
      entry.done = true;
    } catch (error) {
      failure ??= { error, file };
      stop.abort();
    }
    running--;
    wake();
  }

  async function* emitWhile(mustWait: () => boolean): AsyncGenerator<Result[]> {
    for (;;) {
      while (calls[0]?.done) {
        const { result, file } = calls.shift() ?? {};
        if (file !== outFile) yield* flush();
        outFile = file;
        if (result !== SKIPPED && out.push(result as Result)) yield* flush();
      }
      if (failure) {
        task.inputFile = failure.file;
        throw failure.error;
      }
      task.progress();
      if (!mustWait()) return;
      await nextEnd();
    }
  }

  function* flush(): Generator<Result[]> {
    const batch = out.take();
    task.inputFile = outFile;
    if (batch.length > 0) yield batch;
  }

  function nextEnd(): Promise<void> {
    return new Promise((resolve) => {
      wake = resolve;
    });
  }

  const isFull = (): boolean => running >= concurrency || calls.length >= LOOKAHEAD * concurrency;
  try {
    for await (const batch of input) {
      const file = task.inputFile;
      for (const record of batch) {
        if (failure || isFull()) yield* emitWhile(isFull);
        void start(record, file);
      }
    }
    yield* emitWhile(() => calls.length > 0);
    yield* flush();
    task.inputFile = undefined;
  } finally {
    stop.abort();
    // Wait for running calls. One that outlived its task would add to the accumulators of the thread's next task.
    while (running > 0) await nextEnd();
  }
}

function pauseMs(retryDelay: AsyncOptions["retryDelay"], error: unknown, retry: number): number {
  const asked = typeof retryDelay === "function" ? settled("retryDelay", retryDelay(error, retry)) : retryDelay;
  if (asked !== undefined && Number.isFinite(asked)) return asked;
  return backoffMs(retry, { first: FIRST_PAUSE_MS, longest: LONGEST_PAUSE_MS }, Math.random());
}

/** Even the first call waits its interval, or many short tasks in a row would exceed the rate. */
function pacer(intervalMs: number, { clock }: TaskScope, signal: AbortSignal): () => Promise<void> | undefined {
  if (intervalMs === 0) return () => undefined;
  let last = clock.now();
  return () => {
    const now = clock.now();
    last = Math.max(now, last + intervalMs);
    return last > now ? clock.sleep(last - now, signal) : undefined;
  };
}
