import { deepStrictEqual } from "node:assert";
import type { RunFact } from "../../../lib/core/protocol/facts.ts";
import { statusOfStage } from "../../../lib/engine/driver/dag-scheduler.ts";
import type { RunCommand, RunState } from "../../../lib/engine/driver/run-state.ts";

const same = (kept: unknown, recomputed: unknown, what: string) =>
  deepStrictEqual(kept, recomputed, `${what} is wrong`);

/** One test has 10,000 stages, too many to search for each. */
function groupBy<T>(items: readonly T[], keysOf: (item: T) => readonly unknown[]) {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    for (const key of keysOf(item)) groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return (key: unknown) => groups.get(key) ?? [];
}

/** Works out each counter and index afresh from all that has happened, without the reducer, and throws where one differs. */
export function validate(state: RunState, facts: readonly RunFact[], commands: readonly RunCommand[]) {
  const byType = groupBy(facts, ({ type }) => [type]);
  const byStage = groupBy(facts, (fact) => ("stageId" in fact ? [fact.stageId] : []));
  const all = <Type extends RunFact["type"]>(type: Type) => byType(type) as Extract<RunFact, { type: Type }>[];

  same(state.position, commands.filter(({ type }) => type === "StoreOutcome").length, "position");
  same(state.lettersSent, all("LetterSent").length, "lettersSent");
  const sinceTurn = facts.slice(facts.findLastIndex(({ type }) => type === "TurnEnded") + 1);
  same(state.unfinishedTurns, sinceTurn.filter(({ type }) => type === "TurnStarted").length, "unfinishedTurns");

  const settled = all("TurnEnded").map(({ settled }) => `${settled?.type} ${settled?.id}`);
  const ready = facts
    .flatMap((fact) =>
      fact.type === "JobEnded"
        ? `job ${fact.jobId}`
        : fact.type === "StepRequested" || fact.type === "StepEnded"
          ? `step ${fact.stepId}`
          : [],
    )
    .filter((request) => !settled.includes(request));
  same(
    state.ready.map(({ request }) => `${request.type} ${request.id}`),
    ready,
    "ready",
  );
  same(
    [...state.steps.keys()].map((id) => `step ${id}`),
    ready.filter((each) => each.startsWith("step")),
    "steps",
  );

  const timesOf = (type: "StepStarted" | "StepEnded", id: number) =>
    all(type).filter(({ stepId }) => stepId === id).length;
  same(
    [...state.backgroundSteps].map(([id, { starts }]) => [id, starts]),
    all("BackgroundStepRequested").flatMap(({ stepId: id }) =>
      timesOf("StepEnded", id) ? [] : [[id, timesOf("StepStarted", id)]],
    ),
    "backgroundSteps",
  );

  const ended = all("JobEnded").map(({ jobId }) => jobId);
  const jobs = all("JobStarted").flatMap(({ job }) => (ended.includes(job.id) ? [] : [job]));
  const created = all("JobStarted").flatMap(({ stages }) => stages);
  const jobsOf = groupBy(jobs, ({ stageIds }) => stageIds);
  const usersOf = (stageId: number) => jobsOf(stageId).map(({ id }) => id);
  const stages = created.filter(({ id }) => usersOf(id).length > 0);
  same(
    [...state.jobs.keys()],
    jobs.map(({ id }) => id),
    "jobs",
  );
  same(state.stagesCreated, created.length, "stagesCreated");
  same(
    [...state.stages.keys()],
    stages.map(({ id }) => id),
    "stages",
  );

  for (const stage of state.stages.values()) {
    same([...stage.jobIds], usersOf(stage.id), "jobIds");
    const own = byStage(stage.id);
    const last = own.findLast((fact) => fact.type === "StageSubmitted" || fact.type === "StageCompleted");
    same(stage.runningAttempt, last?.type === "StageSubmitted" ? last.attempt : undefined, "runningAttempt");
    if (last) same(stage.nextAttempt, last.attempt + 1, "nextAttempt");
    const sinceSuccess = own.slice(own.findLastIndex((fact) => fact.type === "StageCompleted" && !fact.failure) + 1);
    const failedAt = sinceSuccess.flatMap((fact) =>
      fact.type === "FetchFailureTallied" ? `${fact.shuffleId}/${fact.mapIndex}` : [],
    );
    const tally = failedAt.map((output) => [output, failedAt.filter((other) => other === output).length] as const);
    same(stage.fetchFailures, new Map(tally), "fetchFailures");
    same(
      stage.needs,
      new Set(own.flatMap((fact) => (fact.type === "FetchFailureTallied" ? fact.shuffleId : []))),
      "needs",
    );
  }

  // The driver looks only at what a round has touched. This looks at everything.
  for (const job of state.ending ? [] : state.jobs.values()) {
    const wanted = new Set(job.measured ?? job.stageIds.slice(-1));
    for (const id of wanted) {
      const status = statusOfStage(state, state.stages.get(id));
      same(status.type === "runnable", false, `leaving stage ${id} unsubmitted`);
      for (const parent of status.parents ?? []) wanted.add(parent.id);
    }
  }

  const writersOf = groupBy(stages, ({ shuffleId }) => [shuffleId]);
  for (const [shuffleId, shuffle] of state.shuffles) {
    same(shuffle.stageId, writersOf(shuffleId)[0]?.id, "stageId");
    const written = all("TasksSucceeded")
      .filter(({ stageId }) => created[stageId].shuffleId === shuffleId)
      .flatMap(({ successes }) => successes.map(({ partition }) => partition));
    const lost = all("MapOutputLost").flatMap((fact) => (fact.shuffleId === shuffleId ? fact.mapIndex : []));
    const times = (list: number[], index: number) => list.filter((each) => each === index).length;
    const present = written.filter((index) => times(written, index) > times(lost, index));
    same(new Set(shuffle.outputs.keys()), new Set(present), "outputs");
    same(new Set(shuffle.checksums.keys()), new Set(written), "checksums");
  }

  const isHeld = (partitions: Map<number, readonly unknown[]>) =>
    partitions.size > 0 && [...partitions.values()].every((holders) => holders.length > 0);
  same([...state.cacheLocs.values()].every(isHeld), true, "cacheLocs");
}
