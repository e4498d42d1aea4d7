import type { Conf } from "../conf/settings.ts";
import type { ErrorInfo } from "../errors.ts";
import type { Usage } from "./usage.ts";

/**
 * Lambda's recursive loop detection is off, because a run is a long chain of messages. These limits stop a runaway run
 * instead.
 */
export function overBudget(conf: Conf, usage: Usage, elapsedMs = 0): ErrorInfo | undefined {
  const requests =
    usage.tableReadUnits + usage.tableWriteUnits + usage.queueRequests + usage.blobReads + usage.blobWrites;
  const past = (limit: string): ErrorInfo => ({
    name: "RunLimitError",
    message: `The run went past ${limit}. Raise that setting if the run needs more.`,
  });
  if (elapsedMs > conf["run.timeout"]) return past(`run.timeout (${conf["run.timeout"] / 1000}s)`);
  if (usage.invocations > conf["run.maxInvocations"]) return past(`run.maxInvocations (${conf["run.maxInvocations"]})`);
  if (requests > conf["run.maxRequests"]) return past(`run.maxRequests (${conf["run.maxRequests"]})`);
  return undefined;
}
