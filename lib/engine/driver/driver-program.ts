import { placed } from "../../api/rdd/call-site.ts";
import { Alarm } from "../../core/alarm.ts";
import { type ErrorInfo, FlintworkError, messageOf } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Invocation, Platform } from "../../core/ports.ts";
import { NewerFormatError } from "../../core/protocol/messages.ts";
import { objects } from "../../state/layout.ts";
import { type RunReader, RunStore } from "../../state/run-store.ts";
import { sharedStoreOf } from "../../state/shared-store.ts";
import {
  type Sandbox,
  SandboxDiedError,
  type SandboxFactory,
  type SandboxHost,
  type StepRequest,
} from "../replay/sandbox.ts";
import type { StepResult } from "./background-steps.ts";
import { driverHeapMb } from "./driver-heap.ts";
import type { DriverNews, TurnResult } from "./driver-round.ts";
import { loadEarlier } from "./retry/earlier-run.ts";
import { confOf, type RunState } from "./run-state.ts";
import { MAX_UNFINISHED_TURNS, type NextTurn } from "./turns.ts";

/** Left at the end of an invocation, to record that a turn took too long. */
const CLOSING_MS = 5000;
/** Publishing cannot be undone, so a slow copy gets this long even if `driver.timeout` is short. */
const ATOMIC_TURN_MS = 100_000;
const WATCH_INTERVAL_MS = 1000;

export interface DriverCall extends Invocation {
  /**
   * A turn or a step may take all of `driver.timeout`. So after this time the function only waits for its running
   * steps.
   */
  readonly lastTurnAt: number;
}

/** The body runs no tasks, so it has no cache, and its turns carry what it prints. */
export function bodyHost(
  { blobs, files, shared, catalogs }: Pick<Platform, "blobs" | "files" | "shared" | "catalogs">,
  run: RunReader,
): SandboxHost {
  const blocks = { get: async () => undefined, put: async () => {} };
  return { blobs, files, shared, catalogs, run, blocks, events: { log: () => {}, progress: () => {} } };
}

/** A run's program, kept suspended in its sandbox between turns for as long as the function stays warm. */
export class DriverProgram {
  private sandbox: Sandbox | undefined;
  /** The background steps under way, each with the means to end its watch. */
  private readonly running = new Map<number, Alarm>();
  private ended: StepResult[] = [];
  /** A transient fault that a step hit. */
  private fault: { readonly error: unknown } | undefined;
  private readonly stepEnded = new Alarm();

  constructor(
    private readonly platform: Platform,
    private readonly createSandbox: SandboxFactory,
  ) {}

  /** Whether a background step is under way, or has a result to tell. */
  get isBusy(): boolean {
    return this.running.size > 0 || this.hasStepNews;
  }

  get hasStepNews(): boolean {
    return this.ended.length > 0 || this.fault !== undefined;
  }

  /** Rejects on a transient fault. A turn is abandoned when `shouldStop` says so. */
  async take(
    state: RunState,
    next: NextTurn,
    call: DriverCall,
    shouldStop: () => Promise<boolean>,
  ): Promise<TurnResult> {
    const done = new Alarm();
    try {
      const earlier =
        state.spec?.origin && next.settle && (await loadEarlier(this.platform, state, next.settle.request));
      const turn = this.open(state, call).turn({
        ...this.placeIn(state),
        settle: next.settle,
        earlier,
        accumulators: new Map(state.accumulators),
        now: this.platform.clock.now(),
      });
      const watch = this.watch(state, next, call, shouldStop, done);
      const result = await Promise.race([turn.then((turn) => ({ turn })), watch]);
      if (!result || "error" in result) this.discard();
      return result;
    } catch (error) {
      this.discard();
      return { error: explain(error, state.unfinishedTurns >= MAX_UNFINISHED_TURNS) };
    } finally {
      done.ring();
    }
  }

  /** Begins a background step, whose result `takeStepNews` will give. */
  startStep(state: RunState, stepId: number, call: DriverCall): void {
    const { name, callSite, starts } = known(state.backgroundSteps.get(stepId));
    const [allowed, done] = [this.allowedMs(state, call), new Alarm()];
    const overdue = this.platform.clock.sleep(allowed, done).then(() => {
      const advice = "Await actions before the step and not inside it, and move long work into tasks.";
      return { stepId, error: placed(tooLong(`The step "${name}"`, allowed, advice), callSite) };
    });
    const run = async (): Promise<StepResult> => {
      try {
        return { stepId, end: await this.open(state, call).runStep({ ...this.placeIn(state), stepId }) };
      } catch (error) {
        return { stepId, error: explain(error, starts >= MAX_UNFINISHED_TURNS) };
      }
    };
    const finish = (note: () => void): void => {
      // The step was discarded with its sandbox.
      if (done.aborted) return;
      done.ring();
      this.running.delete(stepId);
      note();
      this.stepEnded.ring();
    };
    this.running.set(stepId, done);
    Promise.race([run(), overdue]).then(
      (result) => finish(() => this.ended.push(result)),
      (error) => finish(() => (this.fault = { error })),
    );
  }

