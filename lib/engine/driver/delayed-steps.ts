import type { Contested } from "../../core/protocol/runs.ts";
import { LONGEST_PAUSE_SECONDS } from "../../core/runtime.ts";
import { type DelayedStep, type RunRound, type RunState, submit } from "./run-state.ts";

/** A step may run this much early, because the clock of the function that is woken may be behind. */
const EARLY_MS = 500;

/** No function waits: a delayed message wakes the driver, and so does the scheduler now and then. */
export function delayStep(
  round: RunRound,
  stepId: number,
  step: Omit<DelayedStep, "dueAt">,
  waitsFor?: Contested,
): void {
  if (round.state.ending) return;
  const { name, delaySeconds, untilFree } = step;
  round.record({
    type: "StepDelayed",
    stepId,
    name,
    dueAt: round.at + delaySeconds * 1000,
    delaySeconds,
    untilFree,
    waitsFor,
  });
  round.send({ type: "WakeLater", delaySeconds });
}

export function dueSteps({ delayedSteps, parkedOn }: RunState, now: number): [number, DelayedStep][] {
  return [...delayedSteps].filter(([, { dueAt }]) => parkedOn !== undefined || dueAt - EARLY_MS <= now);
}

/**
 * A step whose bookmark is busy keeps waiting without a turn of the program. A turn may need a replay, and many waiting
 * runs replaying at each check would starve the one run that they are waiting for.
 */
export function releaseDueSteps(round: RunRound, busyBookmarks: ReadonlySet<string> = new Set()): void {
  for (const [stepId, step] of dueSteps(round.state, round.at)) {
    if (step.untilFree === undefined || !busyBookmarks.has(step.untilFree)) {
      round.record({ type: "StepRequested", stepId, name: step.name, atomic: false });
    } else if (round.state.parkedOn === undefined) {
      delayStep(round, stepId, { ...step, delaySeconds: Math.min(step.delaySeconds + 1, LONGEST_PAUSE_SECONDS) });
    }
  }
}

/** A run with nothing to do but wait for a bookmark gives up its place, and the scheduler wakes it in its turn. */
export function parkOrGoOn(round: RunRound): void {
  const { ending, jobs, ready, backgroundSteps, delayedSteps, parkedOn } = round.state;
  if (ending) return;
  const isIdle = jobs.size + ready.length + backgroundSteps.size === 0 && delayedSteps.size === 1;
  const bookmark = isIdle ? [...delayedSteps.values()][0]?.untilFree : undefined;
  if (bookmark === parkedOn) return;
  round.record({ type: "Parked", bookmark });
  submit(round, { type: "Park", bookmark });
}
