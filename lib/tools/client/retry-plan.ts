import { type ConfInput, mergeConf, withChanges } from "../../core/conf/parse-conf.ts";
import { readPools } from "../../core/conf/pools.ts";
import type { ConfKey } from "../../core/conf/settings.ts";
import { UsageError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import { retryIdOf } from "../../core/protocol/retries.ts";
import type { EarlierWork, RunSpec } from "../../core/protocol/runs.ts";
import { readFailed } from "../../engine/driver/retry/earlier-run.ts";
import { refuseChoice } from "../../engine/driver/retry/refusals.ts";
import { contentHash } from "../../state/records.ts";
import { findNewerOutput } from "../history/newer-output.ts";
import { textOf } from "../history/sentence.ts";
import { findTakeovers } from "../history/takeovers.ts";
import type { ShippingOptions } from "./bundle.ts";
import { wasInterrupted } from "./resume-command.ts";
import { planRun, type RunPlan } from "./run-plan.ts";
import { type Place, Runs } from "./runs.ts";
import { onOwnMaster } from "./start-run.ts";

export interface RetryOptions extends ShippingOptions {
  /**
   * Fixed code: a file, or on a stack the name of the run's deployed program, for the version deployed now.
   * @default the code that the run had
   */
  readonly program?: string;
  /**
   * `"keep"` keeps what the run finished, and `"redo"` does everything again. If the code has changed and there is work
   * to keep, the retry is refused without this.
   * @default "keep", for the same code
   */
  readonly earlierWork?: EarlierWork;
  /** Settings to change. The others stay as the run had them. */
  readonly conf?: ConfInput;
}

/** Plans the retry of a run or, if that has been retried without success, of its latest retry. */
export function planRetry(place: Place, runId: string, options: RetryOptions, warn: RunPlan["warn"]): Promise<RunPlan> {
  return Runs.using(place, async (runs) => {
    if (![undefined, "keep", "redo"].includes(options.earlierWork))
      throw new UsageError('earlierWork must be "keep" or "redo".');
    const earlier = await latestFailure(runs, runId);
    const plan = await planAfter(onOwnMaster(place, earlier), earlier, options, warn);
    // One that exists is joined.
    if (!(await runs.lookUp(plan.id))) await checkRetry(runs, earlier, plan);
    return plan;
  });
}

/** The driver checks too, but by then the retry has used up its id. */
async function checkRetry(runs: Runs, earlier: RunSpec, plan: RunPlan): Promise<void> {
  const run = await runs.find(earlier.id);
  await run.refresh();
  // With `redo` it takes a batch of its own.
  const loss = plan.retries?.earlierWork === "redo" ? undefined : (await findTakeovers(runs, run.view)).loss;
  const why = loss ?? (await findNewerOutput(runs, run.view));
  if (why) throw new UsageError(`Run ${earlier.id} cannot be retried. ${textOf(why)} Start a new run.`);
  const { platform } = run.access;
  // Only the stack knows a deployed program's code.
  const bundle = plan.packed ? contentHash((await plan.packed()).code) : plan.retries?.bundle;
  if (bundle === undefined) return;
  const failed = await readFailed(platform, { id: plan.id, retries: earlier.id });
  const refusal = refuseChoice(failed, { bundle, earlierWork: plan.retries?.earlierWork }, platform.clock.now());
  if (refusal) throw new UsageError(refusal);
}

async function planAfter(
  place: Place,
  earlier: RunSpec,
  { program, conf: changes, earlierWork, ...shipping }: RetryOptions,
  warn: RunPlan["warn"],
): Promise<RunPlan> {
  const written = mergeConf(changes);
  const conf = withChanges(earlier.conf, written);
  const [id, cwd] = [retryIdOf(earlier), process.cwd()];
  const pools = "scheduler.allocation.file" in written ? readPools(conf, cwd, warn) : undefined;
  const inherited = {
    id,
    named: true,
    args: earlier.args,
    written,
    chosen: Object.keys(written) as ConfKey[],
    conf,
    pools,
  };
  if (program === undefined) {
    if (shipping.assets?.length || shipping.nodeModules?.length)
      throw new UsageError("To change a retry's assets or packages, name the program's file too.");
    const retries = { runId: earlier.id, bundle: earlier.bundle, earlierWork };
    return { ...place, ...inherited, program: earlier.program, cwd, warn, retries };
  }
  const plan = planRun(place, program, { ...shipping, id }, warn);
  if (!plan.bundle && program !== earlier.program)
    throw new UsageError(`Run ${earlier.id} ran ${earlier.program}, so it cannot be retried with ${program}.`);
  // Code that does not compile must not take the retry's id.
  await plan.bundle;
  // It keeps the name, so that what follows the program's endings follows this one too.
  return { ...plan, ...inherited, program: earlier.program, retries: { runId: earlier.id, earlierWork } };
}

async function latestFailure(runs: Runs, runId: string): Promise<RunSpec> {
  let run = await runs.find(runId);
  const { status } = await runs.info(run);
  if (status === "interrupted") throw new UsageError(wasInterrupted(runId, await run.store.spec(runId)));
  if (status === "succeeded") throw new UsageError(`Run ${runId} has succeeded, so there is nothing to retry.`);
  if (!isFailure(status)) throw new UsageError(`Run ${runId} has not ended. "flintwork result ${runId}" waits for it.`);
  for (;;) {
    const spec = known(await run.store.spec(run.id));
    const retry = await runs.open(retryIdOf(spec));
    if (!retry || (await retry.store.spec(retry.id)) === undefined) return spec;
    if ((await retry.store.spec(retry.id))?.retries !== spec.id)
      throw new UsageError(
        `Run ${spec.id} cannot be retried: an unrelated run already has the id ${retry.id}. Start a new run.`,
      );
    if (!isFailure((await retry.store.summary(retry.id))?.status)) return spec;
    run = retry;
  }
}

function isFailure(status: string | undefined): boolean {
  return status === "failed" || status === "cancelled";
}
