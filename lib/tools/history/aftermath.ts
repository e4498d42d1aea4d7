import { nextRetryId, retryIdOf } from "../../core/protocol/retries.ts";
import type { RunSummary } from "../../core/protocol/runs.ts";
import { isWorthRetrying } from "./describe-work.ts";
import { findNewerOutput } from "./newer-output.ts";
import type { OtherRuns } from "./other-runs.ts";
import type { Interruptible } from "./run-clock.ts";
import type { RunView } from "./run-view.ts";
import type { Sentence } from "./sentence.ts";
import { findTakeovers } from "./takeovers.ts";
import type { TransferView } from "./views.ts";

export type RetryOutcome = Pick<Interruptible<RunSummary>, "id" | "status">;

/** What has become of a run that has stopped. The page, `status` and `retry` all go by this. */
export interface Aftermath {
  readonly transfers: readonly TransferView[];
  /** Its latest retry. */
  readonly retriedAs?: RetryOutcome | undefined;
  /** Why it can no longer be retried or resumed. */
  readonly noRetry?: Sentence | undefined;
  readonly canRetry: boolean;
}

export async function aftermathOf(runs: OtherRuns, view: RunView, isInterrupted = false): Promise<Aftermath> {
  if (view.endedAt === undefined && !isInterrupted) return { transfers: view.transfers, canRetry: false };
  const retriedAs = view.error && (await latestRetryOf(runs, view));
  const { transfers, loss } = await findTakeovers(runs, view);
  if (retriedAs || !(isInterrupted || isWorthRetrying(view))) return { transfers, retriedAs, canRetry: false };
  const why = loss ?? (isInterrupted ? undefined : await findNewerOutput(runs, view));
  return { transfers, noRetry: why && [...why, " Start a new run."], canRetry: !why && !isInterrupted };
}

async function latestRetryOf(runs: OtherRuns, { spec }: RunView): Promise<RetryOutcome | undefined> {
  let latest: RetryOutcome | undefined;
  for (let next = spec && retryIdOf(spec); next !== undefined; next = nextRetryId(next)) {
    const retry = await runs.lookUp(next);
    if (!retry) break;
    latest = { id: retry.id, status: retry.status };
  }
  return latest;
}

/** Adds its latest retry to each run of a list that did not succeed. */
export function withRetries<Run extends RetryOutcome>(runs: readonly Run[]): (Run & { retriedAs?: RetryOutcome })[] {
  const byId = new Map(runs.map((run) => [run.id, run]));
  const retryOf = ({ id, status }: RetryOutcome): RetryOutcome | undefined =>
    status === "failed" || status === "cancelled" ? byId.get(nextRetryId(id)) : undefined;
  return runs.map((run) => {
    let latest = retryOf(run);
    for (let next = latest; next; next = retryOf(next)) latest = next;
    return latest ? { ...run, retriedAs: { id: latest.id, status: latest.status } } : run;
  });
}
