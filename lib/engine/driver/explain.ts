import { FlintworkError, reviveError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Platform, SharedRecord, SharedStore } from "../../core/ports.ts";
import type { RunFact } from "../../core/protocol/facts.ts";
import type { Outcome, RunSpec } from "../../core/protocol/runs.ts";
import { systemClock } from "../../core/system-clock.ts";
import { Round } from "../../state/journal/round.ts";
import type { RunReader } from "../../state/run-store.ts";
import type { SandboxFactory } from "../replay/sandbox.ts";
import { endSteps, type StepResult } from "./background-steps.ts";
import { driverHeapMb } from "./driver-heap.ts";
import { bodyHost } from "./driver-program.ts";
import { runMachine } from "./run-machine.ts";
import type { RunRound } from "./run-state.ts";
import { endTurn, nextTurn } from "./turns.ts";

/** Gives up on a step after this long, since it may be waiting for a job, and no job runs here. */
const STEP_PATIENCE_MS = 2000;

export type JobPlan = Omit<Extract<RunFact, { type: "JobStarted" }>, "type">;

/**
 * Runs a program as far as its first actions, and returns their stages without running a task.
 * Its steps do run, as they list the input, but nothing is published. `blobs` should be a throwaway store.
 */
export async function explainProgram(
  createSandbox: SandboxFactory,
  storage: Pick<Platform, "blobs" | "files" | "catalogs">,
  program: { readonly spec: RunSpec; readonly code: string },
): Promise<JobPlan[]> {
  const { spec } = program;
  const outcomes: Outcome[] = [];
  const reader: RunReader = {
    program: async () => program,
    outcomes: async (from, to) => outcomes.slice(from, to),
    taskSet: () => Promise.reject(new Error("No task runs while a program is explained")),
  };
  const round: RunRound = new Round(runMachine, runMachine.initial(), spec.submittedAt);
  const { state } = round;
  round.record({ type: "RunSubmitted", spec });
  round.record({ type: "RunStarted" });

  const sandbox = createSandbox(
    bodyHost({ ...storage, shared: throwawayStore() }, reader),
    driverHeapMb(spec.conf, Infinity),
  );
  const running = new Map<number, Promise<StepResult>>();
  const over = new AbortController();
  try {
    for (;;) {
      const { position, fingerprint, accumulators } = state;
      for (const stepId of state.ending ? [] : state.backgroundSteps.keys()) {
        if (running.has(stepId)) continue;
        const end = sandbox.runStep({ stepId, position, fingerprint, blobPrefix: `explain/step-${stepId}-` });
        const result = end.then((end) => ({ stepId, end }));
        result.catch(() => {});
        running.set(stepId, result);
      }
      const next = nextTurn(state);
      if (next?.atomic) break;
      if (next) {
        const request = { position, fingerprint, accumulators, settle: next.settle };
        const turn = await sandbox.turn({ ...request, now: round.at, blobPrefix: `explain/${position}-` });
        if (next.settle) outcomes.push(known(turn.outcome));
        endTurn(round, turn);
        continue;
      }
      if (running.size === 0 || state.ending) break;
      const patience = state.jobs.size > 0 ? [systemClock.sleep(STEP_PATIENCE_MS, over.signal)] : [];
      const result = await Promise.race([...running.values(), ...patience]);
      if (!result) break;
      running.delete(result.stepId);
      endSteps(round, [result]);
    }
  } finally {
    over.abort();
    sandbox.close();
  }
  if (state.ending?.status === "failed") {
    const { error } = state.ending;
    throw new FlintworkError(`The program failed before its first job: ${error.message}`, {
      cause: reviveError(error),
    });
  }
  return round.facts.filter((fact) => fact.type === "JobStarted");
}

/** Every bookmark is new here, so explaining a program neither waits for one nor moves it. */
function throwawayStore(): SharedStore {
  const records = new Map<string, SharedRecord>();
  return {
    get: async (name) => records.get(name),
    list: async () => [],
    putIfNewer: async (record) => Boolean(records.set(record.name, record)),
    getObject: async () => undefined,
    putObject: async () => {},
    deleteObjects: async () => {},
    isRunning: async () => false,
  };
}
