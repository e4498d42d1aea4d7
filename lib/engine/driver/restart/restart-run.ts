import { ENGINE_VERSION } from "../../../core/engine-version.ts";
import { known } from "../../../core/known.ts";
import type { CarriedWork } from "../../../core/protocol/carried-work.ts";
import { cancelJobs } from "../dag-scheduler.ts";
import type { RunRound, RunState } from "../run-state.ts";
import { recordWarnings } from "../warnings.ts";

// This engine cannot replay what an older one recorded. So the run keeps its id, its place in the scheduler and its
// history, and its program starts again from the top. `lib/engine/replay/carried.ts` gives it what it had finished.

/** A run that is ending needs no more turns, unless it has an output to finish. */
export function needsRestart({ spec, endedAt, ending, steps }: RunState): boolean {
  if (!spec || spec.engine === ENGINE_VERSION || endedAt !== undefined) return false;
  return !ending || [...steps.values()].some(({ atomic }) => atomic);
}

/** Whether a run that has started again has yet to finish an output, even if it is ending. */
export function owesPublish({ spec }: RunState): boolean {
  return spec?.carried?.hasEnded === false && spec.carried.saves.some(({ state }) => state === "publishing");
}

export function restartRun(round: RunRound, carried: CarriedWork | undefined): void {
  const { spec, position, fingerprint } = round.state;
  const { firstOutcome = 0, ...rest } = known(spec);
  cancelJobs(round, () => true, ", as Flintwork was upgraded");
  round.record({
    type: "RunRestarted",
    spec: { ...rest, engine: ENGINE_VERSION, firstOutcome: firstOutcome + position, carried },
  });
  round.send({ type: "StoreSpec" });
  const message =
    "Flintwork was upgraded while this run was under way, so its program started again. The run keeps its sc.once " +
    "results and finished saves. It lists its input again and recomputes everything else.";
  if (fingerprint !== undefined) recordWarnings(round, [{ topic: "upgrade", message }]);
}
