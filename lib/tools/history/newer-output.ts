import { originOf } from "../../core/protocol/retries.ts";
import { asFolder } from "../../data/paths.ts";
import type { OtherRuns } from "./other-runs.ts";
import type { RunView } from "./run-view.ts";
import type { Sentence } from "./sentence.ts";

/** Each costs the reading of a history. What this misses, the retry finds before it publishes. */
const MAX_RUNS_READ = 10;

/** Says so if a later run of the same program has published to a folder that a retry of this one would replace whole. */
export async function findNewerOutput(runs: OtherRuns, view: RunView): Promise<Sentence | undefined> {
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
    for (const transfer of await runs.transfersOf(id)) {
      const saved = transfer.type === "save" ? transfer : undefined;
      if (saved && !saved.isDryRun && saved.files > 0 && owed.some((folder) => asFolder(saved.path).startsWith(folder)))
        return [
          "Run ",
          { runId: id },
          ` has since saved to ${saved.path}, and a retry would overwrite that with older rows.`,
        ];
    }
  }
  return undefined;
}
