import { known } from "../../../core/known.ts";
import type { RunFact } from "../../../core/protocol/facts.ts";
import type { RequestId } from "../../../core/protocol/runs.ts";
import type { AccumulatorValues, TaskSuccess } from "../../../core/protocol/tasks.ts";
import type { FinishedTask, Ledger, Work } from "../../../core/protocol/work.ts";
import type { RunState } from "../run-state.ts";
import { hasMoreThanOutput, remarksOf } from "./remarks.ts";

type FactOf<Type> = Extract<RunFact, { type: Type }>;

/** Absent for what was asked for before runs had ledgers. */
export function keyOf(ledger: Ledger, request: RequestId): string | undefined {
  return ledger.pending.get(nameOf(request));
}

export function workOf(ledger: Ledger, request: RequestId): Work | undefined {
  return ledger.work.get(keyOf(ledger, request) ?? "");
}

function nameOf({ type, id }: RequestId): string {
  return `${type} ${id}`;
}

/** Must run before the fact's other effects are applied. */
export function applyToLedger(state: RunState, fact: RunFact): void {
  const { ledger } = state;
  switch (fact.type) {
    case "RetryBegan":
      retryBegan(state, fact);
      break;
    case "WorkNoted":
      workNoted(ledger, fact);
      break;
    case "WorkKept":
      addTo(state.accumulators, fact.added);
      for (const [shuffleId, maps] of fact.counted ?? []) {
        ledger.counted.set(shuffleId, new Map(maps));
        for (const amounts of maps.values()) addTo(state.accumulators, amounts);
      }
      break;
    case "JobStarted":
      jobStarted(state, fact);
      break;
    case "TasksSucceeded":
      tasksSucceeded(state, fact);
      break;
    case "TasksSalvaged":
      for (const success of fact.successes)
        tasksOf(ledger, known(ledger.stages.get(fact.stageId))).set(success.partition, finished(success));
      break;
    case "JobEnded":
      if (!fact.error) for (const id of known(state.jobs.get(fact.jobId)).stageIds) forgetStage(state, id);
      break;
    case "RunEnded":
      ledger.keptUntil = fact.keptUntil;
      break;
  }
}

function retryBegan({ ledger, temporaries }: RunState, fact: FactOf<"RetryBegan">): void {
  const { work, tasks } = known(fact.done);
  for (const [key, each] of work) {
    ledger.work.set(key, each);
    if (each.commits) ledger.unmetCommits.add(key);
  }
  for (const [key, each] of tasks) ledger.tasks.set(key, new Map(each));
  ledger.keptUntil = fact.keptUntil;
  ledger.inheritedFolders.push(...fact.temporaries);
  temporaries.push(...fact.temporaries);
}

function workNoted(ledger: Ledger, { settled, asked, history, actions = new Map() }: FactOf<"WorkNoted">): void {
  ledger.history = history;
  for (const [action, hash] of actions) ledger.actions.set(action, hash);
  if (settled) {
    const key = known(keyOf(ledger, settled.request));
    const work = { ...ledger.work.get(key), outcome: settled.outcome };
    const tasks = settled.outcome.failed ? undefined : ledger.tasks.get(key);
    if (tasks) ledger.tasks.delete(key);
    ledger.work.set(key, tasks ? { ...work, added: sumOf(tasks), remarks: remarksOf(tasks.values()) } : work);
    ledger.pending.delete(nameOf(settled.request));
  }
  for (const { request, key, ...work } of asked) {
    ledger.pending.set(nameOf(request), key);
    ledger.unmetCommits.delete(key);
    ledger.work.set(key, {
      ...work,
      ...ledger.work.get(key),
      ...(work.action !== undefined && { action: work.action }),
    });
  }
}

function jobStarted({ ledger, shuffles }: RunState, { job, stages }: FactOf<"JobStarted">): void {
  const jobKey = keyOf(ledger, { type: "job", id: job.id });
  if (jobKey === undefined) return;
  for (const { id, shuffleId } of stages) {
    // A shuffle belongs to the job whose view of the program its maps take.
    if (shuffleId !== undefined && !shuffles.get(shuffleId)?.hasBeenWhole) {
      const [before = "", key] = [ledger.shuffles.get(shuffleId), `${jobKey}/${shuffleId}`];
      for (const [partition, task] of ledger.tasks.get(before) ?? []) tasksOf(ledger, key).set(partition, task);
      ledger.tasks.delete(before);
      ledger.shuffles.set(shuffleId, key);
    }
    const key = shuffleId === undefined ? jobKey : ledger.shuffles.get(shuffleId);
    if (key !== undefined) ledger.stages.set(id, key);
  }
}

function tasksSucceeded(state: RunState, { stageId, successes }: FactOf<"TasksSucceeded">): void {
  const { ledger } = state;
  const key = ledger.stages.get(stageId);
  if (key === undefined) return;
  const { shuffleId } = known(state.stages.get(stageId));
  const tasks = tasksOf(ledger, key);
  const counted = ledger.counted.get(shuffleId ?? -1);
  for (const success of successes) {
    const { partition } = success;
    if (shuffleId === undefined) tasks.set(partition, finished(success));
    else if (hasMoreThanOutput(success)) tasks.set(partition, { ...finished(success), value: undefined });
    else tasks.delete(partition);
    addTo(state.accumulators, counted?.get(partition), -1);
    counted?.delete(partition);
  }
  if (tasks.size === 0) ledger.tasks.delete(key);
}

function forgetStage({ ledger, stages }: RunState, id: number): void {
  if (stages.get(id)?.jobIds.size === 1) ledger.stages.delete(id);
}

function tasksOf(ledger: Ledger, key: string): Map<number, FinishedTask> {
  const tasks = ledger.tasks.get(key) ?? new Map<number, FinishedTask>();
  ledger.tasks.set(key, tasks);
  return tasks;
}

function finished({ value, executorId, host, accumulators, warnings, skipped }: TaskSuccess): FinishedTask {
  return { value, executorId, host, accumulators, ...(warnings && { warnings }), ...(skipped && { skipped }) };
}

function sumOf(tasks: ReadonlyMap<number, FinishedTask>): AccumulatorValues {
  const sum = new Map<number, number>();
  for (const { accumulators } of tasks.values()) addTo(sum, accumulators);
  return sum;
}

function addTo(totals: Map<number, number>, amounts: AccumulatorValues | undefined, sign: 1 | -1 = 1): void {
  for (const [id, amount] of amounts ?? []) totals.set(id, (totals.get(id) ?? 0) + sign * amount);
}
