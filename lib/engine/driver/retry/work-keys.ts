import type { ErrorInfo } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import type { JobGraph } from "../../../core/protocol/graph.ts";
import type { RequestId } from "../../../core/protocol/runs.ts";
import type { AskedWork, Ledger, Replaced, Work, WorkOutcome } from "../../../core/protocol/work.ts";
import type { Mention } from "../../../core/runtime.ts";
import { shortHash } from "../../../core/short-hash.ts";
import type { ProgramRequest, Turn } from "../../replay/sandbox.ts";
import { outcomeIndex, type RunRound } from "../run-state.ts";
import { keyOf } from "./ledger.ts";
import { refuseCommit } from "./refusals.ts";

// A retry keeps work whose key it finds in its ledger, so a key must stand for all that the work could depend on.
//
// What the program itself asks for may depend on anything that it has seen, through variables that its functions
// capture. So that key is a hash of the whole history: every request so far, and every outcome, in order.
//
// The later steps and jobs of one action depend only on how it began, on all that it has asked for and been given since,
// and on the outcome that woke it, which may be of a listing that it shares. Their keys hash only those.
// So a save that was under way beside a failure is still recognised when the failure does not happen again.
//
// Functions and line numbers are in no key, so that a retry with fixed code can reuse the old code's work.

/** Records a turn's outcome in the ledger, and gives each of its requests a key. Returns why a save may not go on. */
export function noteWork(round: RunRound, { outcome, isAsBefore, requests }: Turn): ErrorInfo | undefined {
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
  const { replaced, ...named } = nameRequests(ledger, requests, cause, ledger.work.get(parentKey ?? ""));
  round.record({ type: "WorkNoted", settled, ...named });
  return named.asked.map((each) => refuseCommit(round.state, each, replaced.get(each.key))).find(Boolean);
}

interface Named {
  readonly asked: AskedWork[];
  readonly history: string;
  /** Those that have changed. */
  readonly actions: Map<number, string>;
  /** By key. */
  readonly replaced: Map<string, Replaced | undefined>;
}

function nameRequests(ledger: Ledger, requests: readonly ProgramRequest[], cause: string, parent?: Work): Named {
  const [asked, actions, replaced]: [AskedWork[], Named["actions"], Named["replaced"]] = [[], new Map(), new Map()];
  let history = shortHash(ledger.history + cause);
  /** Absent once the program's own code has run in this turn. */
  let withinAction: string | undefined = cause;
  let folder = parent?.folder;
  let next: Mention = {};
  const foldInto = (action: number | undefined, text: string): string => {
    if (action === undefined) return "";
    const hash = shortHash((actions.get(action) ?? ledger.actions.get(action) ?? history) + text);
    actions.set(action, hash);
    return hash;
  };
  const fold = ({ action }: ProgramRequest, text: string): string => {
    history = shortHash(history + text);
    const own = foldInto(action, text);
    if (withinAction !== undefined) withinAction = shortHash(withinAction + text);
    return withinAction === undefined ? history : shortHash(withinAction + own);
  };

  foldInto(parent?.action, cause);
  for (const each of requests) {
    const { action } = each;
    if (each.type === "mention") {
      const { about, byProgram, ...flags } = each;
      if (byProgram) withinAction = folder = undefined;
      if (about === undefined) foldInto(action, "");
      else fold(each, about);
      next = { ...next, ...flags };
    } else if (each.type === "temporary") {
      folder = each.folder;
    } else if (each.type === "job") {
      const key = fold(each, shapeOf(each.graph));
      const holds = next.holdsScratch ? "scratch" : folder === undefined ? undefined : "files";
      asked.push({ request: { type: "job", id: each.id }, key, action, holds, folder, runsCode: true });
      next = {};
    } else if (each.type === "step" || each.type === "delayedStep" || each.type === "backgroundStep") {
      const key = fold(each, `step ${each.name}`);
      const [atomic, runsCode] = [each.type === "step" && each.atomic, each.type === "backgroundStep"];
      const { commits, again, replaces } = next;
      asked.push({ request: { type: "step", id: each.id }, key, action, folder, atomic, runsCode, commits, again });
      replaced.set(key, replaces);
      next = {};
    }
  }
  return { asked, history, actions, replaced };
}

/** Without what changes no result: lines, caching, places and pools. */
function shapeOf({ name, rdds, finalRddId, partitions }: JobGraph): string {
  const lineage = rdds.map((rdd) => [rdd.id, rdd.name, rdd.numPartitions, rdd.dependencies]);
  return JSON.stringify([name, lineage, finalRddId, partitions]);
}
