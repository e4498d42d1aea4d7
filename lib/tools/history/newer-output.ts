import type { HistoryEvent } from "../../core/protocol/facts.ts";
import { originOf } from "../../core/protocol/retries.ts";
import type { RunSummary } from "../../core/protocol/runs.ts";
import { asFolder } from "../../data/paths.ts";
import type { RunView } from "./run-view.ts";

/** Each costs the reading of a history. What this misses, the retry finds before it publishes. */
const MAX_RUNS_READ = 10;

export interface RunHistories {
  /** Newest first. */
  summaries(): Promise<readonly Pick<RunSummary, "id" | "program" | "submittedAt">[]>;
  historyOf(runId: string): Promise<readonly HistoryEvent[]>;
}

/** Says so if a later run of the same program has published to a folder that a retry of this one would replace whole. */
export async function findNewerOutput(runs: RunHistories, view: RunView): Promise<string | undefined> {
  const { spec, overwriting, transfers } = view;
  const owed = [...overwriting].filter(
    (folder) => !transfers.some((each) => each.type === "save" && asFolder(each.path) === folder),
  );
  if (!spec || owed.length === 0) return undefined;
  const program = spec.conf["app.name"] ?? spec.program;
  const { id: first, submittedAt: began } = originOf(spec);
  const later = (await runs.summaries()).filter(
    (run) => run.program === program && run.submittedAt > began && !run.id.startsWith(`${first}.retry`),
  );
  for (const { id } of later.slice(0, MAX_RUNS_READ)) {
    for (const event of await runs.historyOf(id)) {
      const saved = event.type === "Transferred" && event.transfer.type === "save" ? event.transfer : undefined;
      if (saved && !saved.isDryRun && saved.files > 0 && owed.some((folder) => asFolder(saved.path).startsWith(folder)))
        return `Run ${id} has since saved to ${saved.path}, and a retry would overwrite that with older rows. Start a new run.`;
    }
  }
  return undefined;
}
