import { UsageError } from "../../../core/errors.ts";
import type { CancelTarget } from "../../../core/protocol/graph.ts";
import { cancelRun } from "../../client/cancel-run.ts";
import { Runs } from "../../client/runs.ts";
import { type Options, wholeNumber } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { toJson } from "../json.ts";
import { note, print } from "../output.ts";

export async function cancel({ operand: id, options, place }: CommandInput): Promise<void> {
  const target = targetOf(options);
  await Runs.using(place, async (runs) => {
    await cancelRun(runs, id, target);
    const info = await runs.info(await runs.find(id));
    if (info.status === "cancelled") note(`Run ${id} is cancelled`);
    else if (target.type === "run" || info.endedAt) note(`Run ${id} has already ${info.status}`);
    else note(`Asked run ${id} to cancel that ${target.type}`);
    if (options.json) await print(toJson(info));
  });
}

function targetOf({ job, stage, group, task }: Options): CancelTarget {
  if ([job, stage, group, task].filter((given) => given !== undefined).length > 1) {
    throw new UsageError("Give only one of --job, --stage, --group and --task");
  }
  if (job !== undefined) return { type: "job", jobId: wholeNumber("job", job) };
  if (stage !== undefined) return { type: "stage", stageId: wholeNumber("stage", stage) };
  if (task !== undefined) return { type: "task", taskId: wholeNumber("task", task) };
  return group === undefined ? { type: "run" } : { type: "group", group };
}
