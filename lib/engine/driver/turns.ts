import type { ErrorInfo } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { ProgramRequest, Settlement, Turn } from "../replay/sandbox.ts";
import { cancel, startJob } from "./dag-scheduler.ts";
import { delayStep } from "./delayed-steps.ts";
import { owesPublish } from "./restart/restart-run.ts";
import { earlierOutcome, keepJob } from "./retry/keep.ts";
import { noteWork } from "./retry/work-keys.ts";
import { outcomeIndex, type RunRound, type RunState, submit } from "./run-state.ts";
import { recordWarnings } from "./warnings.ts";

/** The run fails after this many turns in a row that kill the driver function. */
export const MAX_UNFINISHED_TURNS = 3;

/** What the program is given next. Its first turn settles nothing. */
export interface NextTurn {
  readonly settle?: Settlement;
  /** Must not be cut short by a cancellation. */
  readonly atomic: boolean;
}

export function nextTurn(state: RunState): NextTurn | undefined {
  if (state.startedAt === undefined || state.unfinishedTurns >= MAX_UNFINISHED_TURNS) return undefined;
  if (state.fingerprint === undefined) {
    if (!state.ending) return { atomic: false };
    return owesPublish(state) ? { atomic: true } : undefined;
  }
  const isAtomic = ({ request }: Settlement): boolean =>
    request.type === "step" && known(state.steps.get(request.id)).atomic;
  // A run that is ending still finishes publishing an output that it has begun to.
  const settle = state.ending ? state.ready.find(isAtomic) : state.ready[0];
  return settle && { settle, atomic: isAtomic(settle) };
}

export function endTurn(round: RunRound, turn: Turn): void {
  const { state } = round;
  const { outcome, fingerprint, logs, requests, exit } = turn;
  const isKept = (outcome && earlierOutcome(state, outcome.request)?.keep) ?? false;
  const refusal = noteWork(round, turn);
  if (outcome) round.send({ type: "StoreOutcome", position: outcomeIndex(state), outcome });
  round.record({ type: "TurnEnded", settled: outcome?.request, fingerprint });
  if (turn.ignoresInput) round.record({ type: "InputIgnored" });
  if (logs.length > 0) round.record({ type: "ProgramLogged", lines: logs });
  if (exit && "error" in exit) failRun(round, exit.error);
  // The program returned, so it succeeds even if a cancellation came while its last output was being published.
  if (exit && "result" in exit && state.ending?.status !== "failed") {
    round.record({ type: "EndingChosen", ending: { status: "succeeded", result: exit.result } });
  }
  if (refusal) failRun(round, refusal);
  else for (const request of requests) handleRequest(round, request, isKept);
}

/** Only the first cause of failure is recorded. */
export function failRun(round: RunRound, error: ErrorInfo): void {
  if (!round.state.ending) round.record({ type: "EndingChosen", ending: { status: "failed", error } });
}

/** `isKept` says that the outcome which the program had just been given was an earlier run's. */
function handleRequest(round: RunRound, request: ProgramRequest, isKept: boolean): void {
  switch (request.type) {
    case "job":
      if (round.state.ending) break;
      startJob(round, request);
      keepJob(round, request.id);
      break;
    case "step":
      round.record({ type: "StepRequested", stepId: request.id, name: request.name, atomic: request.atomic });
      break;
    case "delayedStep":
      // What a retry keeps has been waited for already.
      if (!earlierOutcome(round.state, { type: "step", id: request.id })?.keep)
        delayStep(round, request.id, request, request.waitsFor);
      else round.record({ type: "StepRequested", stepId: request.id, name: request.name, atomic: false });
      break;
    case "backgroundStep": {
      const { id: stepId, name, callSite, carried } = request;
      // One whose result a retry keeps does not run, and is ready at once.
      if (earlierOutcome(round.state, { type: "step", id: stepId })?.keep) {
        round.record({ type: "WorkKept", kept: { type: "step", name, callSite } });
        round.record({ type: "StepRequested", stepId, name, atomic: false });
      } else {
        if (carried) round.record({ type: "WorkKept", kept: { type: "step", name, callSite } });
        round.record({ type: "BackgroundStepRequested", stepId, name, callSite });
        if (carried) round.record({ type: "StepEnded", stepId, ...carried });
      }
      break;
    }
    case "keptSave": {
      const { callSite, added } = request;
      round.record({ type: "WorkKept", kept: { type: "job", name: "the save", callSite }, added });
      break;
    }
    case "overwrite":
      round.record({ type: "OverwriteBegan", folder: request.folder });
      break;
    case "cancel":
      cancel(round, request.target);
      break;
    case "unpersist":
      round.record({ type: "CacheDropped", rddId: request.rddId });
      submit(round, { type: "Unpersist", rddId: request.rddId });
      break;
    case "warning":
      recordWarnings(round, [request]);
      break;
    case "transfer":
      round.record({ type: "Transferred", transfer: request.transfer, ...(isKept && { isKept }) });
      break;
    case "temporary":
      round.record({ type: "TemporaryDeclared", folder: request.folder });
      break;
  }
}
