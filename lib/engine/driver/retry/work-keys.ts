import { known } from "../../../core/known.ts";
import type { JobGraph } from "../../../core/protocol/graph.ts";
import type { RequestId } from "../../../core/protocol/runs.ts";
import type { AskedWork, Ledger, WorkOutcome } from "../../../core/protocol/work.ts";
import { shortHash } from "../../../core/short-hash.ts";
import type { ProgramRequest, Turn } from "../../replay/sandbox.ts";
import { outcomeIndex, type RunRound } from "../run-state.ts";
import { keyOf } from "./ledger.ts";

// A retry keeps work whose key it finds in its ledger, so a key must stand for all that the work could depend on.
//
// What the program itself asks for may depend on anything that it has seen, through variables that its functions
// capture. So that key is a hash of the whole history: every request so far, and every outcome, in order.
//
// The later steps and jobs of one action depend only on that action's earlier outcomes, and their keys hash only those.
// So a save that was under way beside a failure is still recognised when the failure does not happen again.
//
// Functions and line numbers are in no key, which is what lets mended code keep the old code's work.

/** Records a turn's outcome in the ledger, and gives each of its requests a key. */
export function noteWork(round: RunRound, { outcome, isAsBefore, requests }: Turn): readonly AskedWork[] {
  const { ledger, spec } = round.state;
  const position = outcomeIndex(round.state);
  const parentKey = outcome && keyOf(ledger, outcome.request);
  let settled: { request: RequestId; outcome: WorkOutcome } | undefined;
  if (outcome && parentKey !== undefined) {
    const runId = known(spec).id;
    const before = isAsBefore ? ledger.work.get(parentKey)?.outcome : undefined;
    const failed = "error" in outcome.result || requests.some((each) => each.type === "mention" && each.isFailure);
    const token = before?.token ?? shortHash(`${runId}/${position}`);
    settled = {
      request: outcome.request,
      outcome: { runId, position, failed, token },
    };
  }
  const cause = shortHash(`${parentKey}/${settled?.outcome.token}`);
  const { asked, history } = nameRequests(ledger, requests, cause, ledger.work.get(parentKey ?? "")?.folder);
  round.record({ type: "WorkNoted", settled, asked, history });
  return asked;
}

function nameRequests(
  ledger: Ledger,
  requests: readonly ProgramRequest[],
  cause: string,
  parentFolder: string | undefined,
): { asked: AskedWork[]; history: string } {
  const asked: AskedWork[] = [];
  let history = shortHash(ledger.history + cause);
  /** Absent once the program's own code has run in this turn. */
  let withinAction: string | undefined = cause;
  let folder = parentFolder;
  let next: Pick<AskedWork, "commits" | "again"> = {};
  const fold = (text: string): string => {
    history = shortHash(history + text);
    if (withinAction !== undefined) withinAction = shortHash(withinAction + text);
    return withinAction ?? history;
  };

  for (const each of requests) {
    if (each.type === "mention") {
      if (each.byProgram) withinAction = folder = undefined;
      if (each.about !== undefined) fold(each.about);
      next = { commits: each.commits ?? next.commits, again: each.again ?? next.again };
    } else if (each.type === "temporary") {
      folder = each.folder;
    } else if (each.type === "job") {
      const key = fold(shapeOf(each.graph));
      const holds = each.graph.name === "checkpoint" ? "scratch" : folder === undefined ? undefined : "files";
      asked.push({ request: { type: "job", id: each.id }, key, holds, folder });
      next = {};
    } else if (each.type === "step" || each.type === "delayedStep" || each.type === "backgroundStep") {
      const key = fold(`step ${each.name}`);
      const atomic = each.type === "step" && each.atomic;
      asked.push({ request: { type: "step", id: each.id }, key, folder, atomic, ...next });
      next = {};
    }
  }
  return { asked, history };
}

/** Without what changes no result: lines, caching, places and pools. */
function shapeOf({ name, rdds, finalRddId, partitions }: JobGraph): string {
  const lineage = rdds.map((rdd) => [rdd.id, rdd.name, rdd.numPartitions, rdd.dependencies]);
  return JSON.stringify([name, lineage, finalRddId, partitions]);
}
