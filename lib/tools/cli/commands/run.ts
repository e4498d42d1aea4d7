import { FlintworkError } from "../../../core/errors.ts";
import { loadPrices } from "../../client/prices.ts";
import { planRun, type RunPlan } from "../../client/run-plan.ts";
import { Runs } from "../../client/runs.ts";
import { type Start, withRun } from "../../client/start-run.ts";
import type { StoredRun } from "../../client/stored-run.ts";
import { aftermathOf } from "../../history/aftermath.ts";
import { costOf } from "../../history/cost.ts";
import { closingLines, isWorthRetrying } from "../../history/describe-work.ts";
import { textOf } from "../../history/sentence.ts";
import { pairs } from "../arguments.ts";
import type { CommandInput } from "../command-line.ts";
import { catchInterrupts, type Interrupts, unlessLeft, whenAborted } from "../interrupts.ts";
import { toJson } from "../json.ts";
import { summaryLine } from "../lines.ts";
import { closeWith, note, print, warn } from "../output.ts";
import { printResult } from "../print-result.ts";
import { Progress } from "../progress.ts";
import { keptLines, noRetryLine, retryHint } from "../retry-lines.ts";
import { openScreen } from "../screen.ts";

export async function run(input: CommandInput): Promise<void> {
  const { operand: program, options, place } = input;
  const shipping = { assets: options.asset, nodeModules: options["node-module"] };
  const conf = { ...pairs("conf", options.conf), ...(options["dry-run"] && { "run.dryRun": "true" }) };
  const asked = { ...shipping, args: pairs("arg", options.arg), conf, id: options.id };
  if (options.detach) {
    const { detachRun } = await import("../../client/detach.ts");
    const id = await detachRun({ place, program, options: asked }, warn);
    return print(options.json ? toJson({ id }) : id);
  }
  await runAndPrint(planRun(place, program, asked, warn), input);
}

export async function runAndPrint(plan: RunPlan, { options, master, masterUrl }: CommandInput): Promise<void> {
  const prices = await loadPrices();
  // A run on a stack outlives a terminal that is closed.
  const interrupts = catchInterrupts(master.type === "aws" ? ["SIGINT", "SIGTERM"] : undefined);
  const { summary, unfinished, value } = await withRun(plan, async (run, start) => {
    if (start !== "new") note(`${start === "resumed" ? "Resuming" : "Joining"} run ${run.id}`);
    else if (plan.retries) note(`Retrying run ${plan.retries.runId} as ${run.id}`);
    else if (run.access.remote) note(`Submitted run ${run.id}`);
    await watch(run, start, interrupts);
    for (const line of keptLines(run.view)) note(line);
    if (isWorthRetrying(run.view)) closeWith(await nextStep(plan, run, masterUrl));
    const cost = { dollars: costOf(run.view.usage, prices).dollars, estimate: !run.access.remote };
    const summary = summaryLine(run.id, run.view, cost);
    // A program that fails before its first job has done nothing worth summing up.
    if (run.view.error && run.view.jobs.size > 0) note(summary);
    return { summary, unfinished: closingLines(run.view.transfers), value: await run.result() };
  }).catch((error) => {
    // Ctrl-C reaches esbuild too, which then fails in its own words.
    throw interrupts.first.aborted && !(error instanceof FlintworkError) ? new FlintworkError("Interrupted") : error;
  });
  interrupts.release();
  await printResult(value, options.json);
  for (const line of [summary, ...unfinished]) note(line);
}

/** Another run may have made a retry impossible while this one ran. */
async function nextStep(plan: RunPlan, { id, view }: StoredRun, masterUrl: string): Promise<string> {
  // A failure here must not hide the run's own error, and the retry checks again.
  const aftermath = await Runs.using(plan, (runs) => aftermathOf(runs, view)).catch(() => undefined);
  return aftermath?.noRetry ? noRetryLine(textOf(aftermath.noRetry)) : retryHint(id, view, masterUrl);
}

/** Shows the run until it ends. Ctrl-C cancels it, and a second Ctrl-C stops the waiting. */
async function watch(run: StoredRun, start: Start, { first, again }: Interrupts): Promise<void> {
  const progress = new Progress(run.view, openScreen(process.stderr), start === "resumed");
  whenAborted(first).then(() => run.ended || progress.say("Cancelling. Press Ctrl-C again to leave without waiting."));
  const ending = run.follow({ onEvents: progress.onEvents, onLogs: progress.onLogs, cancelOn: first });
  await unlessLeft(run.id, ending, again);
}
