import type { OtherRuns } from "./other-runs.ts";
import type { RunView } from "./run-view.ts";
import type { Sentence } from "./sentence.ts";
import type { Wait } from "./views.ts";

/** A program may have thousands of `sc.once` calls under way. */
const MAX_WAITS_SHOWN = 5;

/** What a run is waiting for, other than its jobs, or what it was still waiting for when it was stopped. */
export async function waitsOf({ bookmarks }: OtherRuns, view: RunView, isInterrupted = false): Promise<Sentence[]> {
  if (view.status === "succeeded") return [];
  if (view.status === "waiting" && !isInterrupted) return [describeQueue(view)];
  const isLive = view.status === "running" && !isInterrupted;
  const waits = [...view.waits.values()];
  const shown = await Promise.all(
    waits.slice(0, MAX_WAITS_SHOWN).map(async (wait) => {
      const holder = isLive && wait.type === "bookmark" ? await bookmarks.holderOf(wait.name) : undefined;
      return describeWait(wait, isLive, holder === view.spec?.id ? undefined : holder);
    }),
  );
  return waits.length > shown.length ? [...shown, [`And for ${waits.length - shown.length} more.`]] : shown;
}

export function describeWait(wait: Wait, isLive = true, holder?: string): Sentence {
  const waiting = isLive ? "Waiting for " : "When it stopped, it was waiting for ";
  if (wait.type === "once") return [`${waiting}sc.once("${wait.name}") at ${wait.callSite} to return.`];
  const what = wait.type === "bookmark" ? `the bookmark ${wait.name}` : wait.name.replace(/\/$/, "");
  return [waiting, ...(holder ? ["run ", { runId: holder }] : ["another run"]), ` to finish with ${what}.`];
}

export function describeQueue({ spec }: RunView): Sentence {
  const upload = spec?.group?.merges ? ", and the run for the previous upload has ended" : "";
  return [`Waiting to start. It starts when fewer than maxActiveRuns runs are active${upload}.`];
}
