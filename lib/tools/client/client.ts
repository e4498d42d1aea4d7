import { resolve } from "node:path";
import { parseMaster } from "../../backends/master.ts";
import type { CancelTarget } from "../../core/protocol/graph.ts";
import type { LogLine } from "../../core/protocol/runs.ts";
import { cancelRun } from "./cancel-run.ts";
import { detachRun } from "./detach.ts";
import { loadPrices } from "./prices.ts";
import { planRetry, type RetryOptions } from "./retry-plan.ts";
import { planRun, type RunOptions, type RunPlan } from "./run-plan.ts";
import { type RunReport, reportOn } from "./run-report.ts";
import { type Place, type RunInfo, Runs } from "./runs.ts";
import { withRun } from "./start-run.ts";

export interface ClientOptions {
  /**
   * As for `--master`.
   * @default "local[*]"
   */
  readonly master?: string;
  /**
   * Where local runs are kept.
   * @default FLINTWORK_HOME, or `.flintwork`
   */
  readonly home?: string;
}

/** The command line's operations, as a library. It holds nothing open between calls. */
export class FlintworkClient {
  readonly #place: Place;

  constructor({ master, home }: ClientOptions = {}) {
    this.#place = { master: parseMaster(master), isDefault: master === undefined, home: home && resolve(home) };
  }

  /**
   * Runs a file or a deployed program, and gives its return value.
   * Rejects with `RunFailedError` if the run fails or is cancelled, as it is when `signal` aborts.
   */
  async run(program: string, options: RunOptions & { readonly signal?: AbortSignal } = {}): Promise<unknown> {
    options.signal?.throwIfAborted();
    return resultOf(planRun(this.#place, program, options, warn), options.signal);
  }

  /**
   * Retries a run that failed, was cancelled or timed out, reusing what it had finished, and gives the program's
   * return value. It rejects as `run` does.
   */
  async retry(runId: string, options: RetryOptions & { readonly signal?: AbortSignal } = {}): Promise<unknown> {
    options.signal?.throwIfAborted();
    return resultOf(await planRetry(this.#place, runId, options, warn), options.signal);
  }

  /** Starts a run that goes on without this process, and gives its id. */
  submit(program: string, { args, conf, id, assets, nodeModules }: RunOptions = {}): Promise<string> {
    return detachRun({ place: this.#place, program, options: { args, conf, id, assets, nodeModules } }, warn);
  }

  /** Newest first. */
  list(): Promise<RunInfo[]> {
    return Runs.using(this.#place, (runs) => runs.list());
  }

  status(runId: string): Promise<RunReport> {
    return Runs.using(this.#place, async (runs) => reportOn(runs, await runs.find(runId), await loadPrices()));
  }

  /** Waits for a run to end, and gives its return value. Rejects with `RunFailedError` if it has none. */
  result(runId: string): Promise<unknown> {
    return Runs.using(this.#place, async (runs) => {
      const run = await runs.find(runId);
      await run.follow();
      return run.result();
    });
  }

  /** What the program and its tasks have printed so far, oldest first. */
  logs(runId: string): Promise<readonly LogLine[]> {
    return Runs.using(this.#place, async (runs) => {
      const run = await runs.find(runId);
      await run.refresh();
      return run.newLogs();
    });
  }

  /** Cancels a run and waits for it to end, or asks for a part of it to be cancelled. An ended run is left as it is. */
  async cancel(runId: string, target: CancelTarget = { type: "run" }): Promise<void> {
    await Runs.using(this.#place, (runs) => cancelRun(runs, runId, target));
  }
}

function resultOf(plan: RunPlan, cancelOn: AbortSignal | undefined): Promise<unknown> {
  return withRun(plan, async (run) => {
    await run.follow({ cancelOn });
    return run.result();
  });
}

function warn(message: string): void {
  process.emitWarning(message, "FlintworkWarning");
}
