import type { RunFact, SchedulerFact } from "../../../lib/core/protocol/facts.ts";
import type { Cloud } from "../world/cloud.ts";
import type { Audit } from "./audit.ts";

/** Map outputs that one failed fetch shows to be gone. */
const MASS_LOSS = 4;

/** Notes the situations that a simulation gets into. Faults that brought none about would prove nothing. */
export function noteSituations({ around, blobs, onTask, offersQueue }: Cloud, audit: Audit): void {
  let lostInARow = 0;
  /** `run rdd` for each RDD that a job has seen with parents. */
  const derived = new Set<string>();
  audit.onFact.push((fact, runId) => {
    for (const { id, dependencies } of fact.type === "JobStarted" ? fact.rdds : []) {
      if (dependencies.length > 0) derived.add(`${runId} ${id}`);
      else if (derived.has(`${runId} ${id}`)) around.reached.add("a job on a checkpoint");
    }
    const situation = situationOf(fact);
    if (situation) around.reached.add(situation);
    lostInARow = fact.type === "MapOutputLost" ? lostInARow + 1 : 0;
    if (lostInARow === MASS_LOSS) around.reached.add("a mass loss of shuffle objects");
    const isMerging = fact.type === "JobStarted" && fact.rdds.some(({ name }) => name?.includes("merging blocks"));
    if (isMerging) around.reached.add("a two-hop shuffle");
    if (fact.type === "MapOutputLost" && around.reached.has("a two-hop shuffle"))
      around.reached.add("a two-hop shuffle that lost output");
  });
  offersQueue.watchers.push((body) => {
    if (body.includes('"sent":2')) around.reached.add("a reminder that woke a driver");
  });
  onTask.push((_runId, _request, result) => {
    if (result?.metrics?.bytesSpilled) around.reached.add("a spill");
  });
  blobs.watchers.push((key, bytes) => {
    if (key.endsWith("-snapshot")) around.reached.add(bytes ? "a snapshot" : "dropped entries");
  });
}

function situationOf(fact: SchedulerFact | RunFact): string | false {
  switch (fact.type) {
    case "RunSubmitted":
      return "input" in fact.spec.args && "a triggered run";
    case "RunParked":
      return "a parked run";
    case "RunQueued":
      return fact.group !== undefined && "a run that uploads may join";
    case "AccountCrowded":
      return "executors that left to make room";
    case "ExecutorRemoved":
      return fact.cause !== "idle" && `executor removed (${fact.cause})`;
    case "TaskLaunched":
      return fact.speculative && "a speculative copy";
    case "TaskEnded":
      return fact.reason.type !== "Success" && fact.reason.type;
    case "PartitionCompleted":
      return "a zombie's success";
    case "CacheDropped":
      return fact.executorId !== undefined && "a lost cache";
    case "TaskSetStuck":
      return "an unschedulable task";
    default:
      return false;
  }
}
