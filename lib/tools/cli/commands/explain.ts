import { type ExplainedJob, type ExplainedStage, explainRun } from "../../client/explain-run.ts";
import { planRun } from "../../client/run-plan.ts";
import { plural } from "../../history/units.ts";
import { titleOf } from "../../history/views.ts";
import { pairs } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { toJson } from "../json.ts";
import { print, warn } from "../output.ts";
import { plainLine } from "../plain-text.ts";

export async function explain({ operand: program, options, master }: CommandInput): Promise<void> {
  const asked = {
    args: pairs("arg", options.arg),
    conf: pairs("conf", options.conf),
    assets: options.asset,
    nodeModules: options["node-module"],
  };
  const jobs = await explainRun(planRun({ master }, program, asked, warn));
  if (options.json) return print(toJson(jobs));
  if (jobs.length === 0)
    return print("The program ends without running a job. Only an action, such as count, starts one.");
  return print(jobs.map((job) => jobLines(job).map(plainLine).join("\n")).join("\n\n"));
}

function jobLines({ id, name, callSite, stages }: ExplainedJob): string[] {
  const totals = [
    plural(stages.length, "stage"),
    plural(stages.filter((stage) => stage.writesShuffle).length, "shuffle"),
    plural(
      stages.reduce((sum, stage) => sum + stage.numTasks, 0),
      "task",
    ),
  ];
  return [`Job ${id}: ${titleOf({ name, callSite })}, ${totals.join(", ")}`, ...stages.flatMap(stageLines)];
}

function stageLines({ id, name, callSite, numTasks, parentIds, writesShuffle, rdds }: ExplainedStage): string[] {
  const facts = [
    plural(numTasks, "task"),
    parentIds.length > 0 && `reads ${parentIds.map((parent) => `stage ${parent}`).join(" and ")}`,
    writesShuffle && "writes a shuffle",
  ];
  const steps = rdds.map((rdd) => {
    return `    ${titleOf(rdd)}, ${plural(rdd.numPartitions, "partition")}${rdd.persisted ? ", cached" : ""}`;
  });
  return [`  Stage ${id}: ${titleOf({ name, callSite })}, ${facts.filter(Boolean).join(", ")}`, ...steps];
}
