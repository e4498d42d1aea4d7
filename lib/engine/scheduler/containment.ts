import { internalError, messageOf } from "../../core/errors.ts";
import type { SchedulerFact } from "../../core/protocol/facts.ts";
import { parseSender } from "../../core/protocol/letters.ts";
import { Round } from "../../state/journal/round.ts";
import { Blamed } from "./blame.ts";
import type { SchedulerLetter } from "./read-letters.ts";
import { schedulerMachine } from "./scheduler-machine.ts";
import { type SchedulerInputs, schedulerRound } from "./scheduler-round.ts";
import type { SchedulerCommand, SchedulerRound, SchedulerState } from "./scheduler-state.ts";

/** What a round must leave out in order to finish without throwing. */
interface LeftOut {
  /** By run id, with what was thrown. */
  readonly runs: ReadonlyMap<string, unknown>;
  /** Executors whose letters are treated as unreadable, so that they get replaced. */
  readonly senders: ReadonlySet<string>;
}

/**
 * Replaces `schedulerRound` after that has thrown. It tries the round on copies of the state until it knows which runs
 * cause the throw, then fails those and serves the rest. It keeps no memory, so it also works in a cold function.
 */
export function containedRound(round: SchedulerRound, inputs: SchedulerInputs): void {
  const runs = new Map<string, unknown>();
  const senders = new Set<string>();
  const rehearse: Rehearse = (without) => {
    try {
      const copy = new Round<SchedulerState, SchedulerFact, SchedulerCommand>(
        schedulerMachine,
        structuredClone(round.state),
        round.at,
      );
      roundWithout(copy, inputs, { runs: without, senders });
      return undefined;
    } catch (error) {
      return { error };
    }
  };

  for (let failure = rehearse(runs); failure; failure = rehearse(runs)) {
    const { error } = failure;
    const { culprit, cause } = error instanceof Blamed ? error : { culprit: undefined, cause: error };
    if (culprit && "runId" in culprit && !runs.has(culprit.runId)) runs.set(culprit.runId, cause);
    else if (culprit && "sender" in culprit && !senders.has(culprit.sender)) senders.add(culprit.sender);
    else runs.set(findByElimination(runIdsIn(round.state, inputs), runs, cause, rehearse), cause);
  }
  roundWithout(round, inputs, { runs, senders });
}

type Rehearse = (without: LeftOut["runs"]) => { readonly error: unknown } | undefined;

/**
 * For a throw from code that looks at all runs at once. Removes runs, newest first, and blames the one whose removal
 * stops the throw. If it still throws with no runs, no run is to blame, and the error is rethrown.
 */
function findByElimination(
  runIds: readonly string[],
  failed: LeftOut["runs"],
  cause: unknown,
  rehearse: Rehearse,
): string {
  const without = new Map(failed);
  for (const runId of runIds.filter((id) => !failed.has(id)).reverse()) {
    const failure = rehearse(without.set(runId, cause));
    const thrown = failure?.error instanceof Blamed ? failure.error.cause : failure?.error;
    if (!failure || messageOf(thrown) !== messageOf(cause)) return runId;
  }
  throw cause;
}

/** The runs that are known, and those that these letters bring. */
function runIdsIn(state: SchedulerState, { letters }: SchedulerInputs): string[] {
  const arriving = letters.filter(({ number }) => number === 1).flatMap(({ sender }) => runWriting(sender) ?? []);
  return [...new Set([...state.runs.keys(), ...arriving])];
}

function runWriting(sender: string): string | undefined {
  const { kind, id } = parseSender(sender);
  return kind === "run" ? id : undefined;
}

function roundWithout(round: SchedulerRound, inputs: SchedulerInputs, { runs, senders }: LeftOut): void {
  for (const [runId, cause] of runs) evictRun(round, runId, cause);
  const letters = inputs.letters.map((letter): SchedulerLetter => {
    const runId = runWriting(letter.sender);
    if (runId !== undefined && runs.has(runId)) return { ...letter, news: [] };
    return senders.has(letter.sender) ? { ...letter, news: undefined } : letter;
  });
  schedulerRound(round, { ...inputs, letters });
}

/**
 * Fails a run and forgets it without the usual steps, since the bug may be in any of them. Its executors are declared
 * lost, which stops its tasks without touching their task sets.
 */
function evictRun(round: SchedulerRound, runId: string, cause: unknown): void {
  for (const { id: executorId, shard, runId: serves } of [...round.state.executors.values()]) {
    if (serves !== runId) continue;
    round.record({ type: "ExecutorRemoved", runId, executorId, cause: "crash" });
    round.send({ type: "Dismiss", executorId, shard, runId, lost: "crash" });
  }
  const sent = round.state.runs.get(runId)?.noticesSent ?? 0;
  const error = internalError("scheduler", cause);
  round.send({ type: "Notify", runId, number: sent + 1, notice: { type: "LimitReached", error } });
  round.send({ type: "Notify", runId, number: sent + 2, notice: { type: "Removed" } });
  round.record({ type: "RunRemoved", runId });
}
