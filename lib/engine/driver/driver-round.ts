import { DEFAULT_CONF, parseConf } from "../../core/conf/parse-conf.ts";
import { ENGINE_VERSION } from "../../core/engine-version.ts";
import { type ErrorInfo, internalError, messageOf } from "../../core/errors.ts";
import { overBudget } from "../../core/protocol/budget.ts";
import type { CarriedWork } from "../../core/protocol/carried-work.ts";
import { type Letter, type Notice, SCHEDULER_ID } from "../../core/protocol/letters.ts";
import type { RunRequest } from "../../core/protocol/runs.ts";
import type { Turn } from "../replay/sandbox.ts";
import { endSteps, type StepResult, startSteps } from "./background-steps.ts";
import { advanceJobs, cancel, cancelJobs, handleTaskSetNews } from "./dag-scheduler.ts";
import { parkOrGoOn, releaseDueSteps } from "./delayed-steps.ts";
import { restartRun } from "./restart/restart-run.ts";
import { beginRetry, inheritedSpec, keepUntil } from "./retry/begin.ts";
import type { EarlierRun } from "./retry/earlier-run.ts";
import { confOf, type RunRound, submit } from "./run-state.ts";
import { taskSetRecord } from "./task-set-record.ts";
import { endTurn, failRun, MAX_UNFINISHED_TURNS, type NextTurn, nextTurn } from "./turns.ts";

// The driver: one for each run. It gives the program its turns, has dag-scheduler.ts make task sets of the jobs that
// the program asks for, and ends the run once the scheduler has let it go.
//
// On each failure:
// - A stage fails, or loses its input: see dag-scheduler.ts. A failed job is an error that the program may catch.
// - The program throws, runs out of time or memory, or the run passes a limit: the run fails. The first cause stands.
// - The driver dies, or its I/O fails: the message comes again, and the program is replayed from what is recorded.
//   Three turns in a row that never end fail the run.
// - A decision throws: nothing is committed. If it throws again, `abandonRun` fails the run with the cause.

/** How the turn that the last round began has gone. One that was abandoned has nothing to say. */
export type TurnResult = { readonly turn: Turn } | { readonly error: ErrorInfo } | undefined;

export interface DriverNews {
  readonly request?: RunRequest;
  /** The run that `request` retries. */
  readonly earlier?: EarlierRun;
  /** Present for a run of an older engine: what it had finished, or why that cannot be read. */
  readonly restart?: { readonly carried?: CarriedWork; readonly error?: ErrorInfo };
  readonly turnResult?: TurnResult;
  readonly stepResults?: readonly StepResult[];
  /** The background steps that this function is running. */
  readonly runningSteps?: ReadonlySet<number>;
  readonly letters?: readonly Letter<Notice>[];
  /** The run's scratch objects, listed when a letter tells of a failed fetch. */
  readonly stored?: ReadonlySet<string>;
  /** Of the bookmarks that due steps wait for, those that another run is working on. */
  readonly busyBookmarks?: ReadonlySet<string>;
  /** Whether this function has the time for a turn of the program. */
  readonly mayTurn: boolean;
  /** Whether it has the time for a background step. */
  readonly mayStartSteps?: boolean;
}

/**
 * All of a driver's decisions. It returns the turn that it has recorded as begun, for the caller to take.
 * The caller also runs each step of which it records `StepStarted`.
 */
export function driverRound(round: RunRound, news: DriverNews): NextTurn | undefined {
  const { state } = round;
  if (news.request && !state.spec) submitRun(round, news.request, news.earlier);
  if (!state.spec || state.endedAt !== undefined) return undefined;

  if (news.restart) restartRun(round, news.restart.carried);
  if (news.restart?.error) failRun(round, news.restart.error);
  if (news.turnResult && "turn" in news.turnResult) endTurn(round, news.turnResult.turn);
  endSteps(round, news.stepResults ?? []);
  if (news.turnResult && "error" in news.turnResult) failRun(round, news.turnResult.error);
  for (const letter of news.letters ?? []) readLetter(round, letter, news.stored);
  checkLimits(round);
  releaseDueSteps(round, news.busyBookmarks);
  if (news.mayStartSteps) startSteps(round, news.runningSteps ?? new Set());

  if (state.ending) cancelJobs(round, () => true, " with its run");
  else advanceJobs(round);
  parkOrGoOn(round);
  const turn = nextTurn(state);
  if (turn && news.mayTurn) round.record({ type: "TurnStarted" });
  if (!turn) windUp(round);
  sealLetter(round);
  return news.mayTurn ? turn : undefined;
}

/**
 * Replaces a `driverRound` that throws. It fails the run and removes it from the scheduler. It touches no job, stage or
 * turn, since the bug may be in any of them.
 */
