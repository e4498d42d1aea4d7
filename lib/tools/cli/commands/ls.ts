import { type RunInfo, Runs } from "../../client/runs.ts";
import { formatDuration } from "../../history/units.ts";
import type { CommandInput } from "../command-line.ts";
import { toJson } from "../json.ts";
import { timeOf } from "../lines.ts";
import { note, print } from "../output.ts";
import { table } from "../table.ts";

export async function ls({ options, master }: CommandInput): Promise<void> {
  const list = await Runs.using({ master }, (runs) => runs.list());
  if (options.json) return print(toJson(list));
  if (list.length === 0) return note('There are no runs yet. "flintwork run PROGRAM" starts one.');
  const rows = list.map((run) => [run.id, run.program, statusOf(run), timeOf(run.submittedAt), timeTaken(run)]);
  return print(table(rows, ["RUN", "PROGRAM", "STATUS", "SUBMITTED", "TIME"]));
}

function statusOf({ status, retriedAs }: RunInfo): string {
  return retriedAs ? `${status}, retry ${retriedAs.status}` : status;
}

export function timeTaken({ status, submittedAt, endedAt = Date.now(), interruptedMs = 0 }: RunInfo): string {
  return status === "interrupted" ? "" : formatDuration(endedAt - submittedAt - interruptedMs);
}