  /** Throws if a step has hit a transient fault. */
  takeStepNews(): Pick<DriverNews, "stepResults" | "runningSteps"> {
    const { ended, fault } = this;
    this.fault = undefined;
    if (fault) throw fault.error;
    this.ended = [];
    this.stepEnded.arm();
    return { stepResults: ended, runningSteps: new Set(this.running.keys()) };
  }

  /** Sleeps, but not past the end of a step. */
  waitForSteps(ms: number): Promise<void> {
    return this.platform.clock.sleep(ms, this.stepEnded);
  }

  /** Drops the sandbox and its running steps, since the program may have gone further than what is recorded. */
  discard(): void {
    for (const done of this.running.values()) done.ring();
    this.running.clear();
    this.sandbox?.close();
    this.sandbox = undefined;
  }

  private open(state: RunState, { memoryMb }: Invocation): Sandbox {
    const { id, conf } = known(state.spec);
    this.sandbox ??= this.createSandbox(
      bodyHost({ ...this.platform, shared: sharedStoreOf(this.platform) }, new RunStore(this.platform).reader(id)),
      driverHeapMb(conf, memoryMb),
    );
    return this.sandbox;
  }

  private placeIn({ spec, position, fingerprint }: RunState): Omit<StepRequest, "stepId"> {
    return { position, fingerprint, blobPrefix: `${objects.values(known(spec).id)}${this.platform.clock.uniqueId()}-` };
  }

  private allowedMs(state: RunState, { deadline }: Invocation, atLeastMs = 0): number {
    return Math.min(
      Math.max(confOf(state)["driver.timeout"], atLeastMs),
      deadline - this.platform.clock.now() - CLOSING_MS,
    );
  }

  /** Whether a turn or step that starts now would get its full time limit. */
  hasFullTime(state: RunState, call: DriverCall): boolean {
    return (
      this.platform.clock.now() <= call.lastTurnAt || this.allowedMs(state, call) === confOf(state)["driver.timeout"]
    );
  }

  private async watch(
    state: RunState,
    { settle, atomic }: NextTurn,
    call: DriverCall,
    shouldStop: () => Promise<boolean>,
    done: Alarm,
  ): Promise<TurnResult> {
    const { clock } = this.platform;
    const [began, allowed] = [clock.now(), this.allowedMs(state, call, atomic ? ATOMIC_TURN_MS : 0)];
    // A turn that started late, beside a running step, is retried in a fresh function if it runs out of time.
    const isLate = this.running.size > 0 && !this.hasFullTime(state, call);
    for (let left = allowed; left > 0; left = began + allowed - clock.now()) {
      await clock.sleep(Math.min(left, WATCH_INTERVAL_MS), done);
      if (done.aborted || (!atomic && (await shouldStop().catch(() => false)))) return undefined;
    }
    if (isLate) return undefined;
    const runsStep = settle?.request.type === "step" && !settle.value && !settle.error;
    const what = runsStep ? `The step "${state.steps.get(settle.request.id)?.name}"` : "The program's body";
    return { error: tooLong(what, allowed, "Move long work into tasks.") };
  }
}

function tooLong(what: string, allowedMs: number, advice: string): ErrorInfo {
  const limit = `${Math.round(allowedMs) / 1000}s (driver.timeout, capped by the Lambda function's timeout)`;
  return { name: "DriverTimeoutError", message: `${what} ran in the driver for more than ${limit}. ${advice}` };
}

/**
 * Rethrows an error that is not the program's fault, so that the turn is retried. On the last try it returns the error,
 * so that the run can say why it failed.
 */
function explain(error: unknown, isLastTry: boolean): ErrorInfo {
  if (error instanceof SandboxDiedError && error.why !== "closed") {
    const advice = error.why === "memory" ? " Collect less, or raise driver.memory." : "";
    return { name: "DriverLostError", message: `The program stopped in the driver: ${error.message}.${advice}` };
  }
  const mayPass = !(error instanceof FlintworkError) || error instanceof SandboxDiedError;
  if (!mayPass && error.name !== NewerFormatError.name) return { name: error.name, message: error.message };
  if (!isLastTry) throw error;
  const message = `The driver stopped ${MAX_UNFINISHED_TURNS} times in a row while it ran the program's body, most recently with: ${messageOf(error)}`;
  return { name: "DriverLostError", message };
}