export function abandonRun(round: RunRound, { request, earlier, letters = [] }: DriverNews, cause: unknown): void {
  const { state } = round;
  // Leave out the run's settings, since they may be what triggers the bug.
  if (request && !state.spec) submitRun(round, { ...request, conf: {}, pools: undefined }, earlier);
  if (!state.spec || state.endedAt !== undefined) return;

  failRun(round, internalError("driver", cause));
  for (const { sender, number, news } of letters) {
    if (sender === SCHEDULER_ID) round.record({ type: "NoticesRead", through: number });
    if (news?.some((notice) => notice.type === "Removed")) round.record({ type: "RemovalConfirmed" });
  }
  windUp(round);
  sealLetter(round);
}

/** All that a round submits goes to the scheduler in one letter. */
function sealLetter(round: RunRound): void {
  const { state } = round;
  const requests = round.commands.flatMap((command) => (command.type === "Submit" ? [command.submission] : []));
  if (requests.length > 0) round.record({ type: "LetterSent" });
  for (const request of requests) {
    // Build the record now only to see whether that throws. It is built again after the commit, where a throw would
    // leave the command unfinished and the run stuck for ever.
    if (request.type === "SubmitTaskSet" && state.stages.has(request.taskSet.stageId))
      taskSetRecord(state, request.taskSet);
  }
}

/** A request with a wrong setting still becomes a run, so that its failure can be seen. */
function submitRun(round: RunRound, request: RunRequest, earlier?: EarlierRun): void {
  let [conf, error]: [typeof DEFAULT_CONF, ErrorInfo?] = [DEFAULT_CONF];
  try {
    conf = parseConf(request.conf);
  } catch (cause) {
    error = { name: "UsageError", message: messageOf(cause) };
  }
  const inherited = earlier && "spec" in earlier ? earlier : undefined;
  if (earlier && "error" in earlier) error = earlier.error;
  if (inherited?.declined) error ??= { name: "RetryError", message: inherited.declined };
  const own = { ...request, conf, engine: ENGINE_VERSION, submittedAt: round.at };
  const spec = inherited ? { ...own, ...inheritedSpec(error ? { ...request, conf: {} } : request, inherited) } : own;
  round.record({ type: "RunSubmitted", spec });
  if (inherited) beginRetry(round, inherited);
  round.send({ type: "StoreSpec" });
  round.send({ type: "StoreSummary" });
  submit(round, {
    type: "QueueRun",
    conf: spec.conf,
    pools: spec.pools,
    ...(spec.group?.merges && { group: spec.group.id }),
  });
  if (error) failRun(round, error);
}

function readLetter(round: RunRound, { sender, number, news }: Letter<Notice>, stored?: ReadonlySet<string>): void {
  if (sender === SCHEDULER_ID) round.record({ type: "NoticesRead", through: number });
  if (!news) failRun(round, { name: "FlintworkError", message: "The driver could not read what the scheduler sent." });
  for (const notice of news ?? []) {
    switch (notice.type) {
      case "Admitted":
        round.record({ type: "RunStarted" });
        round.send({ type: "StoreSummary" });
        break;
      case "Resumed":
        round.record({ type: "RunResumed", interruption: notice.interruption });
        round.send({ type: "StoreSummary" });
        break;
      case "LimitReached":
        failRun(round, notice.error);
        break;
      case "TaskSetNews":
        handleTaskSetNews(round, notice, stored);
        break;
      case "Cancel":
        cancel(round, notice.target);
        break;
      case "CacheLost":
        round.record({ type: "CacheDropped", executorId: notice.executorId });
        break;
      case "Removed":
        round.record({ type: "RemovalConfirmed" });
        break;
    }
  }
}

/**
 * The scheduler enforces the deadline. It checks the budget too, but never hears from a program that only loops over
 * `sc.once`, so the driver checks as well.
 */
function checkLimits(round: RunRound): void {
  const { state } = round;
  const error = overBudget(confOf(state), state.usage);
  if (error) failRun(round, error);
  if (state.unfinishedTurns < MAX_UNFINISHED_TURNS) return;
  const message =
    `The driver stopped ${MAX_UNFINISHED_TURNS} times in a row while it ran the program's body. ` +
    "The usual cause is too little memory. Collect less, or give the driver more memory. Its log has the details.";
  failRun(round, { name: "DriverLostError", message });
}

/** Tasks are stopped before their files are cleared away. */
function windUp(round: RunRound): void {
  const { ending, removal } = round.state;
  if (ending && removal === "none") {
    round.record({ type: "RemovalRequested" });
    submit(round, { type: "RemoveRun" });
  } else if (ending && removal === "confirmed") {
    round.record({ type: "RunEnded", ending, keptUntil: keepUntil(round.state, round.at) });
    round.send({ type: "Finish" });
  }
}
