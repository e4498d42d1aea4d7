import type { ErrorInfo } from "../../core/errors.ts";
import type { StepEnd } from "../replay/sandbox.ts";
import type { RunRound } from "./run-state.ts";
import { failRun, MAX_UNFINISHED_TURNS } from "./turns.ts";

// `sc.once` runs in the background: in the driver's sandbox, but beside the turns, so that jobs and other steps go on.
// Flintwork's own steps run inside a turn instead, one at a time and in order.
//
//   requested ──▶ started ──▶ ended ──▶ given to the program in a turn, as a job's result is
//                    │ ▲
//                    └─┘ its driver died

/** How a background step ended. An `error` fails the run, and the program cannot catch it. */
export type StepResult = { readonly stepId: number } & ({ readonly end: StepEnd } | { readonly error: ErrorInfo });

export function endSteps(round: RunRound, results: readonly StepResult[]): void {
  for (const result of results) {
    if (!round.state.backgroundSteps.has(result.stepId)) continue;
    if ("error" in result) {
      failRun(round, result.error);
      continue;
    }
    const { logs, ...ending } = result.end;
    if (logs.length > 0) round.record({ type: "ProgramLogged", lines: logs });
    round.record({ type: "StepEnded", stepId: result.stepId, ...ending });
  }
}

/** Records as started the steps that this function is not running yet. None starts once the run is ending. */
export function startSteps(round: RunRound, running: ReadonlySet<number>): void {
  const due = [...round.state.backgroundSteps].filter(([stepId]) => !running.has(stepId));
  const [, deadly] = due.find(([, { starts }]) => starts >= MAX_UNFINISHED_TURNS) ?? [];
  if (deadly) {
    const message =
      `The driver stopped ${MAX_UNFINISHED_TURNS} times in a row while it ran the step "${deadly.name}". ` +
      "The usual cause is too little memory. Read less, or give the driver more memory. Its log has the details.";
    failRun(round, { name: "DriverLostError", message });
  }
  if (!round.state.ending) for (const [stepId] of due) round.record({ type: "StepStarted", stepId });
}
