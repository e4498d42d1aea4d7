import type { Args, Program } from "../api/rdd/program.ts";
import type { ConfInput } from "../core/conf/parse-conf.ts";
import { runInThread } from "./run-in-thread.ts";

export interface RunProgramOptions {
  readonly args?: Args;
  /** Settings, as `--conf` takes them. Here `default.parallelism` is 2 and `task.maxFailures` is 1. */
  readonly conf?: ConfInput;
  /** A folder that keeps bookmarks from one call to the next. Without one, every bookmark is new. */
  readonly home?: string;
}

/**
 * Runs a program in the calling thread and without bundling it, so that mocks and breakpoints work.
 * It goes through the real driver, scheduler and executor, and its body is replayed. It resolves with the program's result.
 */
export async function runProgram<R>(
  program: Program<R>,
  { args = {}, conf, home }: RunProgramOptions = {},
): Promise<R> {
  return (await runInThread(program, { args, conf, home })) as R;
}
