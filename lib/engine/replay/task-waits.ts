import { ActionResult } from "../../api/rdd/action-result.ts";
import { PermanentError } from "../../core/errors.ts";
import type { Clock } from "../../core/ports.ts";
import type { Replay } from "./replay.ts";
import { moveOn, type ReplayHost } from "./replays.ts";

const POLL_MS = 100;
/** For a promise that needs no outcome, such as WebAssembly's. With no other job pending, it is likely to be one. */
const PATIENCE_MS = { besideOtherJobs: 2000, alone: 20_000 };

/**
 * One task's waits for promises of the body's. The replay is given further outcomes until the promise settles. A task
 * may wait for a step, which the driver is running, but not for a job, which may need this task's core.
 */
export class TaskWaits {
  /** Recorded here, so that a `catch` cannot turn it into a wrong answer. */
  failure: Error | undefined;
  private readonly waits = new Map<Promise<unknown>, Promise<void>>();
  private last: Promise<void> = Promise.resolve();
  private readonly over = new AbortController();

  constructor(
    private readonly host: ReplayHost,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  waitFor(replay: Replay, promise: Promise<unknown>): Promise<void> {
    const known = this.waits.get(promise);
    if (known) return known;
    const error = new PermanentError(
      "A task awaits an action, or something that depends on one, which had not ended when the task's job began. " +
        "Await it in the body first, and use its value in the task.",
    );
    const wait = this.last.then(async () => {
      if (!this.failure && !(promise instanceof ActionResult) && (await this.settle(replay, promise))) return;
      if (!this.over.signal.aborted) this.failure ??= error;
      throw this.failure ?? error;
    });
    this.last = wait.catch(() => {});
    this.waits.set(promise, wait);
    return wait;
  }

  /** Waits for the replay to stop advancing, before the next task can pick it up. */
  end(): Promise<void> | undefined {
    if (this.waits.size === 0) return undefined;
    this.over.abort("ended");
    return this.last;
  }

  private async settle(replay: Replay, promise: Promise<unknown>): Promise<boolean> {
    const { clock } = this;
    const began = clock.now();
    let movedAt = began;
    while (replay.promises.isPending(promise)) {
      await clock.sleep(POLL_MS, this.over.signal);
      this.signal.throwIfAborted();
      if (this.over.signal.aborted) return false;
      while (replay.promises.isPending(promise) && (await moveOn(this.host, replay))) movedAt = clock.now();
      const { jobs, steps } = replay.waitingFor;
      const isOverdue =
        steps > 0
          ? clock.now() - began > replay.conf["driver.timeout"]
          : clock.now() - movedAt > PATIENCE_MS[jobs > 1 ? "besideOtherJobs" : "alone"];
      if (isOverdue) break;
    }
    return !replay.promises.isPending(promise);
  }
}
