import type { RemovalCause } from "../../core/protocol/facts.ts";
import type { TaskEndReason } from "../../core/protocol/tasks.ts";

/** What an executor did, to follow "its executor". */
export const REMOVALS: Readonly<Record<RemovalCause, string>> = {
  timeout: "reached its time limit",
  memory: "ran out of memory",
  crash: "stopped sending heartbeats",
  neverStarted: "never started",
  idle: "left when idle",
  left: "left",
  excluded: "was excluded for its failures",
  restart: "was lost when the run was interrupted",
};

export function describeReason(reason: TaskEndReason): string {
  switch (reason.type) {
    case "Success":
      return "Succeeded";
    case "ExceptionFailure":
      return `${reason.error.name}: ${reason.error.message}`;
    case "FetchFailed":
      return `Could not read the output of map task ${reason.mapIndex}: ${reason.message}`;
    case "TaskKilled":
      return `Killed because ${reason.why}`;
    case "TaskReturned":
      return "Returned to the queue before it started";
    case "TaskTimedOut":
      return "Stopped when its executor reached its time limit";
    case "ExecutorLostFailure":
      return `Its executor ${REMOVALS[reason.cause]}`;
  }
}
