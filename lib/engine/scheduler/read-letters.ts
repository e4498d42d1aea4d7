import { DEFAULT_CONF } from "../../core/conf/parse-conf.ts";
import { type DriverRequest, type Letter, parseSender, type Report } from "../../core/protocol/letters.ts";
import { addUsage, noUsage, type Usage } from "../../core/protocol/usage.ts";
import { Blamed, forRun } from "./blame.ts";
import { registerExecutor, removeExecutor } from "./executors.ts";
import { failRun, haltRun, resumeRuns } from "./run-lifecycle.ts";
import type { SchedulerRound } from "./scheduler-state.ts";
import { SetIndex } from "./set-index.ts";
import { handleTaskEnd, killTaskSet, stopAttempt, submitTaskSet } from "./task-set-manager.ts";

export type SchedulerLetter = Letter<DriverRequest | Report>;

/** Longer than any function lives, so that no repeat of a forgotten sender's first letter can still be on its way. */
const REMEMBER_SENDERS_MS = 3_600_000;

export function readLetters(round: SchedulerRound, letters: readonly SchedulerLetter[]): void {
  if (letters.length === 0) return;
  round.record({ type: "LettersRead", through: new Map(letters.map(({ sender, number }) => [sender, number])) });
  recordReportedUsage(round, letters);
  for (const letter of letters) {
    const { kind, id } = parseSender(letter.sender);
    try {
      readLetter(round, letter);
    } catch (error) {
      if (error instanceof Blamed) throw error;
      throw new Blamed(kind === "run" ? { runId: id } : { sender: letter.sender }, error);
    }
  }
}

export function forgetSenders(round: SchedulerRound): void {
  const { senders, runs, executors } = round.state;
  const gone = [...senders].flatMap(([sender, { at }]) => {
    const { kind, id } = parseSender(sender);
    return round.at - at > REMEMBER_SENDERS_MS && !(kind === "run" ? runs : executors).has(id) ? [sender] : [];
  });
  if (gone.length > 0) round.record({ type: "SendersForgotten", senders: gone });
}

function readLetter(round: SchedulerRound, { sender, number, news }: SchedulerLetter): void {
  const { kind, id } = parseSender(sender);
  const { runs, executors } = round.state;
  if (kind === "restart") {
    resumeRuns(round);
  } else if (kind === "executor") {
    const executor = executors.get(id);
    if (!news && executor) removeExecutor(round, executor, "crash");
    for (const report of news ?? []) readReport(round, id, report as Report);
  } else if (news) {
    for (const request of news) readDriverRequest(round, id, request as DriverRequest);
  } else {
    if (number === 1) round.record({ type: "RunQueued", runId: id, conf: DEFAULT_CONF });
    const run = runs.get(id);
    if (run)
      failRun(round, run, {
        name: "FlintworkError",
        message: "The scheduler could not read what the run's driver sent.",
      });
  }
}

function readDriverRequest(round: SchedulerRound, runId: string, request: DriverRequest): void {
  if (request.type === "QueueRun") {
    round.record({ ...request, type: "RunQueued", runId });
    return;
  }
  const run = round.state.runs.get(runId);
  if (!run || run.phase === "halted") return;

  switch (request.type) {
    case "SubmitTaskSet":
      submitTaskSet(round, run, request.taskSet);
      break;
    case "Park":
      round.record({ type: "RunParked", runId, bookmark: request.bookmark });
      break;
    case "KillStage":
      for (const set of SetIndex.of(run).ofStage(request.stageId)) killTaskSet(round, run, set, request.why);
      break;
    case "KillTask": {
      const attempt = run.attempts.get(request.taskId);
      if (attempt) stopAttempt(round, run, attempt, "kill", "it was cancelled");
      break;
    }
    case "Unpersist":
      round.record({ type: "RddUnpersisted", runId, rddId: request.rddId });
      break;
    case "DriverUsage":
      round.record({ type: "DriverUsageNoted", runId, usage: request.usage });
      break;
    case "RemoveRun":
      haltRun(round, run);
      break;
    default:
      throw new Error(`Unknown request ${JSON.stringify(request satisfies never)}`);
  }
}

/** Reports of executors that have been removed, and of attempts that have ended, change nothing. */
function readReport(round: SchedulerRound, executorId: string, report: Report): void {
  const executor = round.state.executors.get(executorId);
  if (report.type === "Register") forRun(executor?.runId, () => registerExecutor(round, executorId, report.info));
  if (!executor) return;
  if (report.type === "Draining") round.record({ type: "ExecutorDraining", runId: executor.runId, executorId });
  if (report.type === "Leave") removeExecutor(round, executor, "left");
  if (report.type !== "TaskStart" && report.type !== "TaskEnd") return;

  const run = round.state.runs.get(report.runId);
  const attempt = run?.attempts.get(report.taskId);
  if (!run || attempt?.executorId !== executorId) return;
  forRun(run.id, () => {
    if (report.type === "TaskEnd") handleTaskEnd(round, run, attempt, report);
    else round.record({ ...report, type: "TaskStarted" });
  });
}

/** One fact for each run, however many executors wrote. */
function recordReportedUsage(round: SchedulerRound, letters: readonly SchedulerLetter[]): void {
  const byRun = new Map<string, Usage>();
  for (const news of letters.flatMap((letter) => letter.news ?? [])) {
    if (news.type !== "Usage" || !round.state.runs.has(news.runId)) continue;
    byRun.set(news.runId, addUsage(byRun.get(news.runId) ?? noUsage(), news.usage));
  }
  for (const [runId, usage] of byRun) round.record({ type: "UsageRecorded", runId, usage });
}
